"""Two years of nightly default sweeps over mixed tenants, with nobody there to release a brake."""

import copy
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import timedelta
from itertools import count, groupby
from typing import NamedTuple

import numpy as np
import pytest
import sqlalchemy as sa

from ebbing import Columns, plan_sweep, sql
from tests.sweep.nights import Calendar

pytestmark = pytest.mark.one_level

DAY = 86_400
NIGHTS = 730
CRON_IS_DOWN = {*range(150, 164), *range(520, 525)}
RECORDING_IS_DOWN = range(380, 430)
# Days by which the clock jumps on a night. It runs a year ahead for three days, and so on.
CLOCK_JUMPS = {200: 365, 203: -365, 470: 20, 560: -3}
BACKUP_NIGHT, RESTORE_NIGHT = 300, 330
FIELDS = ("id", "tenant", "tier", "salience", "access_count", "created_at", "updated_at")
FIELDS += ("last_accessed_at", "expires_at", "due_at", "evicted_at")


class Habit(NamedTuple):
    is_here: Callable[[int], bool] = lambda day: True
    writes_a_day: float = 0.5
    reads_a_day: int = 2
    imports: dict[int, tuple[int, int]] = {}  # noqa: RUF012  (day: how many rows, and how old)
    is_recorded: Callable[[int], bool] = lambda day: True
    salience: float = 1.0
    lifetime_days: int | None = None
    kept_share: float = 0.0


ACTIVE = {
    "daily": Habit(writes_a_day=1),
    "weekdays": Habit(lambda day: day % 7 < 5),
    "weekly": Habit(lambda day: day % 7 == 0, writes_a_day=3),
    "fortnightly": Habit(lambda day: day % 14 == 0, writes_a_day=4),
    "40 at sign-up": Habit(imports={0: (40, 0)}),
    "importer": Habit(imports={100: (150, 300), 440: (150, 0)}),
    "three-week holidays": Habit(lambda day: day % 120 < 99, writes_a_day=1),
    "four-week breaks": Habit(lambda day: day % 90 < 62),
    "recording breaks": Habit(is_recorded=lambda day: not 60 <= day < 140),
    "salient": Habit(salience=2),
    "expiring": Habit(lifetime_days=10),
}
OTHERS = {
    "monthly": Habit(lambda day: day % 30 == 0, writes_a_day=3, imports={0: (40, 0)}),
    "seasonal": Habit(lambda day: day % 365 < 90),
    "tiny, and away for 45 days": Habit(lambda day: day % 50 < 5, writes_a_day=0.3),
    "leaves while draining": Habit(lambda day: day < 31, imports={0: (60, 0)}),
    "joins late": Habit(lambda day: day >= 600, imports={600: (40, 100)}),
    "only reads": Habit(writes_a_day=0, imports={0: (30, 0)}),
    "never recorded": Habit(writes_a_day=0.05, is_recorded=lambda day: False),
    "keeps knowledge": Habit(writes_a_day=0.3, kept_share=0.3),
}
TENANTS = ACTIVE | OTHERS


class Application:
    """Writes and reads memories. Each tenant reads one favourite on every visit."""

    def __init__(self, seed):
        self.rng, self._ids = np.random.default_rng(seed), count()
        self.rows, self.favourites, self.written = {}, {}, Counter()

    def live_a_day(self, day, now):
        """Return the rows that were written or changed."""
        live, changed = defaultdict(list), []
        for row in self.rows.values():
            if row["evicted_at"] is None:
                live[row["tenant"]].append(row)
        for tenant, habit in TENANTS.items():
            if not habit.is_here(day):
                continue
            at = now - int(self.rng.integers(3600, DAY - 3600))
            imported, days_old = habit.imports.get(day, (0, 0))
            times = [at - days_old * DAY] * imported + [at] * self.rng.poisson(habit.writes_a_day)
            changed += [self._write(tenant, time) for time in times]
            if (own := live[tenant]) and habit.is_recorded(day) and day not in RECORDING_IS_DOWN:
                favourite = self.rows[self.favourites.setdefault(tenant, own[-1]["id"])]
                recent = np.minimum(self.rng.geometric(0.15, habit.reads_a_day), len(own))
                for row in [favourite, *[own[-back] for back in recent]]:
                    if (row["last_accessed_at"] or 0) < at:
                        row.update(access_count=row["access_count"] + 1, last_accessed_at=at)
                        changed.append(row)
        return changed

    def _write(self, tenant, at):
        habit, id = TENANTS[tenant], next(self._ids)
        expires = habit.lifetime_days and tenant in self.favourites and id % 2
        self.written[tenant] += 1
        self.rows[id] = dict.fromkeys(FIELDS) | {
            "id": id,
            "tenant": tenant,
            "tier": "semantic" if self.rng.random() < habit.kept_share else "episodic",
            "salience": habit.salience,
            "access_count": 0,
            "created_at": at,
            "updated_at": at,
            "expires_at": at + habit.lifetime_days * DAY if expires else None,
            "due_at": at + 34 * DAY,
        }
        return self.rows[id]


class Table:
    """The application's rows again, in SQLite."""

    def __init__(self, path):
        self.connection = sqlite3.connect(path)
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.connection.execute("PRAGMA synchronous = OFF")
        types = {"id": "INTEGER PRIMARY KEY", "tenant": "TEXT", "tier": "TEXT"}
        columns = ", ".join(f"{field} {types.get(field, 'REAL')}" for field in FIELDS)
        self.connection.execute(f"CREATE TABLE memories ({columns})")
        self.engine = sa.create_engine(f"sqlite:///{path}")
        sa.event.listen(
            self.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF")
        )

    def save(self, rows, *, replace_all=False):
        marks = ", ".join(f":{field}" for field in FIELDS)
        with self.connection:
            self.connection.execute("DELETE FROM memories WHERE ?", [replace_all])
            self.connection.executemany(f"REPLACE INTO memories VALUES ({marks})", rows)

    def close(self):
        self.connection.close()
        self.engine.dispose()


class Night(NamedTuple):
    day: int
    stored: Counter
    lost: Counter
    braked_owners: set


def simulate(calendar, seed, table=None, due_at=None):
    """Sweep in memory and, given a table, check that each sweep of it does just the same."""
    app, nights = Application(seed), []
    columns = Columns(expires_at="expires_at", due_at=due_at, pinned=None, unit="s")
    for day in calendar.nights(NIGHTS):
        calendar.now += timedelta(CLOCK_JUMPS.get(day, 0))
        now = int(calendar.now.timestamp())
        if day == BACKUP_NIGHT:
            backup = copy.deepcopy(app.rows)
        if day == RESTORE_NIGHT:
            app.rows = backup
            if table:
                table.save(backup.values(), replace_all=True)
        changed = app.live_a_day(day, now)
        if table:
            table.save(changed)
        if day in CRON_IS_DOWN:
            continue

        plan = plan_sweep(list(app.rows.values()), columns=columns)
        evicted, purged = plan.evict.tolist(), plan.purge.tolist()
        assert not plan.braked, f"night {day}: {plan}"
        assert set(evicted).isdisjoint(app.favourites.values()), f"night {day}"
        if table:
            swept = sql.sweep(table.engine, "memories", apply=True, columns=columns)
            assert (sorted(swept.evict), sorted(swept.purge)) == (evicted, purged), f"night {day}"
            assert set(swept.holds) == set(plan.holds), f"night {day}"
        lost = Counter(app.rows[id]["tenant"] for id in evicted + purged)
        braked_owners = {app.rows[id]["tenant"] for id in plan.held.tolist()}
        for id in evicted:
            app.rows[id]["evicted_at"] = now
        for id in purged:
            del app.rows[id]
        stored = Counter(row["tenant"] for row in app.rows.values())
        nights.append(Night(day, stored, lost, braked_owners))
    return nights, app.written


def longest_brake(nights, tenant):
    runs = groupby(tenant in night.braked_owners for night in nights)
    return max([len(list(run)) for is_braked, run in runs if is_braked], default=0)


def mean_stored(nights, tenant, days):
    return np.mean([night.stored[tenant] for night in nights if night.day in days])


def is_first_night_back(tenant, day):
    """After over a week in which the tenant was away, or its accesses were lost."""
    habit = TENANTS[tenant]

    def is_seen(day):
        return habit.is_here(day) and habit.is_recorded(day) and day not in RECORDING_IS_DOWN

    return is_seen(day) and not any(map(is_seen, range(day - 8, day)))


def dearest_nights(nights, tenant):
    """Return the most rows lost on a first night back, and on an ordinary night."""
    losses = {True: [0], False: [0]}
    for night in nights:
        catches_up = night.day - 1 in CRON_IS_DOWN or night.day in {RESTORE_NIGHT, *CLOCK_JUMPS}
        if not catches_up:
            losses[is_first_night_back(tenant, night.day)].append(night.lost[tenant])
    return max(losses[True]), max(losses[False])


def check(nights, written):
    for tenant in TENANTS:
        assert longest_brake(nights, tenant) <= 45, tenant
        first_back, ordinary = dearest_nights(nights, tenant)
        assert first_back <= max(ordinary, 5), tenant  # any night may take one busy day's writes
    assert longest_brake(nights, "importer") > 0
    for tenant in ACTIVE:
        first, second = (mean_stored(nights, tenant, range(end - 120, end)) for end in (365, 730))
        assert second < 1.5 * first, tenant
        assert second < written[tenant] / 3, tenant
    assert nights[-1].stored["never recorded"] > 0
    assert not any(night.lost["never recorded"] for night in nights)


@pytest.mark.parametrize("seed", [0, 1])
def test_in_memory(monkeypatch, seed):
    check(*simulate(Calendar(monkeypatch), seed))


@pytest.mark.parametrize(("seed", "due_at"), [(2, None), (3, "due_at")])
def test_on_sql(monkeypatch, tmp_path, seed, due_at):
    table = Table(tmp_path / "memories.db")
    try:
        check(*simulate(Calendar(monkeypatch), seed, table, due_at))
    finally:
        table.close()
