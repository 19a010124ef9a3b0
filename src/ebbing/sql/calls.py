"""Each call of a `Table`, as a function that opens the table for that one call."""

from collections.abc import Mapping
from typing import Any, Unpack

import sqlalchemy as sa
from numpy.typing import NDArray

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Time
from ebbing.retention.params import DecayParams
from ebbing.sql.database import Database
from ebbing.sql.table import Hook, Table
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, TierParams
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.tombstones import Tombstone


def sweep(
    url_or_engine: Database,
    table: str | sa.Table,
    *,
    apply: bool = False,
    match: Mapping[str, Any] | None = None,
    on_purge: Hook[Any] | None = None,
    on_evict: Hook[Decision] | None = None,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
    **limits: Unpack[Limits],
) -> SweepPlan:
    """As `Table.sweep`."""
    with Table(url_or_engine, table) as opened:
        return opened.sweep(
            apply,
            match=match,
            on_purge=on_purge,
            on_evict=on_evict,
            now=now,
            params=params,
            columns=columns,
            **limits,
        )


def evict(
    url_or_engine: Database,
    table: str | sa.Table,
    ids: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    columns: Columns = Columns(),
) -> NDArray[Any]:
    """As `Table.evict`."""
    with Table(url_or_engine, table) as opened:
        return opened.evict(ids, match=match, now=now, columns=columns)


def restore(
    url_or_engine: Database,
    table: str | sa.Table,
    ids: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
) -> NDArray[Any]:
    """As `Table.restore`."""
    with Table(url_or_engine, table) as opened:
        return opened.restore(ids, match=match, now=now, params=params, columns=columns)


def explain(
    url_or_engine: Database,
    table: str | sa.Table,
    id: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
    **limits: Unpack[Limits],
) -> Decision:
    """As `Table.explain`."""
    with Table(url_or_engine, table) as opened:
        return opened.explain(id, match=match, now=now, params=params, columns=columns, **limits)


def tombstones(
    url_or_engine: Database,
    table: str | sa.Table,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    params: TierParams = DecayParams(),
    columns: Columns = Columns(),
    **limits: Unpack[Limits],
) -> list[Tombstone]:
    """As `Table.tombstones`."""
    with Table(url_or_engine, table) as opened:
        return opened.tombstones(match=match, now=now, params=params, columns=columns, **limits)


def record_access(
    url_or_engine: Database,
    table: str | sa.Table,
    ids: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    columns: Columns = Columns(),
) -> NDArray[Any]:
    """As `Table.record_access`."""
    with Table(url_or_engine, table, columns=columns) as opened:
        return opened.record_access(ids, match=match, now=now)
