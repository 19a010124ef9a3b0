"""`Table`: your own SQL table, with the calls that every adapter has."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar, Unpack

import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.util import greenlet_spawn

from ebbing.backend.awaiting import in_thread, is_awaited
from ebbing.backend.base import AdapterOptions, BaseAdapter
from ebbing.backend.search import k_or_default
from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.hints import Time
from ebbing.inputs.ids import read_ids
from ebbing.inputs.times import read_now
from ebbing.ranking.options import Keywords
from ebbing.ranking.rerank import Reranked
from ebbing.sql.accesses import Recorded, record_plain_accesses
from ebbing.sql.awaiting import run_over, with_connection
from ebbing.sql.backend import ByHandBackend, SqlBackend
from ebbing.sql.catalog import Catalog
from ebbing.sql.constraints import refuse_duplicate_ids
from ebbing.sql.database import (
    Database,
    callers_connection,
    connect,
    dialect_of,
    engine_for,
    is_asynchronous,
    require_known,
)
from ebbing.sql.due import tombstone_rows
from ebbing.sql.match import Match
from ebbing.sql.nearest import Nearest
from ebbing.sql.search import TableSearch
from ebbing.sql.target import Target
from ebbing.sql.triggers import refuse_refreshing_trigger
from ebbing.sql.writing import can_run_again
from ebbing.sweep import by_hand
from ebbing.sweep.accesses import ACCESS_FIELDS
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, SweepOptions, TierParams
from ebbing.sweep.plan import SweepPlan
from ebbing.sweep.run import require_hooks, run_sweep
from ebbing.sweep.tombstones import Tombstone, explain, list_tombstones

T = TypeVar("T")
Hook: TypeAlias = Callable[[list[T], Any], object]
Values: TypeAlias = Mapping[str, Any] | None


class Table(BaseAdapter):
    """Searches, records accesses and sweeps on a table of yours, each blocking or awaited.

    It reads the schema at its first call, and never alters it. Threads and tasks can share it.

    Parameters
    ----------
    url_or_engine : str, URL, Engine or AsyncEngine
        Of SQLite or PostgreSQL. With an AsyncEngine, only the awaited calls work.
    name : str, or a SQLAlchemy Table or mapped class
    **options
        `columns` and `params`, as in `plan_sweep`, and the options of `retrieve` other than
        `distance` and the times. With ``record=False``, searches record no accesses.
    """

    def __init__(
        self, url_or_engine: Database, name: Any, **options: Unpack[AdapterOptions]
    ) -> None:
        columns = require_columns(options.get("columns", Columns()))
        # Ranking gets its vectors on demand. It has rules for an importance that a sweep has not.
        importance = None if columns.embedding is None else columns.importance
        options["columns"] = dataclasses.replace(columns, embedding=None, importance=importance)
        super().__init__(str(getattr(name, "__table__", name)), **options)
        self._columns, self._table = columns, name
        given = getattr(url_or_engine, "sync_engine", url_or_engine)
        self._engine = given if isinstance(given, sa.Engine) else engine_for(given)
        # The process whose connections the pool holds, if the pool is ours.
        self._pool_pid = None if self._engine is given else os.getpid()
        require_known(self._engine)
        self._catalogs: dict[object, Catalog] = {}  # for each `schema_translate_map`

    def close(self) -> None:
        """Close the connections that were opened for a URL. An engine of yours is left as it is."""
        if self._pool_pid is not None:
            self._engine.dispose(close=self._pool_pid == os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def search(
        self,
        embedding: Any,
        *,
        k: int | None = None,
        match: Values = None,
        **ranking: Unpack[Keywords],
    ) -> Reranked:
        """Return the k best rows of a pgvector table. k is 10 unless there is a `budget`.

        It needs ``Columns(embedding=...)``. Each item is a dict of the row's columns, but for its
        vectors. `match` is as in `sweep`, and the other keywords are `rerank`'s, such as `since`.
        """
        options, unknown = self._split_keywords(ranking)
        if unknown:
            raise TypeError(f"search has no option {min(unknown)!r}; filter rows with match")
        with self._opened() as catalog:
            if (nearest := catalog.statements.get(Nearest)) is None:
                nearest = catalog.statements[Nearest] = Nearest(catalog, self._columns)
            self._id_of = nearest.id_of
            hits = TableSearch(
                k_or_default(k, 10, options),
                self._max_fetch,
                options,
                nearest=nearest,
                catalog=catalog,
                match=Match(catalog, match),
                embedding=embedding,
            ).hits()
            if ids := self._due_ids([hit.item for hit in hits], options):
                with self._never_failing():
                    self._count(catalog, ids, match, self._time_of_search(options))
            else:  # after a rollback, psycopg would have to prepare its statements again
                catalog.dialect.connection.commit()
        return hits

    async def asearch(self, embedding: Any, **keywords: Any) -> Reranked:
        """As `search`, without blocking."""
        return await self._awaited(partial(self.search, embedding, **keywords))

    def record_access(
        self, ids: Any, *, match: Values = None, now: Time | None = None, connection: Any = None
    ) -> NDArray[Any]:
        """Note a use of some memories, and return the ids for which it counted.

        It adds 1 to `access_count` and sets `last_accessed_at`. It passes over tombstones, unknown
        ids, and rows whose last access is under a minute before `now`, however many processes call
        at once. Given your `connection` or session, it writes in your transaction and leaves the
        commit to you.
        """
        columns = self._columns
        if columns.last_accessed_at is None:
            raise ValueError("recording an access needs the last_accessed_at column")
        instant = read_now(now, columns.unit, columns.zone)
        wanted = by_hand.read_wanted_ids(ids, columns)
        with self._opened(
            None if connection is None else callers_connection(connection)
        ) as catalog:
            return read_ids(self._count(catalog, wanted, match, instant), "ids")

    async def arecord_access(self, ids: Any, **keywords: Any) -> NDArray[Any]:
        """As `record_access`, without blocking. It can join an AsyncConnection or AsyncSession."""
        call = partial(self.record_access, ids, **keywords)
        if (connection := keywords.get("connection")) is None:
            return await self._awaited(call)
        return await (greenlet_spawn(call) if is_asynchronous(connection) else in_thread(call))

    def sweep(
        self,
        apply: bool = False,
        *,
        match: Values = None,
        on_purge: Hook[Any] | None = None,
        on_evict: Hook[Decision] | None = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> SweepPlan:
        """Preview a forget-sweep or, with ``apply=True``, carry it out.

        It reads and writes in short batches. A row that is read, edited, pinned, rated, restored
        or locked meanwhile is spared. After a crash, just run it again.

        Parameters
        ----------
        match : mapping of column names, or paths into JSON, to values, optional
            Scopes every statement, and the guards. Ids must be unique within it.
        on_purge : callable, optional
            ``on_purge(ids, connection)`` runs after each batch of deletions and before its commit.
            If it raises, those rows stay and the error reaches you.
        on_evict : callable, optional
            Likewise ``on_evict(decisions, connection)``, with a `Decision` for each new tombstone.
        now, params, columns, **limits
            As in `plan_sweep`. `params` and `columns` default to the table's.

        Raises
        ------
        SweepBraked
            If the plan is to be applied but the sweep's brake is on.
        """
        can_await = is_awaited() or self._engine.dialect.is_async
        require_hooks(
            *[hook for hook in (on_evict, on_purge) if not (can_await and callable(hook))]
        )
        options = self._sweep_options(now, params, columns, limits, match)
        with self._opened() as catalog, _prepared(catalog) as connection:
            target = Target(catalog, match, options, options.fields, is_judged=True)
            refuse_duplicate_ids(target)
            refuse_refreshing_trigger(target)
            sweep = partial(
                run_sweep,
                options=options,
                apply=apply,
                on_evict=with_connection(on_evict, connection),
                on_purge=with_connection(on_purge, connection),
            )
            return run_over(SqlBackend(target), connection, sweep)

    def evict(
        self,
        ids: Any,
        *,
        match: Values = None,
        now: Time | None = None,
        columns: Columns | None = None,
    ) -> NDArray[Any]:
        """Turn rows of any tier into tombstones, and return the ids of those that were evicted.

        This sets only `evicted_at`, so `restore` undoes it. `tombstones` says when each may be
        purged. Tombstones and unknown ids are passed over.
        """
        return self._by_hand(by_hand.evict, ids, match, self._sweep_options(now, None, columns, {}))

    def restore(
        self,
        ids: Any,
        *,
        match: Values = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
    ) -> NDArray[Any]:
        """Bring tombstones back, and return the ids of those that were restored.

        This clears the tombstone and a past expiry, sets `updated_at` to now, and lifts salience to
        at least the default. Live rows and unknown ids are passed over.
        """
        options = self._sweep_options(now, params, columns, {})
        return self._by_hand(by_hand.restore, ids, match, options)

    def explain(
        self,
        id: Any,
        *,
        match: Values = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> Decision:
        """Say what a sweep would make of one row and, for a tombstone, how it stood when evicted.

        It previews the sweep that these keywords describe, and so costs as much. An unknown id is
        a KeyError.
        """
        options = self._sweep_options(now, params, columns, limits, match)
        with self._opened() as catalog, _prepared(catalog) as connection:
            target = Target(catalog, match, options, options.fields, is_judged=True)
            return run_over(SqlBackend(target), connection, lambda each: explain(each, id, options))

    def tombstones(
        self,
        *,
        match: Values = None,
        now: Time | None = None,
        params: TierParams | None = None,
        columns: Columns | None = None,
        **limits: Unpack[Limits],
    ) -> list[Tombstone]:
        """List every tombstone, latest first, with its cause and its earliest purge date.

        Give it the keywords that you give `sweep`. If the table lacks a field that a sweep needs,
        each cause is "other" and there are no purge dates.
        """
        options = self._sweep_options(now, params, columns, limits, match)
        if options.columns.evicted_at is None:
            raise ValueError("listing tombstones needs the evicted_at column")
        listing = partial(list_tombstones, options=options)
        with self._opened() as catalog, _prepared(catalog) as connection:
            try:
                target = Target(catalog, match, options, options.fields, is_judged=True)
                return run_over(SqlBackend(target, tombstone_rows), connection, listing)
            except AbsentFields:
                target = Target(catalog, match, options, ["id", "evicted_at"])
                return run_over(SqlBackend(target, tombstone_rows), connection, listing)

    @staticmethod
    def _metadata_of(item: dict[str, Any]) -> dict[str, Any]:
        return item

    async def _awaited(self, call: Callable[[], T]) -> T:
        return await (greenlet_spawn(call) if self._engine.dialect.is_async else in_thread(call))

    def _write_accesses(self, ids: list[Any], now: float) -> list[Any]:
        with self._opened() as catalog:
            return self._count(catalog, ids, None, now)

    @contextmanager
    def _opened(self, callers: sa.Connection | None = None) -> Iterator[Catalog]:
        """Yield the catalog, on the caller's connection or else on one from the pool."""
        if self._pool_pid not in {None, os.getpid()}:  # a fork must not use its parent's sockets
            self.close()
            self._pool_pid = os.getpid()
        with ExitStack() as stack:
            connection = callers or stack.enter_context(connect(self._engine))
            dialect = dialect_of(connection)
            if callers:
                stack.enter_context(dialect.joining())
            schemas = connection.get_execution_options().get("schema_translate_map") or {}
            if (key := tuple(schemas.items())) not in self._catalogs:
                self._catalogs[key] = Catalog(dialect, self._table)
            try:
                yield self._catalogs[key].on(dialect)
            except (AbsentFields, sa.exc.DBAPIError):  # the table may have been altered, or will be
                self._catalogs.pop(key, None)
                raise

    def _count(self, catalog: Catalog, ids: list[Any], match: Values, now: float) -> list[Any]:
        """Record accesses and, unless the connection is the caller's, commit."""

        def target() -> Target:
            options = dataclasses.replace(self._sweep_options(None, None, None, {}), now=now)
            return Target(
                catalog, match, options, [f for f in options.fields if f in ACCESS_FIELDS]
            )

        dialect = catalog.dialect
        try:
            counted, in_doubt = record_plain_accesses(
                catalog, Match(catalog, match), target, ids, now
            )
            if not dialect.is_joined:
                dialect.connection.commit()
        except sa.exc.DBAPIError as error:
            if dialect.is_joined or not can_run_again(error):
                raise
            counted, in_doubt = Recorded([], ids)  # under an isolation stricter than READ COMMITTED
        if not in_doubt:
            return counted
        with _prepared(catalog):
            return counted + SqlBackend(target()).record_accesses(in_doubt)

    def _by_hand(
        self, change: Callable[..., NDArray[Any]], ids: Any, match: Values, options: SweepOptions
    ) -> NDArray[Any]:
        with self._opened() as catalog, _prepared(catalog) as connection:
            target = Target(catalog, match, options, by_hand.fields_to_restore(options))
            refuse_duplicate_ids(target)
            return run_over(ByHandBackend(target), connection, lambda b: change(b, ids, options))


@contextmanager
def _prepared(catalog: Catalog) -> Iterator[sa.Connection]:
    """Set a connection of our own up for batches of reads and writes, and put it back after."""
    with ExitStack() as undo:
        if not catalog.dialect.is_joined:
            catalog.dialect.prepare(undo)
        yield catalog.dialect.connection
