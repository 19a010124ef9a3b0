"""`SweepOptions`: everything that one sweep was asked for, checked once."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias, TypedDict, Unpack

from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Time
from ebbing.inputs.names import UNREADABLE_NAME, normalize_name
from ebbing.inputs.parameters import (
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    read_count,
    read_keys,
    read_number,
)
from ebbing.inputs.times import read_now
from ebbing.kernels.sweep_fields import FIELDS
from ebbing.kernels.verdicts import Verdict
from ebbing.retention.params import DecayParams, weights_of
from ebbing.sweep import groups

TierParams: TypeAlias = DecayParams | Mapping[str, DecayParams]

DECAYING_TIER = "episodic"


class Limits(TypedDict, total=False):
    """The options that are plain numbers, and so also keys of the settings file."""

    protect_days: float
    idle_days: float | None
    max_evict_fraction: float
    max_live: int | None
    max_live_per_owner: int | None
    max_age_days: float | None


def _or_none(read: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, name: None if value is None else read(value, name)


LIMIT_READERS: dict[str, Callable[[Any, str], Any]] = {
    "protect_days": partial(read_number, allowed=NOT_NEGATIVE),
    "idle_days": _or_none(partial(read_number, allowed=NOT_NEGATIVE)),
    "max_evict_fraction": partial(read_number, allowed=FRACTION),
    "max_live": _or_none(read_count),
    "max_live_per_owner": _or_none(read_count),
    "max_age_days": _or_none(partial(read_number, allowed=POSITIVE)),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepOptions:
    """`read_options` makes one. Every public signature takes its defaults from here."""

    now: float
    params: Mapping[str, DecayParams]  # for each tier that decays
    columns: Columns
    is_scoped: bool = False  # by `match` or `within`, so that few rows do not mean a first trial
    requested_ids: frozenset[Any] = frozenset()  # tombstones that are known to be evicted by hand
    protect_days: float = 7.0
    idle_days: float | None = 7.0
    max_evict_fraction: float = 0.5
    max_live: int | None = None
    max_live_per_owner: int | None = None
    max_age_days: float | None = None

    @property
    def has_cap(self) -> bool:
        return self.max_live is not None or self.max_live_per_owner is not None

    @property
    def may_evict(self) -> groups.Group:
        """The verdicts by the calendar of the rows that may be evicted for their score."""
        return groups.group_of(Verdict.COLD, *[Verdict.WARM] * self.has_cap)

    @property
    def writes_are_uses(self) -> bool:
        return self.columns.last_accessed_at is None

    @property
    def fields(self) -> list[str]:
        """The fields to read. `due_at` is left out when a rule needs rows that are not due."""
        needs_every_row = self.has_cap or self.max_age_days or self.columns.subject is not None
        return [
            field
            for field in ("id", "owner", "subject", *FIELDS)
            if getattr(self.columns, field) is not None
            and not (field == "due_at" and needs_every_row)
        ]

    @property
    def optional_fields(self) -> tuple[str, ...]:
        """Those of `fields` that a table may lack."""
        return ("subject",) if self.columns.updated_at is None else ("subject", "created_at")


def read_options(
    now: Time | None,
    params: TierParams,
    columns: Columns,
    *,
    is_scoped: bool = False,
    requested_ids: frozenset[Any] = frozenset(),
    **limits: Unpack[Limits],
) -> SweepOptions:
    columns = require_columns(columns)
    if unknown := limits.keys() - LIMIT_READERS.keys():
        raise TypeError(f"a sweep has no option {min(unknown)!r}")
    options = SweepOptions(
        now=read_now(now, columns.unit, columns.zone),
        params=_by_tier(params, columns),
        columns=columns,
        is_scoped=is_scoped,
        requested_ids=requested_ids,
        **{name: LIMIT_READERS[name](value, name) for name, value in limits.items()},
    )
    if columns.id is None or (columns.updated_at is None and columns.created_at is None):
        raise ValueError(
            "a sweep needs an id, and updated_at or created_at; they cannot be left out"
        )
    return options


def _by_tier(params: TierParams, columns: Columns) -> dict[str, DecayParams]:
    if not isinstance(params, Mapping):
        weights_of(params)
        return {DECAYING_TIER: params}
    if columns.tier is None:
        raise ValueError(
            "params maps tiers to their parameters, but there is no tier field (tier=None)"
        )
    if not params or {"", UNREADABLE_NAME} & set(map(normalize_name, params)):
        raise ValueError(f"params is {params!r}; it must map at least one tier, by name")
    for each in params.values():
        weights_of(each)
    return read_keys(params, "tier", map(normalize_name, params))
