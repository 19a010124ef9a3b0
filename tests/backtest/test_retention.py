import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbing import Columns, DecayParams, backtest, reference
from ebbing.settings import Settings
from tests.backtest.workloads import DAY, START, access_log
from tests.helpers import rngs

NOTE = {"id": "a", "created_at": START, "pinned": False}
PINNABLE = {"columns": Columns.only("created_at", "pinned")}


def day_by_day(created, log, period, choose):
    """Run sweeps one at a time. Return the shares stored and lost, and each sweep's evictions."""
    log, seen, gone = sorted(log), {}, set()
    lost = held = existing = 0
    evictions, start, end = [], log[0][0], log[-1][0]
    for sweep in range(int(end // period) + 1):
        now = sweep * period
        for row in np.flatnonzero(created <= now).tolist():
            seen.setdefault(row, [])
        while log and log[0][0] <= now:
            at, row, actor = log.pop(0)
            seen[row].append((at, actor))
            lost += row in gone
        chosen = choose(sweep, now, {row: uses for row, uses in seen.items() if row not in gone})
        gone.update(chosen)
        evictions.append(len(chosen))
        if now >= start:
            held, existing = held + len(seen) - len(gone), existing + len(seen)
    return held / existing, lost + sum(row in gone for _, row, _ in log), evictions


@given(
    rngs,
    st.sampled_from([1, 7, 0.5]),
    st.sampled_from([0, 7]),
    st.sampled_from([None, 2, 7]),
    st.sampled_from([DecayParams(), DecayParams(lambda_=0.2, breadth_weight=1), DecayParams(mu=0)]),
)
@settings(max_examples=20)
def test_the_replay_is_a_day_by_day_simulation(rng, period, protect_days, idle_days, params):
    created = np.append(0, rng.uniform(0, 100, 24))
    rows, actors = rng.integers(0, 25, 70), rng.integers(0, 3, 70)
    times = created[rows] + rng.exponential(25, 70)
    at_a_sweep = np.unique(rows, return_index=True)[1][:9]
    times[at_a_sweep] = np.ceil(times[at_a_sweep])
    salience, owners = rng.choice([0.25, 1, 2], 25), rng.integers(0, rng.integers(1, 3), 25)
    log = list(zip(times.tolist(), rows.tolist(), actors.tolist(), strict=True))

    def last_touch(row, uses):
        return uses[-1][0] if uses else created[row]

    def on_clock(row, since, now):
        if idle_days is None:
            return now - since
        days, counted_to = 0, since
        for at in sorted(times[owners[rows] == owners[row]].tolist()):
            stop = min(at + idle_days, now)
            days, counted_to = days + max(stop - max(at, counted_to), 0), max(counted_to, stop)
        return round(days, 9)

    def by_score(sweep, now, live):
        def score(row, uses):
            since = on_clock(row, uses[-1][0], now) if uses else None
            breadth = {"distinct_actors": len({actor for _, actor in uses}), "params": params}
            return reference.retention_score(
                on_clock(row, created[row], now), len(uses), since, salience[row], **breadth
            )

        idle = {
            row: uses
            for row, uses in live.items()
            if on_clock(row, last_touch(row, uses), now) >= protect_days
        }
        return [row for row, uses in idle.items() if score(row, uses) < params.cold_threshold]

    def by_recency(sweep, now, live):
        return sorted(live, key=lambda row: last_touch(row, live[row]))[: evictions[sweep]]

    stored, lost, evictions = day_by_day(created, log, period, by_score)
    _, lost_by_lru, _ = day_by_day(created, log, period, by_recency)
    report = backtest.retention(
        START + created * DAY,
        rows,
        START + times * DAY,
        candidates=[params],
        salience=salience,
        actor=actors,
        owner=owners,
        idle_days=idle_days,
        sweep_every_days=period,
        protect_days=protect_days,
    )
    assert (report.stored(params), report.lost(params)) == pytest.approx((stored, lost / 70))
    row = report.to_dict()["candidates"][1]
    assert row["lru"]["stored"] == pytest.approx(stored)
    assert row["lru"]["lost"] == pytest.approx(lost_by_lru / 70, abs=2 / 70)  # ties in recency
    assert row["ttl"]["stored"] == pytest.approx(stored, abs=0.01)


def test_a_ttl_loses_every_need_past_its_age():
    # One memory is used for 90 days and one never, so together they are held for 133 + 34 sweeps.
    times = [START + day * DAY for day in range(1, 91)]
    report = backtest.retention(
        [START, START], [0] * 90, times, candidates=[DecayParams()], until=START + 200 * DAY
    )
    row = report.to_dict()["candidates"][1]
    assert (row["all"]["lost"], row["lru"]["lost"]) == (0, 0)
    assert row["ttl"]["lost"] == pytest.approx((89 - np.ceil(row["all"]["stored"] * 200)) / 90)


def test_an_idle_limit_loses_the_need_that_follows_a_longer_pause():
    # From day 20, the score holds the unused memory for 15 sweeps and the other for all 81. A limit
    # of d days holds them for d - 20 and d, or to the end if d covers the pause: so d is 58.
    times = [START + day * DAY for day in (20, 80)]
    params = DecayParams(mu=0, sigma=1)
    report = backtest.retention(
        [START, START], [0, 0], times, candidates=[params], until=START + 100 * DAY
    )
    row = report.to_dict()["candidates"][1]
    assert row["all"] == {"stored": 96 / 162, "lost": 0}
    assert row["idle"] == {"stored": 96 / 162, "lost": 0.5}


@pytest.mark.one_level
def test_it_recommends_the_smallest_store_within_the_loss_allowed(tmp_path):
    report = backtest.retention(*access_log(2000, 20_000))
    best = report.recommended
    assert report.lost(best, "later") <= 0.01 < report.lost(DecayParams(), "later")
    assert (report.stored(None), report.lost(None)) == (1, 0)
    assert report.stored(best) < 0.9
    (tmp_path / "pasted.toml").write_text(report.to_toml())
    assert Settings.load(tmp_path / "pasted.toml").params == best
    assert json.loads(json.dumps(report.to_dict()))["recommended"] == best.to_dict()


@pytest.mark.one_level
def test_it_says_keep_everything_where_old_memories_are_needed():
    rng = np.random.default_rng(0)
    report = backtest.retention(
        [START] * 500, rng.integers(0, 500, 600), START + rng.uniform(0, 3000, 600) * DAY
    )
    assert report.recommended is None
    assert str(report).splitlines()[0].endswith("keep everything")


@pytest.mark.one_level
@pytest.mark.parametrize("idle_days", [7, None])
def test_writes_after_the_last_access_change_nothing(idle_days):
    created, rows, times = access_log(2000, 20_000)
    is_logged = times < START + 60 * DAY
    rows, times = rows[is_logged], times[is_logged]
    is_early = created <= times[-1]
    options = {"idle_days": idle_days, "max_stored": 0.8}
    report = backtest.retention(created, rows, times, **options)
    early = backtest.retention(created[is_early], (is_early.cumsum() - 1)[rows], times, **options)
    assert report.to_dict() == early.to_dict()
    assert f"left out: {np.sum(~is_early):,}." in str(report)


def test_what_is_stored_before_the_first_access_is_not_counted():
    # The clock starts on day 300, so the 19 unused memories last for 35 of the 101 sweeps.
    times = START + np.arange(300, 401) * DAY
    report = backtest.retention([START] * 20, [0] * 101, times, candidates=[DecayParams()])
    assert report.stored(DecayParams()) == pytest.approx((101 + 19 * 35) / (20 * 101))


@pytest.mark.one_level
def test_a_burst_of_reads_is_one_access():
    created, rows, times = access_log(300, 3000)
    every = np.arange(300)

    def with_reads(count):
        bursts = (created[:, np.newaxis] + np.arange(count) * 0.3).ravel()
        return backtest.retention(
            created, np.append(rows, every.repeat(count)), np.append(times, bursts), max_loss=0.05
        )

    assert with_reads(150).to_dict() == with_reads(1).to_dict()


@pytest.mark.parametrize(("actor", "needs"), [(None, 3), ([*"aaaaa"], 3), ([*"ababa"], 5)])
def test_each_actor_counts_once_a_minute(actor, needs):
    times = START + np.array([0, 59, 60, 119, 120])
    report = backtest.retention([START], [0] * 5, times, actor=actor, fit=False)
    assert report.to_dict()["needs"] == needs


@pytest.mark.one_level
@pytest.mark.parametrize("field", ["user_id", "team"])
@pytest.mark.parametrize("as_table", [list, pd.DataFrame])
def test_a_table_is_read_as_the_sweep_reads_it(field, as_table):
    created, rows, times = access_log(200, 400)
    owners, salience = np.arange(200) % 10, np.resize([0.5, 1, 2], 200)
    table = [
        {"id": f"m{n}", "created_at": at * 1000, field: f"u{n % 10}", "salience": salience[n]}
        for n, at in enumerate(created)
    ]
    named = {"owner": "team"} if field == "team" else {}
    columns = Columns.only("created_at", "salience", unit="ms", **named)
    ids = [f"m{row}" for row in rows]
    lost = [
        report.lost(DecayParams())
        for report in (
            backtest.retention(as_table(table), ids, times * 1000, columns=columns, fit=False),
            backtest.retention(created, rows, times, salience=salience, owner=owners, fit=False),
            backtest.retention(created, rows, times, salience=salience, fit=False),
        )
    ]
    assert lost[0] == lost[1] < lost[2]


@pytest.mark.parametrize("kept", [{"pinned": True}, {"tier": "semantic"}, {"tier": None}])
def test_reading_a_memory_that_is_kept_runs_the_clock(kept):
    table = [NOTE | {"id": id, "tier": " Episodic"} for id in range(20)]
    table[0] |= kept
    report = backtest.retention(
        table,
        [0] * 50 + [1],
        START + np.arange(51) * DAY,
        columns=Columns.only("created_at", "pinned", "tier"),
        fit=False,
    )
    assert (report.to_dict()["needs"], report.lost(DecayParams())) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (([START], [1], [START]), {}, "there are 1 memories"),
        (([START], [0], [START - 1]), {}, "before memory 0 was created"),
        (([START], [], []), {}, "the log is empty"),
        (([START], [0, 0], [START]), {}, "equal length"),
        (([START], [0], [START + DAY]), {"until": START}, "until is before"),
        (([START], [0], [START]), {"idle_days": -1}, "idle_days"),
        (([START], [0], [START]), {"owner": [1, 2]}, "equal length"),
        (([START], [0, 0], [START, START - 1]), {"actor": ["a", "b"]}, r"at\[1\] is before"),
        (([NOTE], ["b"], [START]), PINNABLE, "no memory's id"),
        (([NOTE, NOTE], ["a"], [START]), PINNABLE, "must be unique"),
        (([NOTE], ["a"], [START - 1]), PINNABLE, "before memory 'a' was"),
        (([NOTE | {"pinned": "maybe"}], ["a"], [START]), PINNABLE, r"pinned\[0\]"),
        (([NOTE | {"pinned": "yes"}], ["a"], [START]), PINNABLE, "is pinned or"),
        (([START], [0], [START + DAY]), {"sweep_every_days": 1e-9}, "over the limit"),
        (([START], [0], [START]), {"max_loss": 0.1, "max_stored": 0.1}, "not both"),
        (([START], [0], [START]), {"max_stored": 10}, "between 0 and 1"),
        (([START], [0], [START]), {"salience": [-1]}, r"salience\[0\]"),
    ],
)
def test_bad_logs_are_refused(arguments, options, words):
    with pytest.raises(ValueError, match=words):
        backtest.retention(*arguments, **options)
