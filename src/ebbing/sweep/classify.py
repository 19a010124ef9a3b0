"""Reads a table's fields for the sweep, and has the kernel give each row its verdict."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing import kernels
from ebbing.inputs.column import ColumnData, take_rows, to_list
from ebbing.inputs.errors import REQUIREMENTS, located
from ebbing.inputs.flags import FLAG_WORDS, read_flag_field
from ebbing.inputs.names import UNREADABLE_NAME, read_name_field
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.state import read_expiry, read_superseded
from ebbing.inputs.times import instants_of, read_times, time_error, to_instants
from ebbing.inputs.unreadable import UnderNearMiss
from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Source, Times
from ebbing.kernels.sweep_fields import (
    FIELD_CODES,
    FIELDS,
    KEPT_TIER,
    UNREADABLE_TIER,
    Criteria,
    Findings,
    Kind,
    ScoreArguments,
    Sources,
)
from ebbing.sweep import groups
from ebbing.sweep._uses import spans_of_use
from ebbing.sweep.clocks import OwnerNumbers, Uses
from ebbing.sweep.ledger import Evidence, Ledger, LedgerPage, Subjects
from ebbing.sweep.options import SweepOptions

_PAGE_ROWS = 2**19
_FIELD_NAMES = {code: name for name, code in FIELD_CODES.items()}
_ALL_NULL: Sources = {name: Times(None) if FIELDS[name] is Kind.TIME else None for name in FIELDS}
_NOT_A_FLAG = f"it must be {FLAG_WORDS}"
_REQUIREMENTS = REQUIREMENTS | {
    "pinned": _NOT_A_FLAG,
    "superseded": f"{_NOT_A_FLAG}, or a time",
    "tier": "it must be a name such as 'episodic'",
}


def classify(
    ids: NDArray[Any], columns: Mapping[str, ColumnData], ledger: Ledger, options: SweepOptions
) -> Iterator[LedgerPage]:
    """Judge rows by the calendar, a page at a time, and note their owners' uses in the ledger.

    A field that is not given is null.
    """
    sources, criteria = _read_sources(columns, options)
    owners = ledger.owners.number(columns["owner"]) if "owner" in columns else None
    subjects = _read_subjects(columns, owners, ledger, options) if "subject" in columns else None
    for start in range(0, len(ids), _PAGE_ROWS):
        span = slice(start, start + _PAGE_ROWS)
        findings = _findings(sources, len(ids), span, criteria)
        evidence = Evidence(
            details=findings.details,
            arguments=findings.arguments,
            tombstone_days=findings.tombstone_days,
            unreadable={},
            rows_as_read={},
        )
        page_owners = None if owners is None else owners[span]
        page = LedgerPage(findings.verdicts, page_owners, ids[span].copy(), evidence)
        if subjects is not None:
            page.subjects = Subjects(subjects.keys[span], subjects.created[span])
        if page.count(groups.UNREADABLE):
            evidence.unreadable.update(_values_at_fault(page, columns, start))
        idle_days = 1.0 if options.idle_days is None else options.idle_days
        ledger.add_uses(Uses(*spans_of_use(page_owners, findings.use_days, idle_days)), idle_days)
        yield page


def verdicts_at_ages(
    arguments: ScoreArguments, tiers: NDArray[np.uint8], options: SweepOptions
) -> NDArray[np.uint8]:
    """Judge live rows of decaying tiers again, at other ages."""
    sources = _ALL_NULL | {
        "updated_at": Times(options.now - arguments.age_days * MICROS_PER_DAY),
        "last_accessed_at": Times(options.now - arguments.days_since_access * MICROS_PER_DAY),
        "access_count": arguments.access_count,
        "salience": arguments.salience,
        "distinct_actors": arguments.distinct_actors,
        "tier": tiers,
    }
    criteria = _criteria(options, (*range(len(options.params)), KEPT_TIER))
    return _findings(sources, len(tiers), slice(0, len(tiers)), criteria).verdicts


def classify_when_evicted(
    columns: Mapping[str, ColumnData], evicted_at: Floats, options: SweepOptions
) -> Findings:
    """Judge tombstones as the live rows that they were, each at the time of its own eviction."""
    as_live = {field: v for field, v in columns.items() if field not in {"evicted_at", "due_at"}}
    sources, criteria = _read_sources(as_live, options)
    for field, source in sources.items():
        if isinstance(source, Times) and source.ticks is not None:
            sources[field] = Times(to_instants(source) + (options.now - evicted_at))
    return _findings(sources, len(evicted_at), slice(0, len(evicted_at)), criteria)


def field_at_fault(evidence: Evidence, row: int) -> str:
    return _FIELD_NAMES[evidence.details[row]]


def fault(
    evidence: Evidence, row: int, options: SweepOptions, number: int | None = None
) -> Exception:
    """Say why a row is unreadable, calling it row `number` if given."""
    field, value = field_at_fault(evidence, row), evidence.unreadable[row]
    if isinstance(value, UnderNearMiss):
        return ValueError(
            f"{located(field, number, value)}, which may mean the same; "
            "move that value to the field, or rename its key"
        )
    if FIELDS[field] is Kind.TIME:
        return time_error(field, number, value, options.columns.unit)
    return ValueError(f"{located(field, number, value)}; {_REQUIREMENTS[field]}")


def _read_sources(
    columns: Mapping[str, ColumnData], options: SweepOptions
) -> tuple[Sources, Criteria]:
    sources = _ALL_NULL | {
        field: _read(field, column, options)
        for field, column in columns.items()
        if field in FIELDS and field != "tier"
    }
    sources["tier"], tiers = _read_tiers(columns.get("tier"), options)
    return sources, _criteria(options, tiers)


def _criteria(options: SweepOptions, tiers: tuple[int, ...]) -> Criteria:
    return Criteria(
        now=options.now,
        protect_days=options.protect_days,
        max_age_days=options.max_age_days or math.inf,
        writes_are_uses=options.writes_are_uses,
        weights=tuple([params.weights for params in options.params.values()]),
        tiers=tiers,
    )


def _read_subjects(
    columns: Mapping[str, ColumnData],
    owners: OwnerNumbers | None,
    ledger: Ledger,
    options: SweepOptions,
) -> Subjects:
    """As in ranking, the newest row is the one that was created last."""
    keys = ledger.owners.subject_keys(columns["subject"], owners)
    created = np.full(len(keys), np.nan)
    for field in ("updated_at", "created_at"):
        if field in columns:
            times = instants_of(columns[field], options.columns.unit, options.columns.zone)
            created = np.where(np.isnan(times), created, times)
    return Subjects(keys, created)


def _read(field: str, column: ColumnData, options: SweepOptions) -> Times | Source:
    unit, zone = options.columns.unit, options.columns.zone
    if field == "superseded":
        return read_superseded(column, unit, zone, options.now)
    if field == "expires_at":
        return read_expiry(column, unit, zone)
    if FIELDS[field] is Kind.TIME:
        return read_times(column, unit, zone)
    return read_flag_field(column) if FIELDS[field] is Kind.FLAG else read_number_field(column)


def _read_tiers(column: ColumnData | None, options: SweepOptions) -> tuple[Source, tuple[int, ...]]:
    """Return a code for each row, and `Criteria.tiers`. With no column, every row decays."""
    if column is None:
        return None, (0,)
    tiers = read_name_field(column)
    places = {name: at for at, name in enumerate(options.params)}
    places[UNREADABLE_NAME] = UNREADABLE_TIER
    return tiers.codes, (*[places.get(name, KEPT_TIER) for name in tiers.names], KEPT_TIER)


def _findings(sources: Sources, rows: int, span: slice, criteria: Criteria) -> Findings:
    count, has_actors = min(span.stop, rows) - span.start, sources["distinct_actors"] is not None
    # One large allocation gets huge pages, where several would each fault page by page.
    spare = iter(np.empty((5 + has_actors, count)))
    findings = Findings(
        verdicts=np.empty(count, np.uint8),
        details=np.empty(count, np.uint8),
        arguments=ScoreArguments(
            age_days=next(spare),
            access_count=next(spare),
            days_since_access=next(spare),
            salience=next(spare),
            distinct_actors=next(spare) if has_actors else None,
        ),
        use_days=np.empty(count),
        tombstone_days=next(spare),
    )
    kernels.active.classify(sources, rows, span.start, criteria, findings)
    return findings


def _values_at_fault(
    page: LedgerPage, columns: Mapping[str, ColumnData], start: int
) -> dict[int, Any]:
    rows = page.rows(groups.UNREADABLE)
    fields = page.evidence.details[rows]
    values: dict[int, Any] = {}
    for code in set(fields.tolist()):
        some = rows[fields == code]
        column = columns.get(_FIELD_NAMES[code])
        found = [None] * len(some) if column is None else to_list(take_rows(column, some + start))
        values.update(zip(some.tolist(), found, strict=True))
    return values
