import dataclasses
import json
import pickle
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Columns, DecayParams, SweepBraked, plan_sweep, retention_score
from ebbing.sweep import classify, ledger
from tests.helpers import COMPILED, NOW, ago, memory, on, rngs

EVERYTHING = Columns(
    distinct_actors="actors", expires_at="expires_at", superseded="superseded", due_at="due_at"
)
EXTRAS = dict.fromkeys(["actors", "expires_at", "superseded", "due_at", "created_at"])
TIERS = {"episodic": DecayParams(), "Working": DecayParams(lambda_=0.5, hard_delete_after_days=90)}


def plan(rows, **options):
    return plan_sweep(rows, now=NOW, **options)


def decision(fields, **options):
    return plan([memory(1, **EXTRAS | fields)], columns=EVERYTHING, **options).explain(1)


def outcome(fields, **options):
    found = decision(fields, **options)
    return f"{found.action}: {found.cause}"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "evict: cold"),
        ({"days_old": 34}, "keep: warm"),
        ({"days_old": 35}, "evict: cold"),
        ({"days_old": 10_000, "pinned": True}, "keep: pinned"),
        ({"pinned": " Yes"}, "keep: pinned"),
        ({"pinned": "F"}, "evict: cold"),
        ({"pinned": None}, "evict: cold"),
        ({"pinned": 1, "expires_at": ago(1)}, "keep: pinned"),
        ({"tier": " EPISODIC "}, "evict: cold"),
        ({"tier": "semantic"}, "keep: kept_tier"),
        ({"tier": None}, "keep: kept_tier"),
        ({"access_count": 1, "last_accessed_at": ago(6.9)}, "keep: recent"),
        ({"access_count": 1, "last_accessed_at": ago(7.1)}, "evict: cold"),
        ({"days_old": 1, "salience": 0.25}, "keep: recent"),
        ({"days_old": -365, "salience": 0.25}, "keep: recent"),
        ({"days_old": 50, "access_count": 100}, "keep: warm"),
        ({"days_old": 50, "access_count": None, "last_accessed_at": ago(8)}, "keep: warm"),
        ({"updated_at": None, "created_at": ago(1)}, "keep: recent"),
        ({"updated_at": "", "created_at": ago(99)}, "evict: cold"),
        ({"salience": "0.25", "access_count": " 0 "}, "evict: cold"),
        ({"superseded": "t", "expires_at": ago(1)}, "keep: superseded"),
        ({"superseded": ago(3).isoformat()}, "keep: superseded"),
        ({"superseded": 0}, "evict: cold"),
        ({"days_old": 0, "tier": "semantic", "expires_at": NOW}, "evict: expired"),
        ({"days_old": 0, "expires_at": ago(-1)}, "keep: recent"),
        ({"days_old": 0, "expires_at": 0}, "keep: recent"),
        ({"due_at": ago(-1)}, "keep: not_due"),
        ({"due_at": ago(-1), "expires_at": ago(1)}, "evict: expired"),
        ({"due_at": ago(1), "days_old": 20}, "keep: warm"),
        ({"evicted_at": ago(30)}, "purge: purge"),
        ({"evicted_at": ago(30) + timedelta(microseconds=1)}, "keep: waiting"),
        ({"evicted_at": ago(40), "pinned": True}, "keep: pinned_tombstone"),
        ({"evicted_at": ago(40), "superseded": True}, "purge: purge"),
        ({"evicted_at": ago(40), "tier": "semantic"}, "skip: not_swept"),
        ({"evicted_at": ago(40), "updated_at": ago(40) + timedelta(seconds=60)}, "purge: purge"),
        ({"evicted_at": ago(40), "updated_at": ago(40) + timedelta(seconds=61)}, "skip: touched"),
        ({"evicted_at": ago(40), "last_accessed_at": ago(39)}, "skip: touched"),
        ({"evicted_at": ago(5), "days_old": 1}, "skip: touched"),
        ({"evicted_at": ago(5), "tier": "semantic"}, "skip: not_swept"),
        ({"evicted_at": ago(40), "tier": "semantic", "expires_at": ago(-1)}, "skip: not_swept"),
        (
            {"evicted_at": ago(40), "tier": "semantic", "expires_at": ago(41)},
            "purge: purge_expired",
        ),
        ({"evicted_at": ago(40), "created_at": ago(46.9)}, "skip: not_swept"),
        ({"evicted_at": ago(40), "created_at": ago(30)}, "skip: not_swept"),
        ({"evicted_at": ago(40), "created_at": ago(47)}, "purge: purge"),
        ({"evicted_at": ago(40), "created_at": ago(41), "expires_at": NOW}, "purge: purge_expired"),
        ({"evicted_at": ago(40), "due_at": ago(-1)}, "keep: waiting"),
        ({"evicted_at": ago(40), "due_at": ago(-1), "days_old": 1}, "skip: touched"),
        ({"evicted_at": ago(40), "due_at": ago(-1), "tier": "semantic"}, "skip: not_swept"),
        ({"superseded": "2030-01-01T00:00Z"}, "evict: cold"),
        ({"days_old": 0, "expires_at": NOW.date()}, "keep: recent"),
        ({"days_old": 0, "expires_at": ago(1).date()}, "evict: expired"),
        ({"evicted_at": "1970-01-01T00:00:00", "days_old": 1}, "keep: recent"),
        ({"evicted_at": "0001-01-01T00:00:00Z", "days_old": 1}, "keep: recent"),
    ],
)
def test_what_goes(fields, expected):
    assert outcome(fields) == expected


@pytest.mark.parametrize("state", [{}, {"evicted_at": ago(50)}, {"expires_at": ago(1)}])
@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("updated_at", None, "a missing time"),
        ("updated_at", 1.76e12, 'pass unit="ms"'),
        ("updated_at", "01/02/2026", "'01/02/2026'"),
        ("last_accessed_at", "yesterday", "last_accessed_at is 'yesterday'"),
        ("evicted_at", True, "evicted_at is True"),
        ("expires_at", 5, "expires_at is 5"),
        ("access_count", -1, "access_count is -1"),
        ("salience", "high", "salience is 'high'"),
        ("salience", float("inf"), "salience is inf"),
        ("pinned", "maybe", "pinned is 'maybe'"),
        ("pinned", 2, "pinned is 2"),
        ("pinned", 0.5, "pinned is 0.5"),
        ("pinned", [], "pinned is []"),
        ("superseded", "v2", "superseded is 'v2'"),
        ("tier", 3, "tier is 3"),
    ],
)
def test_an_unreadable_value_never_evicts_or_purges(state, field, value, words):
    found = decision(state | {field: value})
    assert (found.action, found.score) == ("skip", None)
    assert words in found.fault
    assert found.reason == f"unreadable: {found.fault}"


def test_only_a_wholly_unreadable_table_of_some_size_is_an_error(host_zone):
    rows = [memory(id, updated_at=1.76e9) for id in range(11)]
    in_ms = Columns(unit="ms")
    assert len(plan(rows[:10], columns=in_ms).skipped) == 10
    assert len(plan([*rows, memory(11)], columns=in_ms).skipped) == 11
    with pytest.raises(ValueError, match=r'updated_at\[0\].*pass unit="s"'):
        plan(rows, columns=in_ms)


def test_each_tier_has_its_own_parameters_and_others_wait_longest():
    assert outcome({"days_old": 8, "tier": "working"}, params=TIERS) == "evict: cold"
    assert outcome({"days_old": 8}, params=TIERS) == "keep: warm"
    assert outcome({"evicted_at": ago(60)}, params=TIERS).startswith("purge")
    for tier in ("working", "semantic", None):
        expired = {"tier": tier, "expires_at": ago(95)}
        assert outcome(expired | {"evicted_at": ago(60)}, params=TIERS) == "keep: waiting"
        assert outcome(expired | {"evicted_at": ago(91)}, params=TIERS) == "purge: purge_expired"
    assert plan([memory(1, tier="semantic")], columns=Columns(tier=None)).evict.tolist() == [1]


def test_max_live_evicts_the_lowest_of_those_that_may_go():
    rows = [
        memory("pinned", pinned=True),
        memory("semantic", tier="semantic"),
        memory("recent", 1, salience=0.25),
        memory("cold"),
        memory("tombstone", evicted_at=ago(1)),
        *[memory(name, days) for name, days in [("a", 20), ("b", 30), ("c", 20), ("d", 10)]],
    ]
    assert plan(rows, max_live=7).evict.tolist() == ["cold"]
    assert plan(rows, max_live=5).reasons == {
        "cold": "cold",
        "a": "over max_live",
        "b": "over max_live",
    }
    assert plan(rows, max_live=0).evict.tolist() == ["cold", "a", "b", "c", "d"]


def test_an_import_trips_the_brake_on_the_calendar():
    rows = [memory(id, 120) for id in range(1000)] + [memory(1000, evicted_at=ago(40))]
    braked = plan(rows, idle_days=None)
    assert braked.braked
    assert braked.counts == {
        "read": 1001,
        "evict": 0,
        "purge": 0,
        "skipped": 0,
        "held": 1001,
        "spared": 0,
    }
    assert (braked.explain(5).action, braked.reasons[5]) == ("hold", "cold")
    assert "max_evict_fraction=1" in str(pickle.loads(pickle.dumps(SweepBraked(braked))))
    assert len(plan(rows, max_evict_fraction=1, idle_days=None).evict) == 1000


@pytest.mark.parametrize(
    ("cold", "others", "fields", "braked"),
    [
        (10, 0, {}, False),
        (11, 0, {}, True),
        (11, 11, {"days_old": 1}, False),
        (11, 10, {"days_old": 1}, True),
        (11, 11, {"tier": "semantic"}, False),
        (11, 11, {"evicted_at": ago(1)}, False),
        (6, 5, {"evicted_at": ago(40)}, True),
    ],
)
def test_the_brake_counts_every_loss_against_every_row(cold, others, fields, braked):
    rows = [memory(id, **EXTRAS | (fields if id >= cold else {})) for id in range(cold + others)]
    assert plan(rows, columns=EVERYTHING, idle_days=None).braked is braked


def test_daily_sweeps_compound_nothing():
    rows = [memory(1, 30)]
    scores = [plan_sweep(rows, now=ago(days)).explain(1).score for days in range(30, -1, -1)]
    assert scores[-1] == pytest.approx(0.548812, abs=1e-6)
    assert rows == [memory(1, 30)]


@pytest.mark.parametrize("limit", [0, 2**30])
def test_explain_uses_the_values_that_the_sweep_saw(monkeypatch, limit):
    monkeypatch.setattr(ledger, "MEMORY_LIMIT", limit)
    monkeypatch.setattr(classify, "_PAGE_ROWS", 7)
    ages, counts = np.arange(40) * 1.5, np.arange(40) % 2
    table = {
        "id": np.arange(40) + 100,
        "updated_at": NOW.timestamp() - ages * 86_400,
        "access_count": counts,
    }
    none = dict.fromkeys(["last_accessed_at", "salience", "pinned", "tier", "evicted_at"])
    planned = plan(table, columns=Columns(**none), max_live=20, max_evict_fraction=1)
    expected = retention_score(ages, counts, ages)
    for column in table.values():
        column[:] = 0
    for each in (planned, pickle.loads(pickle.dumps(planned))):
        assert [each.explain(id).score for id in range(100, 140)] == expected.tolist()
        assert each.evict.tolist() == sorted(np.argsort(expected)[:20] + 100)
        with pytest.raises(KeyError, match="no row with the id 7"):
            each.explain(7)


def test_the_summary_and_the_dict():
    rows = [memory("a"), memory("b", 1), memory("c", evicted_at=ago(31)), memory("d", pinned="?")]
    assert str(plan(rows)).splitlines() == [
        "Sweep preview at 2026-06-01 12:00 UTC. Rows read: 4",
        "  evict         1  cold",
        "  purge         1  a tombstone past hard_delete_after_days",
        "  skip          1  unreadable",
        "  keep          1  updated or accessed within protect_days",
        "The first unreadable row has id 'd': pinned is '?'; "
        "it must be true/false, 1/0, t/f or yes/no",
        "No access is being recorded, so the score is only an expiry by age. Record accesses to "
        "keep what is used.",
    ]
    assert json.loads(json.dumps(plan(rows).to_dict()))["evict"] == [{"id": "a", "reason": "cold"}]
    assert set(plan([]).counts.values()) == {0}


def test_a_misnamed_column_costs_no_pinned_memory():
    row = memory(1, is_pinned=True)
    del row["pinned"], row["salience"]
    with pytest.raises(
        ValueError, match=r"salience.*pinned.*Columns\(salience='...', pinned='is_pinned'\)"
    ):
        plan([row])


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([memory(1), memory(2), memory(1)], {}, r"id\[2\] is 1, and so is id\[0\]"),
        ([memory("a"), memory("a")], {}, "unique"),
        ([memory(1), memory(None)], {}, "needs an id"),
        ([], {"protect_days": -1}, "protect_days"),
        ([], {"max_live": 2.5}, "max_live"),
        ([], {"max_evict_fraction": 50}, "max_evict_fraction"),
        ([], {"max_evict_fraction": float("nan")}, "max_evict_fraction"),
        ([], {"params": {}}, "at least one tier"),
        ([], {"params": {"episodic": 1}}, "DecayParams"),
        ([], {"params": TIERS, "columns": Columns(tier=None)}, "tier=None"),
        ([], {"columns": Columns(id=None)}, "needs an id"),
    ],
)
def test_bad_tables_and_options_are_refused(rows, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        plan(rows, **options)


@pytest.mark.one_level
@given(
    rngs,
    st.sampled_from([1, 127, 129, 300]),
    st.sampled_from([0, 0.02]),
    st.sampled_from([None, 40]),
)
def test_every_level_reaches_the_reference_s_decisions(rng, rows, junk, max_live):
    def column(*choices, nulls=0.3):
        values = rng.choice(np.concatenate(choices).astype(float), rows)
        values[rng.random(rows) < nulls] = np.nan
        return np.where(rng.random(rows) < junk, rng.choice([-3.0, 0.5, np.inf], rows), values)

    times = NOW.timestamp() - 86_400 * np.array([-5, 0, 3, 7, 20, 30, 31, 60, 90, 200])
    table = {name: column(times, [0], nulls=0.6) for name in ("evicted_at", "expires_at", "due_at")}
    table |= {name: column(times) for name in ("updated_at", "created_at", "last_accessed_at")}
    table |= {name: column([0, 1, 2, 30]) for name in ("access_count", "salience", "actors")}
    table |= {name: column([0, 0, 0, 1]) for name in ("pinned", "superseded")}
    table |= {
        "owner": rng.integers(0, 4, rows),
        "id": range(rows),
        "tier": rng.choice(["episodic", "working", "other"], rows),
    }
    params = TIERS | {"episodic": DecayParams(breadth_weight=0.5)}

    columns = dataclasses.replace(EVERYTHING, owner="owner")

    def decisions():
        planned = plan(table, columns=columns, params=params, max_live=max_live, idle_days=2)
        return (
            str(planned),
            planned.to_dict(),
            [planned.explain(id).reason for id in range(0, rows, 9)],
        )

    expected = on("reference", decisions)
    assert all(on(level, decisions) == expected for level in COMPILED)
