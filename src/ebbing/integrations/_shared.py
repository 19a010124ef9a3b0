"""What the adapters share: both frameworks keep a hit's fields in a dict of metadata."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

from ebbing.inputs.fields import Columns, Path, require_columns
from ebbing.inputs.forms import Form
from ebbing.inputs.tables import Records
from ebbing.ranking.policy import decay_from_dict, policy_of
from ebbing.ranking.rerank import Reranked, rerank

_SCORE = "_score"


def _read_decay(value: Any) -> Any:
    decay = decay_from_dict(value) if isinstance(value, Mapping) else value
    policy_of(decay)
    return decay


def _read_columns(value: Any) -> Columns:
    return Columns.from_dict(value) if isinstance(value, Mapping) else require_columns(value)


_AS_DICT = PlainSerializer(lambda value: value and value.to_dict())
DecayField = Annotated[Any, AfterValidator(_read_decay), _AS_DICT]
ColumnsField = Annotated[Any, AfterValidator(_read_columns), _AS_DICT]


class _Scored(Records):
    """Items whose fields are in their `metadata`, and whose scores are beside them."""

    def __init__(self, items: list[Any], scores: list[Any]) -> None:
        super().__init__([item.metadata for item in items])
        self.items = items
        self._scores = scores

    def find(self, path: Path) -> Form | None:
        return self._scores if path == (_SCORE,) else super().find(path)


def rerank_scored(
    items: list[Any], scores: list[Any], columns: Columns, **options: Any
) -> Reranked:
    return rerank(_Scored(items, scores), columns=_with_score(columns), **options)


@lru_cache(64)
def _with_score(columns: Columns) -> Columns:
    return dataclasses.replace(columns, similarity=_SCORE)
