"""The rules of the sweep, one row at a time."""

import math
from typing import NamedTuple

from ebbing.kernels.interface import ACCESS_COUNT, MICROS_PER_DAY, UNREADABLE, Source, Times
from ebbing.kernels.python.reader import read_values
from ebbing.kernels.python.retention import retention_terms
from ebbing.kernels.python.times import days_since, instant_of
from ebbing.kernels.sweep_fields import (
    CLOCK_SKEW_MICROS,
    FIELD_CODES,
    FIELDS,
    GRACE_MICROS,
    KEPT_TIER,
    UNREADABLE_TIER,
    Criteria,
    Findings,
    Kind,
    Sources,
)
from ebbing.kernels.verdicts import CODES, Verdict


class RowFields(NamedTuple):
    """Times are instants, nulls are NaN, and the tier is its place in the weights."""

    updated_at: float
    created_at: float
    last_accessed_at: float
    evicted_at: float
    expires_at: float
    due_at: float
    access_count: float
    salience: float
    distinct_actors: float
    pinned: float
    superseded: float
    tier: float

    @property
    def updated(self) -> float:
        """The later of the two times, since a rewrite may set `created_at` and leave the other."""
        if math.isnan(self.updated_at) or self.created_at > self.updated_at:
            return self.created_at
        return self.updated_at

    @property
    def accessed(self) -> float:
        is_undated = math.isnan(self.last_accessed_at) and self.access_count > 0
        return self.updated if is_undated else self.last_accessed_at


def verdict(row: RowFields, criteria: Criteria) -> Verdict:
    is_tombstone = not math.isnan(row.evicted_at)
    if _unreadable_field(row):
        is_live = not is_tombstone and (math.isnan(row.superseded) or row.superseded == 0)
        return Verdict.UNREADABLE if is_live else Verdict.UNREADABLE_NOT_LIVE
    return _tombstone_verdict(row, criteria) if is_tombstone else _live_verdict(row, criteria)


def _live_verdict(row: RowFields, criteria: Criteria) -> Verdict:
    if _is_too_old(row, criteria) and row.pinned != 1:
        return Verdict.TOO_OLD
    if row.superseded == 1:
        return Verdict.SUPERSEDED
    if row.pinned == 1:
        return Verdict.PINNED
    if row.expires_at <= criteria.now:
        return Verdict.EXPIRED
    if row.tier == KEPT_TIER:
        return Verdict.KEPT_TIER if math.isnan(row.expires_at) else Verdict.NOT_EXPIRED
    if row.due_at > criteria.now:
        return Verdict.NOT_DUE
    age, since = days_since(row.updated, criteria.now), days_since(row.accessed, criteria.now)
    if age < criteria.protect_days or since < criteria.protect_days:
        return Verdict.RECENT
    weights = criteria.weights[int(row.tier)]
    salience_term, access_term = retention_terms(
        age, row.access_count, since, row.salience, row.distinct_actors, weights
    )
    return Verdict.COLD if salience_term + access_term < weights.cold_threshold else Verdict.WARM


def _tombstone_verdict(row: RowFields, criteria: Criteria) -> Verdict:
    if row.pinned == 1:
        return Verdict.PINNED_TOMBSTONE
    latest = row.evicted_at + GRACE_MICROS
    is_expired = _has_ended(row, criteria)
    is_too_young = latest < row.created_at + criteria.protect_days * MICROS_PER_DAY
    if not is_expired and (row.tier == KEPT_TIER or is_too_young):
        return Verdict.NOT_SWEPT
    if row.updated > latest or row.accessed > latest:
        return Verdict.TOUCHED
    if row.due_at > criteria.now and not is_expired:  # a backend may not even read it
        return Verdict.WAITING
    periods = [weights.hard_delete_after_days for weights in criteria.weights]
    days = max(periods) if row.tier == KEPT_TIER else periods[int(row.tier)]
    if row.evicted_at > criteria.now - days * MICROS_PER_DAY:
        return Verdict.WAITING
    return Verdict.PURGE_EXPIRED if is_expired else Verdict.PURGE


def _is_too_old(row: RowFields, criteria: Criteria) -> bool:
    created = row.updated_at if math.isnan(row.created_at) else row.created_at
    return created < criteria.now - criteria.max_age_days * MICROS_PER_DAY


def _has_ended(row: RowFields, criteria: Criteria) -> bool:
    return row.expires_at <= criteria.now or _is_too_old(row, criteria)


def use_days(row: RowFields, criteria: Criteria) -> float:
    used = row.last_accessed_at
    if criteria.writes_are_uses:  # an eviction's own write, which a trigger may stamp, is no use
        used = math.nan if row.updated >= row.evicted_at - GRACE_MICROS else row.updated
    is_credible = UNREADABLE < used <= criteria.now + CLOCK_SKEW_MICROS
    return days_since(used, criteria.now) if is_credible else math.nan


def tombstone_days(row: RowFields, criteria: Criteria) -> float:
    if row.evicted_at == UNREADABLE or _has_ended(row, criteria):
        return math.nan
    return (criteria.now - row.evicted_at) / MICROS_PER_DAY


def _unreadable_field(row: RowFields) -> str | None:
    """Return the first field that cannot be trusted. A row must have some date."""
    if math.isnan(row.updated):
        return "updated_at"
    return next((name for name in FIELDS if not _is_readable(name, getattr(row, name))), None)


def _is_readable(field: str, value: float) -> bool:
    match FIELDS[field]:
        case Kind.TIME:
            return value != UNREADABLE
        case Kind.AMOUNT:
            return ACCESS_COUNT.allows(value)
        case Kind.FLAG:
            return math.isnan(value) or value in {0, 1}
        case Kind.TIER:
            return value != UNREADABLE_TIER


def classify(
    sources: Sources, rows: int, first_row: int, criteria: Criteria, findings: Findings
) -> None:
    span = range(first_row, first_row + len(findings.verdicts))
    columns = {name: _read(sources[name], rows, span) for name in FIELDS}
    tiers = criteria.tiers
    columns["tier"] = [tiers[int(c) if 0 <= c < len(tiers) else -1] for c in columns["tier"]]
    arguments = findings.arguments
    for at in range(len(span)):
        row = RowFields(**{name: values[at] for name, values in columns.items()})
        at_fault = _unreadable_field(row)
        findings.verdicts[at] = CODES[verdict(row, criteria)]
        findings.use_days[at] = use_days(row, criteria)
        findings.tombstone_days[at] = tombstone_days(row, criteria)
        findings.details[at] = FIELD_CODES[at_fault] if at_fault else max(row.tier, 0)
        arguments.age_days[at] = days_since(row.updated, criteria.now)
        arguments.access_count[at] = row.access_count
        arguments.days_since_access[at] = days_since(row.accessed, criteria.now)
        arguments.salience[at] = row.salience
        if arguments.distinct_actors is not None:
            arguments.distinct_actors[at] = row.distinct_actors


def _read(source: Times | Source, rows: int, span: range) -> list[float]:
    if isinstance(source, Times):
        return [instant_of(ticks, source) for ticks in read_values(source.ticks, rows, span)]
    return read_values(source, rows, span)
