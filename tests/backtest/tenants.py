"""Generated tenants, and what the real sweep and recorder do to them night after night."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from unittest import mock

import numpy as np
import sqlalchemy as sa

from ebbing import Columns, SweepBraked, backtest, sql
from ebbing.sql.backend import SqlBackend
from tests.backtest.workloads import DAY, START

FIELDS = ("created_at", "access_count", "last_accessed_at", "evicted_at", "pinned")
COLUMNS = Columns.only(*FIELDS)


class Habit(NamedTuple):
    is_here: Callable[[int], bool] = lambda day: True
    writes: float = 1  # on each visit, on average
    reads: int = 3
    imported: int = 0  # on the first day
    reads_the_same_rows: bool = False


HABITS = {
    "daily": Habit(),
    "weekdays": Habit(lambda day: day % 7 < 5),
    "weekly": Habit(lambda day: day % 7 == 0, writes=4, reads=10),
    "holidays": Habit(lambda day: day % 80 < 52),
    "seasonal": Habit(lambda day: day % 180 < 60),
    "monthly": Habit(lambda day: day % 30 == 0, writes=10, reads=20),
    "leaves": Habit(lambda day: day < 70),
    "joins late": Habit(lambda day: day >= 100),
}
# The replay is known to differ from the sweep on these.
ODD_HABITS = {
    "importer": Habit(imported=300),
    "same rows": Habit(reads_the_same_rows=True),
}


class History(NamedTuple):
    memories: list[dict]
    accessed: np.ndarray
    accessed_at: np.ndarray


def history(habits, days, seed):
    """Each visit writes, then reads mostly young memories. A third of visits repeat their reads."""
    rng, memories, log = np.random.default_rng(seed), [], []
    for tenant, habit in habits.items():
        own = []
        for day in filter(habit.is_here, range(days)):
            at = START + (day + rng.uniform(0.1, 0.9)) * DAY
            for _ in range(rng.poisson(habit.writes) if own else 3 + habit.imported):
                own.append(1000 + len(memories))
                row = {"id": own[-1], "user_id": tenant, "pinned": rng.random() < 0.03}
                memories.append(row | {"created_at": at if memories else START})
            back = (15 * rng.pareto(1.2, habit.reads)).astype(int) % len(own)
            ids = own[:3] if habit.reads_the_same_rows else {own[-1 - each] for each in back}
            for seconds in (1, 41, 81) if rng.random() < 1 / 3 else (1,):
                log += [(at + seconds, id) for id in ids]
    times, ids = zip(*sorted(log), strict=True)
    return History(memories, np.array(ids), np.array(times))


class Outcome(NamedTuple):
    stored: float
    lost: float


def replayed(history, params, tenant=None, **options):
    """Return what the backtest predicts for one tenant, or for all."""
    memories = [
        row | {"pinned": row["pinned"] or tenant not in (None, row["user_id"])}
        for row in history.memories
    ]
    columns = Columns.only("created_at", "pinned")
    report = backtest.retention(
        memories, *history[1:], candidates=[params], columns=columns, **options
    )
    return Outcome(report.stored(params), report.lost(params))


class Service:
    """Lives through a history on SQLite, with `sql.record_access` and a nightly `sql.sweep`."""

    def __init__(self, history):
        self._history = history
        self._tenant_of = {
            row["id"]: row["user_id"] for row in history.memories if not row["pinned"]
        }
        self._unswept = self._run(None)

    def swept(self, params, **options):
        """Return each tenant's outcome, and under None that of all. Pinned rows are not counted."""
        (stored, served), (rows, needs) = self._run({"params": params, **options}), self._unswept
        return {
            each: Outcome(stored[each] / rows[each], 1 - served[each] / needs[each])
            for each in rows
        }

    def _run(self, options):
        """Count each tenant's live rows, summed over the nights, and its recorded accesses."""
        memories, accessed, times = self._history
        engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool)
        table = sa.Table(
            "memories",
            sa.MetaData(),
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("user_id", sa.Text),
            *[sa.Column(field, sa.Float) for field in FIELDS],
        )
        table.create(engine)
        live, stored, served, now = set(), Counter(), Counter(), -math.inf

        def count(totals, ids):
            tenants = [self._tenant_of[id] for id in ids if id in self._tenant_of]
            totals.update(tenants + [None] * len(tenants))

        with mock.patch.object(SqlBackend, "clock", side_effect=lambda: now * 1e6):
            for night in np.arange(START + DAY, times[-1] + DAY, DAY).tolist():
                if new := [row for row in memories if now < row["created_at"] <= night]:
                    with engine.begin() as db:
                        db.execute(table.insert(), new)
                    live.update(row["id"] for row in new)
                for now in np.unique(times[(now < times) & (times <= night)]).tolist():  # noqa: B020
                    ids = accessed[times == now]
                    count(served, sql.record_access(engine, table, ids, now=now, columns=COLUMNS))
                now = night
                if night > times[-1]:
                    break
                if options:
                    with suppress(SweepBraked):
                        plan = sql.sweep(
                            engine, table, apply=True, now=now, columns=COLUMNS, **options
                        )
                        live.difference_update(plan.evict.tolist())
                count(stored, live)
        engine.dispose()
        return stored, served
