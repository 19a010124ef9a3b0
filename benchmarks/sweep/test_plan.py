import numpy as np

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, race


def table(rows):
    """A fifth or so is cold, 2% is pinned and 5% are tombstones."""
    age, count, since, salience = data.memories(rows)
    rng = np.random.default_rng(6)
    return {
        "id": np.arange(rows),
        "updated_at": data.SECONDS - age / 4 * data.DAY,
        "access_count": count,
        "last_accessed_at": data.SECONDS - since / 4 * data.DAY,
        "salience": salience,
        "pinned": rng.random(rows) < 0.02,
        "tier": np.where(rng.random(rows) < 0.8, "episodic", "semantic"),
        "evicted_at": np.where(rng.random(rows) < 0.05, data.SECONDS - age / 8 * data.DAY, np.nan),
    }


def break_clocks(t):
    """Of every 20 owners, one is away, one is back from a break, and one has a stale import."""
    kind, accessed = t["owner"] % 20, t["last_accessed_at"]
    since = (data.SECONDS - accessed) / data.DAY
    accessed[(kind == 0) & (since < 40) | (kind == 1) & (since > 3) & (since < 30)] = np.nan
    is_imported = (kind == 2) & (t["id"] % 10 > 0) & np.isnan(t["evicted_at"])
    t["updated_at"][is_imported] -= 100 * data.DAY
    accessed[is_imported], t["access_count"][is_imported] = np.nan, 0


class Clocks:
    """Cut the past into weeks. In each, an owner's clock stands still for one gap at most."""

    def __init__(self, owners, owner_count, since):
        used = np.flatnonzero(~np.isnan(since))
        since = since[used]
        self.weeks = int(since.max(initial=0) / 7) + 2
        cells = owners[used] * self.weeks + (since / 7).astype(np.intp)
        week_starts = np.tile(7.0 * np.arange(self.weeks), owner_count)
        earliest, latest = week_starts.copy(), week_starts + 7
        np.maximum.at(earliest, cells, since)
        np.minimum.at(latest, cells, since)
        gaps = np.maximum(np.roll(latest, -1) - 7 - earliest, 0).reshape(owner_count, -1)
        gaps[:, -1] = np.inf
        self.gap_starts, self.gaps = earliest, gaps.ravel()
        self.gaps_since = np.pad(gaps[:, :-1].cumsum(axis=1), [(0, 0), (1, 0)]).ravel()
        self.is_running = latest[:: self.weeks] < 7

    def days(self, owners, days):
        cells = owners * self.weeks + np.fmin(days / 7, self.weeks - 1).astype(np.intp)
        in_gap = np.clip(days - self.gap_starts[cells], 0, self.gaps[cells])
        return days - self.gaps_since[cells] - in_gap


def with_numpy(t, by_tier=True):
    now, ids = data.SECONDS, t["id"]
    if not (ids[1:] > ids[:-1]).all() and len(np.unique(ids)) < len(ids):
        raise ValueError("duplicate ids")
    updated, accessed, evicted = t["updated_at"], t["last_accessed_at"], t["evicted_at"]
    count = t["access_count"]
    bad = np.isnan(updated) | (count < 0) | (t["salience"] < 0)
    for times in (updated, accessed, evicted):
        bad |= (times < 3.2e7) | (times > 2.5e11)
    age, used = (np.maximum((now - times) / data.DAY, 0) for times in (updated, accessed))
    since = np.where(np.isnan(used) & (count > 0), age, used)
    salience = np.where(np.isnan(t["salience"]), 1.0, t["salience"])
    live, may_go = np.isnan(evicted), ~bad & ~t["pinned"]
    at_risk = may_go & live
    odd = np.fmax(updated, accessed) > evicted + 60
    if by_tier:
        decays = t["tier"] == "episodic"
        at_risk &= decays
        odd |= ~decays & ~live
    odd &= may_go

    # No row is older on a clock than by the calendar, so only these need the clocks.
    score = peers.retention(age, count, since, salience)
    evict = np.flatnonzero(at_risk & (score < 0.5) & (age >= 7) & ~(since < 7))
    purge = np.flatnonzero(may_go & ~odd & (evicted <= now - 30 * data.DAY))
    if len(ids) <= 10:
        return ids[evict], ids[purge], ids[bad | odd]

    owners = t["owner"] if "owner" in t else np.zeros(len(ids), np.intp)
    rows = np.bincount(owners) if "owner" in t else np.array([len(ids)])
    clocks = Clocks(owners, len(rows), used)
    age, since = (clocks.days(owners[evict], days[evict]) for days in (age, since))
    score = peers.retention(age, count[evict], since, salience[evict])
    is_cold = (score < 0.5) & (age >= 7) & ~(since < 7)
    evict, score = evict[is_cold], score[is_cold]
    purge = purge[clocks.days(owners[purge], (now - evicted[purge]) / data.DAY) >= 30]

    tombstones = np.flatnonzero(~live)
    cold, purges, gone = (
        np.bincount(owners[some], minlength=len(rows)) for some in (evict, purge, tombstones)
    )
    judged = clocks.is_running if clocks.is_running.any() else rows > 0
    loses_most = cold + purges > rows / 2
    if len(evict) + len(purge) > max(10, len(ids) / 2) and loses_most[judged].mean() > 0.5:
        evict, purge = evict[:0], purge[:0]
    elif (drains := cold > np.maximum(10, (rows - gone) / 2)).any():
        newest = np.full(len(rows), np.inf)
        np.minimum.at(newest, owners[tombstones], (now - evicted[tombstones]) / data.DAY)
        days = np.where(gone, clocks.days(np.arange(len(rows)), np.fmin(newest, 1e6)), 1)
        allowed = np.floor(np.maximum(0.05 * rows, 1) * np.where(days < 0.98, days, 1) + 1e-6)
        queue = np.flatnonzero(drains[owners[evict]])
        queue = queue[np.lexsort((score[queue], owners[evict[queue]]))]
        whose = owners[evict[queue]]
        place = np.arange(len(queue)) - np.searchsorted(whose, whose)
        evict, purge = (
            np.delete(evict, queue[place >= allowed[whose]]),
            purge[~drains[owners[purge]]],
        )
    return ids[evict], ids[purge], ids[bad | odd]


def with_python(records):
    return with_numpy({name: np.array([row[name] for row in records]) for name in records[0]})


@race(
    "`plan_sweep`, {rows:,} rows of {form}",
    {"NumPy": None},
    cases=[
        {"rows": 1, "form": "arrays"},
        {"rows": 100, "form": "arrays"},
        {"rows": 10_000, "form": "arrays"},
        {"rows": 1_000_000, "form": "arrays", "peers": {"NumPy": 2}},
        {"rows": 1_000_000, "form": "arrays with no tiers", "peers": {"NumPy": 2}},
        {"rows": 1_000_000, "form": "arrays with 1,000 owners", "peers": {"NumPy": 2}},
        {
            "rows": 1_000_000,
            "form": "arrays with 1,000 uneven owners",
            "peers": {"NumPy": 2},
        },
        {"rows": 10_000_000, "form": "arrays", "peers": {"NumPy": 2}},
        {"rows": 100, "form": "dicts"},
        {"rows": 100_000, "form": "dicts"},
    ],
)
def test_plan(rows, form):
    t, by_tier = table(rows), "no tiers" not in form
    if "owners" in form:
        t["owner"] = np.random.default_rng(8).integers(0, 1000, rows)
    if "uneven" in form:
        break_clocks(t)
    columns = ebbing.Columns(
        tier="tier" if by_tier else None, owner="owner" if "owner" in t else None
    )
    if form == "dicts":
        t = [
            dict(zip(t, row, strict=True))
            for row in zip(*[c.tolist() for c in t.values()], strict=True)
        ]

    def ours():
        plan = ebbing.plan_sweep(t, now=data.NOW, columns=columns)
        return plan.evict, plan.purge, plan.skipped

    return {
        OURS: ours,
        "NumPy": lambda: with_python(t) if form == "dicts" else with_numpy(t, by_tier),
        "answer": np.concatenate,
    }
