"""The options that `rerank`, `retrieve`, `briefing` and the adapters share."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, TypedDict

from ebbing.inputs.errors import listed, shown
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Days, Number, Period, Time
from ebbing.inputs.parameters import ANY_NUMBER, Range, read_choice, read_count, read_number
from ebbing.inputs.times import read_now
from ebbing.inputs.window import read_around, read_last_instant, read_window
from ebbing.kernels.hit_fields import HitRules
from ebbing.ranking.baseline import Baseline, read_baseline, uses_baseline
from ebbing.ranking.curves import Exponential
from ebbing.ranking.policy import Blend, Decay, needs_importance, policy_of
from ebbing.ranking.scores import DISTANCES, NORMALIZERS
from ebbing.ranking.search_log import SearchLog, read_log
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import read_min_similarity

# Tells a call that was given no `columns` from one that was.
DEFAULT_COLUMNS = Columns()
# Under `around`, every hit takes this curve, at its distance in days from the period.
FOCUS = Exponential(half_life_days=3, floor=0.1)
AMOUNT = Range(0.0, math.inf, "a number, 0 or more")
_COSINE = Range(-1.0, 1.0, "a cosine between -1 and 1, such as 0.9")

STATE_FIELDS = ("evicted_at", "superseded", "expires_at")
_ALWAYS_READ = ("created_at", "pinned", *STATE_FIELDS)


class Keywords(TypedDict, total=False):
    """The keywords of `rerank`, other than `k`."""

    now: Time | None
    decay: Decay
    baseline: Baseline
    columns: Columns
    distance: str | None
    normalize: str | None
    min_similarity: float | None
    missing_age_days: Days | None
    since: Time | None
    until: Time | None
    around: Period | None
    as_of: Time | None
    max_per_group: int | None
    max_overlap: float | None
    budget: Number | None
    cost: Callable[[Any], Number] | None
    log: SearchLog | None


@dataclasses.dataclass(frozen=True, slots=True)
class Limits:
    """The rules that drop a hit because of the better hits that were kept. None is no limit."""

    max_per_group: int | None
    max_overlap: float | None
    budget: float | None
    cost: Callable[[Any], Number] | None  # set if and only if `budget` is


class Options(HitRules):
    """The keywords of `rerank`, checked. The clock is read once, here."""

    __slots__ = (
        "around",
        "baseline",
        "columns",
        "decay",
        "distance",
        "fields",
        "given_baseline",
        "limits",
        "log",
        "normalize",
        "policy",
    )

    def __init__(
        self,
        *,
        now: Time | None = None,
        decay: Decay = DecayTable(),
        baseline: Baseline = "auto",
        columns: Columns = DEFAULT_COLUMNS,
        distance: str | None = None,
        normalize: str | None = None,
        min_similarity: float | None = None,
        missing_age_days: Days | None = None,
        since: Time | None = None,
        until: Time | None = None,
        around: Period | None = None,
        as_of: Time | None = None,
        max_per_group: int | None = None,
        max_overlap: float | None = None,
        budget: Number | None = None,
        cost: Callable[[Any], Number] | None = None,
        log: SearchLog | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(f"{listed(unknown)}: no such option; see the keywords of rerank")
        self.columns = require_columns(columns)
        unit, zone = columns.unit, columns.zone
        self.now = read_now(now, unit, zone)
        self.since, self.until = read_window(since, until, unit, zone)
        self.evicted_by = math.inf  # even a clock that is ahead of ours makes a tombstone
        if as_of is not None:
            self.now = self.evicted_by = read_last_instant(as_of, "as_of", unit, zone)
            self.until = min(self.until, self.now)

        self.decay, self.policy = decay, policy_of(decay)
        self.around = None if around is None else read_around(around, unit, zone)
        if around is not None:
            is_blend = isinstance(decay, Blend)
            self.decay = dataclasses.replace(decay, curve_or_table=FOCUS) if is_blend else FOCUS  # type: ignore[type-var]
            self.policy = policy_of(self.decay)
        self.baseline = self.given_baseline = read_baseline(baseline)  # None is yet to be estimated
        if not uses_baseline(self.policy) and (decay is not None or columns.weight is None):
            self.baseline = 0.0

        self.min_similarity = read_min_similarity(min_similarity)
        self.missing_age_days = math.nan
        if missing_age_days is not None:
            days = read_number(missing_age_days, "missing_age_days", ANY_NUMBER)
            self.missing_age_days = max(days, 0.0)
        self.distance = None if distance is None else read_choice(distance, "distance", DISTANCES)
        self.normalize = (
            None if normalize is None else read_choice(normalize, "normalize", NORMALIZERS)
        )
        self.limits = None
        if not (max_per_group is max_overlap is budget is None):
            self.limits = _read_limits(max_per_group, max_overlap, budget, cost, columns)
        self.log = None if log is None else read_log(log)
        self.fields = self._fields_to_read()

    def _fields_to_read(self) -> tuple[str, ...]:
        """Name the fields that scoring needs, apart from the similarity."""
        columns = self.columns
        if columns.similarity is None:
            raise ValueError("rerank needs a similarity; name its field in Columns(similarity=...)")
        fields: tuple[str, ...] = _ALWAYS_READ
        if self.policy.shapes:
            fields += ("memory_type",)
        if columns.subject is not None:
            fields += ("subject", "owner")
        if columns.weight is not None:
            fields += ("weight",)
        if columns.stability is not None and self.around is None:
            fields += ("stability",)
        if needs_importance(self.policy):
            if columns.importance is None:
                raise ValueError(
                    "this Blend has an importance_weight; pass Columns(importance=...)"
                )
            fields += ("importance",)
        elif columns.importance is not None and self.policy.weights is None:
            raise ValueError(
                "Columns(importance=...) counts only in a Blend; pass decay=Blend(..., "
                "importance_weight=...), or leave importance out"
            )
        return fields


def _read_limits(
    max_per_group: Any, max_overlap: Any, budget: Any, cost: Any, columns: Columns
) -> Limits:
    if max_per_group is not None:
        max_per_group = read_count(max_per_group, "max_per_group", least=1)
        if columns.group is None:
            raise ValueError("max_per_group needs each hit's group; pass Columns(group=...)")
    if max_overlap is not None:
        max_overlap = read_number(max_overlap, "max_overlap", _COSINE)
    if budget is None:
        return Limits(max_per_group, max_overlap, budget=None, cost=None)
    if not callable(cost):
        raise TypeError(
            f"cost is {shown(cost)}; with a budget it must be a function of a hit's item, "
            'such as lambda item: len(item["text"])'
        )
    return Limits(max_per_group, max_overlap, read_number(budget, "budget", AMOUNT), cost)
