"""The options that `rerank`, `retrieve`, `briefing` and the adapters share."""

import math
from typing import TypedDict

from ebbing.inputs.errors import listed
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Days, Time
from ebbing.inputs.parameters import ANY_NUMBER, read_choice, read_number
from ebbing.inputs.times import read_now
from ebbing.inputs.window import read_window
from ebbing.kernels.hit_fields import HitRules
from ebbing.ranking.baseline import Baseline, read_baseline, uses_baseline
from ebbing.ranking.policy import Decay, needs_importance, policy_of
from ebbing.ranking.scores import DISTANCES, NORMALIZERS
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import read_min_similarity

STATE_FIELDS = ("evicted_at", "superseded", "expires_at")
_ALWAYS_READ = ("similarity", "created_at", "pinned", *STATE_FIELDS)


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


class Options(HitRules):
    """The keywords of `rerank`, checked. The clock is read once, here."""

    __slots__ = ("baseline", "columns", "decay", "distance", "fields", "normalize", "policy")

    def __init__(
        self,
        *,
        now: Time | None = None,
        decay: Decay = DecayTable(),
        baseline: Baseline = "auto",
        columns: Columns = Columns(),
        distance: str | None = None,
        normalize: str | None = None,
        min_similarity: float | None = None,
        missing_age_days: Days | None = None,
        since: Time | None = None,
        until: Time | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(f"{listed(unknown)}: no such option; see the keywords of rerank")
        self.decay, self.policy = decay, policy_of(decay)
        given = read_baseline(baseline)
        self.baseline = given if uses_baseline(self.policy) else 0.0  # None is yet to be estimated
        self.columns = require_columns(columns)
        self.now = read_now(now, columns.unit, columns.zone)
        self.since, self.until = read_window(since, until, columns.unit, columns.zone)
        self.min_similarity = read_min_similarity(min_similarity)
        self.missing_age_days = math.nan
        if missing_age_days is not None:
            days = read_number(missing_age_days, "missing_age_days", ANY_NUMBER)
            self.missing_age_days = max(days, 0.0)
        self.distance = None if distance is None else read_choice(distance, "distance", DISTANCES)
        self.normalize = (
            None if normalize is None else read_choice(normalize, "normalize", NORMALIZERS)
        )
        self.fields = self._fields_to_read()

    def _fields_to_read(self) -> tuple[str, ...]:
        columns = self.columns
        if columns.similarity is None:
            raise ValueError("rerank needs a similarity; name its field in Columns(similarity=...)")
        fields: tuple[str, ...] = _ALWAYS_READ
        if self.policy.shapes:
            fields += ("memory_type",)
        if columns.subject is not None:
            fields += ("subject", "owner")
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
