"""Runs `ebbing.sql` on a store's file, and keeps the reasons for its tombstones."""

import dataclasses
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

from ebbing.inputs.fields import Columns
from ebbing.retention.explain import explain
from ebbing.retention.params import DecayParams, weights_of
from ebbing.store._connections import Connections, call_on_new_thread
from ebbing.store.due import load_params
from ebbing.store.records import key_of
from ebbing.store.schema import connect
from ebbing.sweep.decision import Decision
from ebbing.sweep.options import Limits, read_options
from ebbing.sweep.plan import SweepPlan

if TYPE_CHECKING:
    import sqlalchemy as sa

T = TypeVar("T")

_COLUMNS = Columns(
    id="address",
    owner="client",
    distinct_actors="distinct_actors",
    expires_at="expires_at",
    due_at="due_at",
)
_EVEN_IF_NOT_DUE = dataclasses.replace(_COLUMNS, due_at=None)
_SCORED = ("age_days", "access_count", "days_since_access", "salience", "distinct_actors")
# `max_live` can evict a row that is not due, and only rows that are due are purged later.
_EVICT = "UPDATE memories SET eviction = ?, due_at = min(due_at, evicted_at) WHERE address = ?"


class Sweeper:
    """Each call needs the ``sql`` extra."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._engine: sa.Engine | None = None

    def close(self) -> None:
        if self._engine:
            self._engine.pool.dispose()

    def sweep(
        self,
        given: DecayParams | None,
        on_evict: Callable[[list[Decision]], object] | None,
        on_purge: Callable[[list[str]], object] | None,
        options: dict[str, Any],
    ) -> SweepPlan:
        import ebbing.sql as sql

        params = self._params(given)
        # `due_at` follows from the store's own parameters, so others must look at every row.
        columns = _COLUMNS if given is None else _EVEN_IF_NOT_DUE

        def check_params(connection: "sa.Connection") -> None:
            driver: Any = connection.connection.dbapi_connection
            if given is None and load_params(driver.cursor()) != params:
                raise RuntimeError("the store's parameters changed during the sweep; run it again")

        def evicted(decisions: list[Decision], connection: "sa.Connection") -> None:
            check_params(connection)
            evictions = [(json.dumps(_eviction(each)), each.id) for each in decisions]
            connection.exec_driver_sql(_EVICT, evictions)
            if on_evict:
                on_evict(decisions)

        def purged(addresses: list[str], connection: "sa.Connection") -> None:
            check_params(connection)
            if on_purge:
                on_purge(addresses)

        hooks = {"on_evict": evicted, "on_purge": purged}
        return self._call(sql.sweep, params=params, columns=columns, **hooks, **options)

    def restore(self, updated_at: dict[str, float], now: float) -> list[str]:
        """Restore memories, given as each address's last update, which never moves back."""
        import ebbing.sql as sql

        by_time: dict[float, list[str]] = {}
        for address, seconds in updated_at.items():
            by_time.setdefault(max(now, seconds), []).append(address)
        restore = partial(self._call, sql.restore, params=self._params(None), columns=_COLUMNS)
        return [key_of(each) for at, some in by_time.items() for each in restore(some, now=at)]

    def explain(
        self, address: str, eviction: Any, now: Any, given: DecayParams | None, limits: Limits
    ) -> Decision:
        import ebbing.sql as sql

        options = {"now": now, "params": self._params(given), "columns": _EVEN_IF_NOT_DUE}
        # The other limits are checked, but do not bear on a single memory.
        protect_days = read_options(**options, **limits).protect_days
        decision = self._call(sql.explain, address, protect_days=protect_days, **options)
        if eviction is None or decision.eviction is None:
            return decision
        scored = {name: eviction[name] for name in _SCORED}
        return dataclasses.replace(
            decision,
            eviction=decision.eviction._replace(cause=eviction["reason"]),
            explanation=explain(**scored, params=DecayParams.from_dict(eviction["params"])),
        )

    def _params(self, given: DecayParams | None) -> DecayParams:
        params = self._connections.read(load_params) if given is None else given
        weights_of(params)  # refuses a mapping of tiers: searches keep only episodic memories warm
        return params

    def _call(self, call: Callable[..., T], *args: Any, **options: Any) -> T:
        """Call `ebbing.sql` on another thread, since Ctrl-C could leave SQLAlchemy's locks held."""
        cancelled = Event()

        def run() -> T:
            self._engine = self._engine or _engine_for(self._connections.file)
            engine = self._engine.execution_options(cancelled=cancelled)
            return call(engine, "memories", *args, **options)

        self._connections.undo_interrupted_write()
        return call_on_new_thread(run, cancelled.set)


def _engine_for(file: Path) -> "sa.Engine":
    import sqlalchemy as sa

    engine = sa.create_engine(
        "sqlite://", creator=partial(connect, file), poolclass=sa.QueuePool, max_overflow=-1
    )
    sa.event.listen(engine, "before_cursor_execute", _stop_if_cancelled)
    return engine


def _stop_if_cancelled(connection: "sa.Connection", *_: object) -> None:
    if connection.get_execution_options()["cancelled"].is_set():
        raise InterruptedError


def _eviction(decision: Decision) -> dict[str, Any]:
    values = decision.to_dict() | {"reason": decision.cause}
    return {name: values[name] for name in ("reason", "score", "params", *_SCORED)}
