"""The public calls. Each opens a table as a backend, and hands it to the sweep."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, Unpack

import sqlalchemy as sa
from numpy.typing import NDArray

from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_ids
from ebbing.retention.params import DecayParams
from ebbing.sql.backend import SqlBackend
from ebbing.sql.catalog import Catalog
from ebbing.sql.constraints import refuse_duplicate_ids
from ebbing.sql.database import Database, connect
from ebbing.sql.due import tombstone_rows
from ebbing.sql.target import Target
from ebbing.sql.triggers import refuse_refreshing_trigger
from ebbing.sweep import by_hand
from ebbing.sweep import tombstones as single_rows
from ebbing.sweep.accesses import ACCESS_FIELDS
from ebbing.sweep.by_hand import fields_to_restore, read_wanted_ids
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, SweepOptions, TierParams, read_options
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.run import require_hooks, run_sweep
from ebbing.sweep.tombstones import Tombstone, list_tombstones

T = TypeVar("T")
Hook = Callable[[list[T], sa.Connection], object]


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
    """Preview a forget-sweep of a table or, with ``apply=True``, carry it out.

    It reads and writes in short batches, and never alters the schema. A row that is read, edited,
    pinned, rated, restored or locked meanwhile is spared. After a crash, just run it again.

    Parameters
    ----------
    url_or_engine : str, URL or Engine
        Of SQLite or PostgreSQL.
    table : str or Table
    apply : bool
    match : mapping of column names, or paths into JSON, to values, optional
        Scopes every statement, and the guards. Ids must be unique within it.
    on_purge : callable, optional
        ``on_purge(ids, connection)`` runs after each batch of deletions and before its commit. If
        it raises, those rows stay and the error reaches you.
    on_evict : callable, optional
        Likewise ``on_evict(decisions, connection)``, with a `Decision` for each new tombstone.

    The other arguments, and the limits such as `idle_days`, are those of `plan_sweep`.

    Raises
    ------
    SweepBraked
        If the plan is to be applied but the sweep's brake is on.
    """
    require_hooks(on_evict, on_purge)
    options = read_options(now, params, columns, is_scoped=bool(match), **limits)
    with connect(url_or_engine) as dialect:
        target = _swept_table(Catalog(dialect, table), match, options)
        refuse_duplicate_ids(target)
        refuse_refreshing_trigger(target)
        return run_sweep(
            SqlBackend(target),
            options,
            apply=apply,
            on_evict=_with_connection(on_evict, dialect.connection),
            on_purge=_with_connection(on_purge, dialect.connection),
        )


def _swept_table(
    catalog: Catalog, match: Mapping[str, Any] | None, options: SweepOptions
) -> Target:
    return Target(catalog, match, options, options.fields, is_judged=True)


def _with_connection(
    hook: Hook[T] | None, connection: sa.Connection
) -> Callable[[list[T]], object] | None:
    return None if hook is None else lambda done: hook(done, connection)


def evict(
    url_or_engine: Database,
    table: str | sa.Table,
    ids: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    columns: Columns = Columns(),
) -> NDArray[Any]:
    """Turn rows of any tier into tombstones, and return the ids of those that were evicted.

    This sets only `evicted_at`, so `restore` undoes it. `tombstones` says when each may be purged.
    Tombstones and unknown ids are passed over. See `sweep` for the arguments.
    """
    options = read_options(now, DecayParams(), columns)
    with connect(url_or_engine) as dialect:
        target = Target(Catalog(dialect, table), match, options, fields_to_restore(options))
        refuse_duplicate_ids(target)
        return by_hand.evict(SqlBackend(target), ids, options)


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
    """Bring tombstones back, and return the ids of those that were restored.

    This clears the tombstone and a past expiry, sets `updated_at` to now, and lifts salience to at
    least the default. Live rows and unknown ids are passed over. See `sweep` for the arguments.
    """
    options = read_options(now, params, columns)
    with connect(url_or_engine) as dialect:
        target = Target(Catalog(dialect, table), match, options, fields_to_restore(options))
        refuse_duplicate_ids(target)
        return by_hand.restore(SqlBackend(target), ids, options)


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
    """Say what a sweep would make of one row and, for a tombstone, how it stood when evicted.

    It previews the whole sweep, and so costs as much. The arguments are those of `sweep`. An
    unknown id is a KeyError.
    """
    options = read_options(now, params, columns, is_scoped=bool(match), **limits)
    with connect(url_or_engine) as dialect:
        target = _swept_table(Catalog(dialect, table), match, options)
        return single_rows.explain(SqlBackend(target), id, options)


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
    """List every tombstone, latest first, with its cause and its earliest purge date.

    Give it the arguments that you give `sweep`. If the table lacks a field that a sweep needs, each
    cause is "other" and there are no purge dates.
    """
    options = read_options(now, params, columns, is_scoped=bool(match), **limits)
    if columns.evicted_at is None:
        raise ValueError("listing tombstones needs the evicted_at column")
    with connect(url_or_engine) as dialect:
        catalog = Catalog(dialect, table)
        try:
            target = _swept_table(catalog, match, options)
            return list_tombstones(SqlBackend(target, tombstone_rows), options)
        except AbsentFields:
            target = Target(catalog, match, options, ["id", "evicted_at"])
            return list_tombstones(SqlBackend(target, tombstone_rows), options)


def record_access(
    url_or_engine: Database,
    table: str | sa.Table,
    ids: Any,
    *,
    match: Mapping[str, Any] | None = None,
    now: Time | None = None,
    columns: Columns = Columns(),
) -> NDArray[Any]:
    """Note a use of some memories, and return the ids for which it counted.

    It adds 1 to `access_count` and sets `last_accessed_at`. It passes over tombstones,
    unknown ids, and rows whose last access is under a minute before `now`, however many processes
    call at once. See `sweep` for the arguments.
    """
    options = read_options(now, DecayParams(), columns)
    if columns.last_accessed_at is None:
        raise ValueError("recording an access needs the last_accessed_at column")
    with connect(url_or_engine) as dialect:
        fields = [field for field in options.fields if field in ACCESS_FIELDS]
        target = Target(Catalog(dialect, table), match, options, fields)
        return read_ids(SqlBackend(target).record_accesses(read_wanted_ids(ids, columns)), "ids")
