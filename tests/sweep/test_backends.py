"""What a sweep does on any backend. Subclass `SweepBehaviour` with a `place` fixture to run it."""

import logging
from datetime import timedelta

import numpy as np
import pytest

import ebbing
from ebbing import Columns, DecayParams, SweepBraked
from ebbing.sql import target
from ebbing.sweep import apply, ledger
from tests.sql.tables import START, ago, row, tombstone
from tests.sweep.places import DictPlace, SqlPlace

EXPIRING = Columns(expires_at="expires_at")
DUE = Columns(due_at="due_at", expires_at="expires_at")
MIXED = [
    row(1),
    row(2, 1),
    row(3, 10_000, pinned=True),
    row(4, tier="semantic"),
    tombstone(5),
    row(6, evicted_at=ago(3)),
    tombstone(7, pinned=True),
    row(8, salience=0.1, access_count=1, last_accessed_at=ago(50)),
    row(9, salience=-1),
]


@pytest.mark.one_level
class SweepBehaviour:
    def test_a_preview_changes_nothing_and_chooses_what_the_real_run_does(self, place, caplog):
        place.put(MIXED)
        preview = place.sweep()
        assert place.state() == ([1, 2, 3, 4, 8, 9], [5, 6, 7])
        with caplog.at_level(logging.INFO, "ebbing"):
            applied = place.sweep(apply=True)
        for plan in (preview, applied):
            assert (sorted(plan.evict), list(plan.purge), list(plan.skipped)) == ([1, 8], [5], [9])
        assert (preview.applied, applied.applied) == (False, True)
        assert place.state() == ([2, 3, 4, 9], [1, 6, 7, 8])
        assert "applied in" in caplog.text
        assert place.sweep(apply=True).counts["evict"] == 0

    def test_a_braked_plan_is_not_applied(self, place):
        place.put([row(id, 120) for id in range(100)] + [tombstone(100)])
        with pytest.raises(SweepBraked, match="max_evict_fraction=1") as caught:
            place.sweep(apply=True)
        assert len(caught.value.plan.held) == 101
        assert place.state() == (list(range(100)), [100])

    @pytest.mark.parametrize("options", [{}, {"columns": DUE}, {"columns": DUE, "max_live": 70}])
    def test_batches_reach_the_plan_of_one_pass_in_memory(self, place, monkeypatch, options):
        monkeypatch.setattr(target, "PAGE_ROWS", 7)
        monkeypatch.setattr(apply, "BATCH_ROWS", 5)
        monkeypatch.setattr(ledger, "MEMORY_LIMIT", 2000)
        rng = np.random.default_rng(0)

        def some_time(*days):
            return None if rng.random() < 0.5 else ago(int(rng.choice(days)))

        rows = [
            row(
                id,
                int(rng.integers(0, 60)),
                access_count=0,
                last_accessed_at=None,
                salience=None,
                pinned=bool(rng.random() < 0.1),
                evicted_at=some_time(1, 31) if id % 3 == 0 else None,
                expires_at=some_time(-5, -5, 5),
                due_at=some_time(-5, 1, 2),
            )
            for id in range(200)
        ]
        place.put(rows)
        options = options | {"now": START, "max_evict_fraction": 1}
        expected = ebbing.plan_sweep(rows, **options)
        plan = place.sweep(apply=True, **options)
        assert plan.reasons == expected.reasons
        assert len(plan.evict) == len(expected.evict) > 20
        assert len(plan.purge) == len(expected.purge) > 0
        assert place.state()[0] == [
            r["id"] for r in rows if not r["evicted_at"] and r["id"] not in expected.evict
        ]

    def test_the_clock_cannot_be_used_to_hurry_a_purge(self, place):
        place.put([row(1, 200)])
        assert place.sweep(now=ago(-2)).evict.tolist() == [1]
        with pytest.raises(ValueError, match="previewed but not applied"):
            place.sweep(now=ago(-2), apply=True)
        at_once = DecayParams(hard_delete_after_days=0)
        assert len(place.sweep(now=ago(100), apply=True, params=at_once).purge) == 0
        assert place.state() == ([], [1])
        assert len(place.sweep(now=ago(-29)).purge) == 0
        assert len(place.sweep(now=ago(-31)).purge) == 1

    @pytest.mark.parametrize(
        "change",
        [
            {"access_count": 1},
            {"last_accessed_at": START},
            {"updated_at": ago(99)},
            {"pinned": True},
            {"salience": 1.25},
            {"tier": "semantic"},
        ],
        ids=min,
    )
    def test_a_row_changed_between_choosing_and_writing_is_spared(self, place, change):
        place.put([row(1), row(2), tombstone(3), tombstone(4), tombstone(5)])
        purged = []

        def interfere():
            place.change(2, **change)
            place.change(4, **change)
            place.restore([5])

        place.meanwhile(interfere)
        plan = place.sweep(apply=True, on_purge=purged.extend)
        assert (list(plan.evict), list(plan.purge), sorted(plan.spared)) == ([1], [3], [2, 4, 5])
        assert (purged, plan.reasons[4]) == ([3], "changed during the sweep")
        assert place.state() == ([2, 5], [1, 4])

    def test_an_idle_owner_is_held_while_the_others_go_on(self, place):
        rows = [row(1), tombstone(2), *[row(id, 20) for id in range(3, 8)]]
        place.put([each | {"tenant": "away"} for each in rows])
        place.put([each | {"id": each["id"] + 10, "tenant": "here"} for each in [*rows, row(8, 1)]])
        plan = place.sweep(apply=True, columns=Columns(owner="tenant"))
        assert (list(plan.evict), list(plan.purge), sorted(plan.held)) == ([11], [12], [1, 2])
        assert [(hold.guard, hold.rows) for hold in plan.holds] == [("idle", 2)]
        assert (plan.braked, place.state()[1]) == (False, [2, 11])
        plan = place.sweep(apply=True, columns=Columns(owner="tenant"), idle_days=21)
        assert (list(plan.evict), list(plan.purge)) == ([1], [2])

    def test_a_tombstone_that_no_sweep_made_is_never_purged(self, place):
        place.put([tombstone(1, tier="semantic"), tombstone(2)])
        plan = place.sweep(apply=True, max_evict_fraction=1)
        assert (list(plan.skipped), place.state()) == ([1], ([], [1]))

    def test_rows_stay_if_a_hook_raises(self, place):
        place.put([row(1), tombstone(2), tombstone(3)])
        seen = []

        def fail(_):
            raise OSError("the vector store is down")

        with pytest.raises(OSError, match="is down"):
            place.sweep(apply=True, on_evict=fail)
        assert place.state() == ([1], [2, 3])
        with pytest.raises(OSError, match="is down"):
            place.sweep(apply=True, on_purge=fail, on_evict=seen.extend)
        assert place.state() == ([], [1, 2, 3])
        assert [(each.id, each.cause, round(each.score, 3)) for each in seen] == [
            (1, "cold", 0.135)
        ]

    def test_restoring_makes_a_memory_stay(self, place):
        place.put(
            [
                tombstone(1, salience=0.25, expires_at=ago(50)),
                tombstone(2, salience=1.5, expires_at=ago(-9)),
                row(3),
            ]
        )
        assert sorted(place.restore(np.array([1, 2, 3, 99]), columns=EXPIRING)) == [1, 2]
        assert [
            (place.get(id, "salience"), not place.get(id, "expires_at")) for id in (1, 2, 3)
        ] == [
            (1, True),
            (1.5, False),
            (None, True),
        ]
        assert place.sweep(now=START + timedelta(8), columns=EXPIRING).evict.tolist() == [3]

    def test_restoring_clears_the_key_that_the_row_uses(self, place):
        place.put([row(1, Evicted_At=ago(40))])
        assert list(place.sweep().purge) == list(place.restore([1])) == [1]
        assert (place.get(1, "Evicted_At"), place.explain(1).cause) == (None, "recent")

    def test_a_row_whose_pin_is_under_a_near_miss_is_skipped_with_the_reason(self, place):
        place.put([row(1, is_pinned=True), row(2, pinned=True), row(3), row(4, is_pinned=False)])
        plan = place.sweep(apply=True)
        assert (sorted(plan.evict), list(plan.skipped)) == ([3, 4], [1])
        assert "is_pinned" in plan.reasons[1]
        assert place.explain(1).reason == plan.reasons[1]

    def test_a_pin_under_a_near_miss_that_is_set_during_the_sweep_spares_the_row(self, place):
        place.put([row(1), row(2, pinned=False)])
        place.meanwhile(lambda: place.change(1, is_pinned=True))
        plan = place.sweep(apply=True)
        assert (list(plan.evict), list(plan.spared)) == ([2], [1])

    @pytest.mark.parametrize("columns", [Columns(), DUE], ids=["every row", "due rows"])
    def test_age_runs_from_the_later_of_the_two_times(self, place, columns):
        place.put([row(1, 50, created_at=ago(10)), row(2, 10, created_at=ago(50)), row(3, 50)])
        assert list(place.sweep(columns=columns).evict) == [3]
        assert [place.explain(id, now=START).explanation.age_days for id in (1, 2)] == [10, 10]

    def test_explain_tells_how_a_tombstone_stood_when_it_went(self, place):
        place.put([tombstone(1), row(2, 10), row(4, 41, evicted_at=ago(40))])
        gone = place.explain(1, now=START)
        assert (gone.action, gone.cause, gone.explanation.age_days) == ("purge", "purge", 60)
        assert gone.eviction == (ago(40), "cold")
        assert f"evicted {ago(40):%Y-%m-%d %H:%M} UTC as cold" in gone.reason
        assert place.explain(4, now=START).eviction == (ago(40), None)
        warm = place.explain(2, now=START)
        assert (warm.cause, warm.eviction) == ("warm", None)
        assert warm.explanation.days_until_cold == pytest.approx(24.657, abs=1e-3)
        with pytest.raises(KeyError, match="no row"):
            place.explain(3)


class TestDict(SweepBehaviour):
    @pytest.fixture
    def place(self):
        return DictPlace()


class TestSql(SweepBehaviour):
    @pytest.fixture
    def place(self, db):
        return SqlPlace(db)
