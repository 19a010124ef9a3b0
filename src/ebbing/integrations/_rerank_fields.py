"""What the LangChain and LlamaIndex adapters share: `rerank`'s options, as pydantic fields."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, StrictFloat, model_validator

from ebbing.inputs.fields import Columns, require_columns
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.policy import decay_from_dict, policy_of
from ebbing.ranking.table import DecayTable


def _read_decay(value: Any) -> Any:
    decay = decay_from_dict(value) if isinstance(value, Mapping) else value
    policy_of(decay)
    return decay


def _read_columns(value: Any) -> Columns:
    return Columns.from_dict(value) if isinstance(value, Mapping) else require_columns(value)


_AS_DICT = PlainSerializer(lambda value: value and value.to_dict())


class RerankFields(BaseModel):
    """Has one field for each of `Keywords`, with the default that `Options` gives it."""

    decay: Annotated[Any, AfterValidator(_read_decay), _AS_DICT] = DecayTable()
    columns: Annotated[Any, AfterValidator(_read_columns), _AS_DICT] = Columns()
    baseline: StrictFloat | str = "auto"
    distance: str | None = None
    normalize: str | None = None
    min_similarity: float | None = None
    missing_age_days: float | timedelta | None = None
    now: Any = None
    since: Any = None
    until: Any = None
    around: Any = None
    as_of: Any = None
    max_per_group: int | None = None
    max_overlap: float | None = None
    budget: float | None = None
    cost: Callable[[Any], float] | None = None
    log: Any = Field(None, exclude=True)

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        Options(**self._keywords())
        return self

    def _keywords(self) -> Keywords:
        values = vars(self)
        return cast("Keywords", {name: values[name] for name in Keywords.__optional_keys__})
