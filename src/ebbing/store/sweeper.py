"""Runs `ebbing.sql` on a store's file, and keeps the reasons for its tombstones."""

import dataclasses
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from sqlite3 import OperationalError
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

from ebbing.inputs.fields import Columns
from ebbing.inputs.times import as_datetime
from ebbing.retention.explain import explain
from ebbing.retention.params import DecayParams, weights_of
from ebbing.store import full_disk
from ebbing.store._connections import Connections, call_on_new_thread
from ebbing.store.due import load_params
from ebbing.store.records import Memory
from ebbing.store.schema import connect
from ebbing.store.tombstones import COLUMNS, SCORED, eviction_record, requested_addresses
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, read_options
from ebbing.sweep.plan import SweepPlan

if TYPE_CHECKING:
    import sqlalchemy as sa

T = TypeVar("T")

# `max_live` can evict a row that is not due, and only rows that are due are purged later.
_EVICT = "UPDATE memories SET eviction = ?, due_at = min(due_at, evicted_at) WHERE address = ?"


class Sweeper:
    """Each call needs the ``sql`` extra."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._engine: sa.Engine | None = None

    def sweep(
        self,
        given: DecayParams | None,
        on_evict: Callable[[list[Decision]], object] | None,
        on_purge: Callable[[list[str]], object] | None,
        options: dict[str, Any],
    ) -> SweepPlan:
        import ebbing.sql as sql

        params = self._params(given)

        def check_params(connection: "sa.Connection") -> None:
            driver: Any = connection.connection.dbapi_connection
            if given is None and load_params(driver.cursor()) != params:
                raise RuntimeError("the store's parameters changed during the sweep; run it again")

        def evicted(decisions: list[Decision], connection: "sa.Connection") -> None:
            check_params(connection)
            evictions = [
                (
                    eviction_record(
                        each.cause, each.explanation, calendar_age_days=each.calendar_age_days
                    ),
                    each.id,
                )
                for each in decisions
                if each.explanation
            ]
            connection.exec_driver_sql(_EVICT, evictions)
            if on_evict:
                on_evict(decisions)

        def purged(addresses: list[str], connection: "sa.Connection") -> None:
            check_params(connection)
            if on_purge:
                on_purge(addresses)

        hooks = {"on_evict": evicted, "on_purge": purged}
        return self._call(sql.sweep, params=params, columns=_columns(given), **hooks, **options)

    def explain(
        self, address: str, memory: Memory, now: Any, given: DecayParams | None, limits: Limits
    ) -> Decision:
        import ebbing.sql as sql

        params, columns = self._params(given), _columns(given)
        options = read_options(now, params, columns, **limits)
        now = as_datetime(options.now)
        decision = self._call(
            sql.explain, address, now=now, params=params, columns=columns, **limits
        )
        if decision.cause == "not_due":  # in a store, only a memory that is not cold is not due
            used = max(memory.updated_at, memory.last_accessed_at or memory.updated_at)
            is_recent = (now - used) / timedelta(1) < options.protect_days
            return dataclasses.replace(decision, cause="recent" if is_recent else "warm")
        if (record := memory.eviction) is None or decision.eviction is None:
            return decision
        scored = {name: record[name] for name in SCORED}
        return dataclasses.replace(
            decision,
            eviction=decision.eviction._replace(cause=record["reason"]),
            explanation=explain(**scored, params=DecayParams.from_dict(record["params"])),
            calendar_age_days=record.get("calendar_age_days", record["age_days"]),
        )

    def _params(self, given: DecayParams | None) -> DecayParams:
        params = self._connections.read(load_params) if given is None else given
        weights_of(params)  # refuses a mapping of tiers: searches keep only episodic memories warm
        return params

    def _call(self, call: Callable[..., T], *args: Any, **options: Any) -> T:
        """Call `ebbing.sql` on another thread, since Ctrl-C could leave SQLAlchemy's locks held."""
        cancelled, requested = Event(), self._connections.read(requested_addresses)

        def run() -> T:
            self._engine = self._engine or _engine_for(self._connections.file)
            engine = self._engine.execution_options(cancelled=cancelled)
            try:
                return call(engine, "memories", *args, requested_ids=requested, **options)
            except OperationalError as error:
                if full_disk.is_full(error):
                    full_disk.free_log(self._connections.file)
                raise

        self._connections.undo_interrupted_write()
        return call_on_new_thread(run, cancelled.set)


def _engine_for(file: Path) -> "sa.Engine":
    import sqlalchemy as sa

    # It keeps no connection between calls, since none may be open when the process forks.
    engine = sa.create_engine("sqlite://", creator=partial(connect, file), poolclass=sa.NullPool)
    sa.event.listen(engine, "before_cursor_execute", _stop_if_cancelled)
    sa.event.listen(engine, "handle_error", partial(_raise_if_full, file))
    return engine


def _stop_if_cancelled(connection: "sa.Connection", *_: object) -> None:
    if connection.get_execution_options()["cancelled"].is_set():
        raise InterruptedError


def _raise_if_full(file: Path, context: "sa.engine.ExceptionContext") -> None:
    if full_disk.is_full(error := context.original_exception):
        outcome = (
            "The sweep stopped. The batches that it finished stay evicted or purged, and no other "
            "memory was changed; free some space and run it again"
        )
        full_disk.reword(error, file, outcome)
        raise error


def _columns(given: DecayParams | None) -> Columns:
    """`due_at` follows from the store's own parameters, so others must look at every row."""
    return dataclasses.replace(COLUMNS, due_at="due_at") if given is None else COLUMNS
