"""The public calls. Each opens a table as a backend, and hands it to the sweep."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import sqlalchemy as sa
from numpy.typing import NDArray

from ebbing.inputs.fields import Columns
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_ids
from ebbing.retention.params import DecayParams
from ebbing.sql.backend import SqlBackend
from ebbing.sql.catalog import Catalog
from ebbing.sql.constraints import refuse_duplicate_ids
from ebbing.sql.database import Database, connect
from ebbing.sql.target import Target
from ebbing.sql.triggers import refuse_refreshing_trigger
from ebbing.sweep import by_hand
from ebbing.sweep import tombstones as single_rows
from ebbing.sweep.accesses import ACCESS_FIELDS
from ebbing.sweep.by_hand import fields_to_restore, read_wanted_ids
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import SweepOptions, TierParams, read_options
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
    protect_days: float = SweepOptions.protect_days,
    idle_days: float | None = SweepOptions.idle_days,
    max_live: int | None = SweepOptions.max_live,
    max_evict_fraction: float = SweepOptions.max_evict_fraction,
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

    The other arguments are those of `plan_sweep`.

    Raises
    ------
    SweepBraked
        If the plan is to be applied but every owner tripped the brake.
    """
    require_hooks(on_evict, on_purge)
    options = read_options(
        now,
        params,
        columns,
        protect_days=protect_days,
        idle_days=idle_days,
        max_live=max_live,
        max_evict_fraction=max_evict_fraction,
    )
    with connect(url_or_engine) as dialect:
        target = Target(
            Catalog(dialect, table), match, options, options.fields, skips_near_misses=True
        )
        refuse_duplicate_ids(target)
        refuse_refreshing_trigger(target)
        return run_sweep(
            SqlBackend(target),
            options,
            apply=apply,
            on_evict=_with_connection(on_evict, dialect.connection),
            on_purge=_with_connection(on_purge, dialect.connection),
        )


def _with_connection(
    hook: Hook[T] | None, connection: sa.Connection
) -> Callable[[list[T]], object] | None:
    return None if hook is None else lambda done: hook(done, connection)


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
    protect_days: float = SweepOptions.protect_days,
) -> Decision:
    """Say what a sweep would make of one row and, for a tombstone, how it stood when evicted.

    It looks at that row alone, and so knows nothing of `max_live` and the guards. The arguments
    are those of `sweep`. An unknown id is a KeyError.
    """
    options = read_options(now, params, columns, protect_days=protect_days)
    with connect(url_or_engine) as dialect:
        target = Target(
            Catalog(dialect, table), match, options, options.fields, skips_near_misses=True
        )
        return single_rows.explain(SqlBackend(target), id, options)


def tombstones(
    url_or_engine: Database,
    table: str | sa.Table,
    *,
    match: Mapping[str, Any] | None = None,
    columns: Columns = Columns(),
) -> list[Tombstone]:
    """List the `id` and `evicted_at` of every tombstone, latest first. See `sweep` for the rest."""
    options = read_options(None, DecayParams(), columns)
    if columns.evicted_at is None:
        raise ValueError("listing tombstones needs the evicted_at column")
    with connect(url_or_engine) as dialect:
        target = Target(Catalog(dialect, table), match, options, ["id", "evicted_at"])
        return list_tombstones(SqlBackend(target), options)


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
