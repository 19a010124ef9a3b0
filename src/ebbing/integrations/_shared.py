"""What the adapters share: both frameworks keep a hit's fields in a dict of metadata."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

from ebbing.inputs.fields import Columns, require_columns
from ebbing.ranking._hits import Hit
from ebbing.ranking.policy import decay_from_dict, policy_of
from ebbing.ranking.rerank import Reranked, rerank

_SCORE, _ITEM = "_score", "_item"


def _read_decay(value: Any) -> Any:
    decay = decay_from_dict(value) if isinstance(value, Mapping) else value
    policy_of(decay)
    return decay


def _read_columns(value: Any) -> Columns:
    return Columns.from_dict(value) if isinstance(value, Mapping) else require_columns(value)


_AS_DICT = PlainSerializer(lambda value: value and value.to_dict())
DecayField = Annotated[Any, AfterValidator(_read_decay), _AS_DICT]
ColumnsField = Annotated[Any, AfterValidator(_read_columns), _AS_DICT]


def rerank_scored(
    scored: Iterable[tuple[Any, float | None]], columns: Columns, **options: Any
) -> Reranked:
    """Rerank (item, score) pairs whose items have a `metadata` dict. Each hit's `item` is one."""
    records = [{**item.metadata, _SCORE: score, _ITEM: item} for item, score in scored]
    hits = rerank(records, columns=_with_score(columns), **options)
    hits[:] = [Hit(h.item[_ITEM], h.similarity, h.adjusted_similarity, h.age_days) for h in hits]
    return hits


@lru_cache(64)
def _with_score(columns: Columns) -> Columns:
    return dataclasses.replace(columns, similarity=_SCORE)
