"""Reads a table's fields for the sweep, and has the kernel give each row its verdict."""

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
from ebbing.inputs.times import read_times, time_error
from ebbing.inputs.unreadable import UnderNearMiss
from ebbing.kernels.interface import Source, Times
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
from ebbing.sweep.ledger import Evidence, LedgerPage
from ebbing.sweep.options import SweepOptions
from ebbing.sweep.owners import Owners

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
    ids: NDArray[Any], columns: Mapping[str, ColumnData], owners: Owners, options: SweepOptions
) -> Iterator[LedgerPage]:
    """Yield rows' verdicts and evidence, a page at a time. A field that is not given is null."""
    sources = _ALL_NULL | {
        field: _read(field, column, options)
        for field, column in columns.items()
        if field in FIELDS and field != "tier"
    }
    sources["tier"], tiers = _read_tiers(columns.get("tier"), options)
    weights = tuple([params.weights for params in options.params.values()])
    criteria = Criteria(
        now=options.now,
        protect_days=options.protect_days,
        idle_days=options.idle_days,
        weights=weights,
        tiers=tiers,
    )
    numbers = owners.number(columns["owner"]) if "owner" in columns else None
    for start in range(0, len(ids), _PAGE_ROWS):
        page_ids, findings = _new_page(
            ids[start : start + _PAGE_ROWS], "distinct_actors" in columns
        )
        kernels.active.classify(sources, len(ids), start, criteria, findings)
        evidence = Evidence(findings.details, findings.arguments, unreadable={}, rows_as_read={})
        page_owners = None if numbers is None else numbers[start : start + _PAGE_ROWS]
        page = LedgerPage(findings.verdicts, page_owners, page_ids, evidence)
        if page.count(groups.UNREADABLE):
            evidence.unreadable.update(_values_at_fault(page, columns, start))
        yield page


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


def _new_page(ids: NDArray[Any], with_actors: bool) -> tuple[NDArray[Any], Findings]:
    """Return a copy of the ids, and room for what is found of those rows."""
    # One large allocation gets huge pages, where several would each fault page by page.
    spare = iter(np.empty((5 + with_actors, len(ids))))
    arguments = ScoreArguments(
        age_days=next(spare),
        access_count=next(spare),
        days_since_access=next(spare),
        salience=next(spare),
        distinct_actors=next(spare) if with_actors else None,
    )
    copied = next(spare).view(np.int64) if ids.dtype == np.int64 else np.empty_like(ids)
    copied[:] = ids
    return copied, Findings(np.empty(len(ids), np.uint8), np.empty(len(ids), np.uint8), arguments)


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
