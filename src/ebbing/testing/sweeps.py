"""What a sweep does on any backend."""

import logging
from datetime import timedelta
from typing import Any

import numpy as np
import pytest

from ebbing import Columns, DecayParams, SweepBraked
from ebbing.testing.place import Place
from ebbing.testing.rows import START, Fields, ago, of, row, tombstone, trail

EXPIRING = Columns(expires_at="expires_at")
DUE = Columns(due_at="due_at", expires_at="expires_at")
OWNED = Columns(owner="tenant")
OWNED_DUE = Columns(owner="tenant", due_at="due_at")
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


class SweepBehaviour:
    def test_a_preview_changes_nothing_and_chooses_what_the_real_run_does(
        self, place: Place, caplog: pytest.LogCaptureFixture
    ) -> None:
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

    def test_a_braked_plan_is_not_applied(self, place: Place) -> None:
        place.put([row(id, 120) for id in range(100)] + [tombstone(100)])
        with pytest.raises(SweepBraked, match="max_evict_fraction=1") as caught:
            place.sweep(apply=True, idle_days=None)
        assert len(caught.value.plan.held) == 101
        assert place.state() == (list(range(100)), [100])

    def test_the_clock_cannot_be_used_to_hurry_a_purge(self, place: Place) -> None:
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
    def test_a_row_changed_between_choosing_and_writing_is_spared(
        self, place: Place, change: Fields
    ) -> None:
        place.put([row(1), row(2), tombstone(3), tombstone(4), tombstone(5)])
        purged: list[int] = []

        def interfere() -> None:
            place.change(2, **change)
            place.change(4, **change)
            place.restore([5])

        place.meanwhile(interfere)
        plan = place.sweep(apply=True, on_purge=purged.extend)
        assert (list(plan.evict), list(plan.purge), sorted(plan.spared)) == ([1], [3], [2, 4, 5])
        assert (purged, plan.reasons[4]) == ([3], "changed during the sweep")
        assert place.state() == ([2, 5], [1, 4])

    @pytest.mark.parametrize("columns", [OWNED, OWNED_DUE, Columns()], ids=["", "due", "guessed"])
    def test_each_owner_s_memories_age_on_its_own_clock(
        self, place: Place, columns: Columns
    ) -> None:
        away = [row(1), tombstone(2), *trail(100, [100, 45])]
        here = [row(11), tombstone(12), *trail(200)]
        place.put(of("away", away) + of("here", here))
        kept = place.explain(1, now=START, columns=columns)
        assert (kept.cause, kept.explanation.age_days, kept.calendar_age_days) == ("warm", 14, 100)
        plan = place.sweep(apply=True, columns=columns)
        assert (list(plan.evict), list(plan.purge), list(plan.held)) == ([11], [12], [])
        assert (plan.idle_owners, place.state()[1]) == (1, [2, 11])
        assert ("owner is taken from" in str(plan)) == (columns.owner is None)
        plan = place.sweep(apply=True, columns=columns, idle_days=None)
        assert (list(plan.evict), list(plan.purge)) == ([1], [2])

    @pytest.mark.parametrize("columns", [OWNED, OWNED_DUE], ids=["every row", "due rows"])
    def test_an_owner_drains_once_a_day_and_explain_agrees(
        self, place: Place, columns: Columns
    ) -> None:
        imported = [row(id, 80 - id) for id in range(1, 28)]
        others = of("b", trail(200)) + of("c", trail(300))
        place.put(of("a", [*imported, tombstone(28), *trail(100)]) + others)
        preview = place.sweep(now=START, columns=columns)
        for id, action in [(1, "evict"), (3, "hold"), (28, "hold"), (100, "keep")]:
            decision = place.explain(id, now=START, columns=columns)
            assert decision.action == action
            assert action == "keep" or decision.cause == preview.explain(id).cause
        first, second = (place.sweep(apply=True, columns=columns) for _ in range(2))
        assert (sorted(first.evict), list(second.evict), second.braked) == ([1, 2], [], False)
        assert [hold[1:] for hold in second.holds] == [("cold", 25, 40, "backlog")]
        assert place.state()[1] == [1, 2, 28]
        assert sorted(place.sweep(now=ago(-1.5), columns=columns).evict) == [3, 4]

    def test_expiries_go_on_under_the_sweep_s_brake(self, place: Place) -> None:
        place.put([*[row(id) for id in range(1, 31)], row(31, expires_at=ago(1)), *trail(100)])
        with pytest.raises(SweepBraked, match="only expiries went ahead") as caught:
            place.sweep(apply=True, columns=EXPIRING)
        assert (len(caught.value.plan.held), place.state()[1]) == (30, [31])

    def test_max_age_days_takes_any_tier_by_the_calendar_but_no_pin(self, place: Place) -> None:
        old = {"created_at": ago(91), "last_accessed_at": ago(1)}
        young = [row(id, 89, created_at=ago(89)) for id in range(3, 14)]
        place.put([row(1, 5, tier="semantic", **old), row(2, 5, pinned=True, **old), *young])
        assert place.explain(1, max_age_days=90).cause == "too_old"
        assert list(place.sweep(apply=True, max_age_days=90).evict) == [1]
        assert [each.cause for each in place.tombstones(max_age_days=90)] == ["too_old"]
        assert list(place.restore([1])) == [1]

    def test_a_subject_s_newest_row_stays_while_an_older_one_lives(self, place: Place) -> None:
        columns = Columns(subject="about")
        lisbon = row(1, 300, created_at=ago(300), about="home", last_accessed_at=ago(1))
        place.put([lisbon, row(2, created_at=ago(100), about="home"), row(3, about="work")])
        assert list(place.sweep(apply=True, columns=columns).evict) == [3]
        assert place.explain(2, columns=columns).cause == "newest"

    def test_evicting_by_hand_takes_any_row_and_can_be_undone(self, place: Place) -> None:
        place.put([row(1, 20), row(2, tier="semantic"), row(3, pinned=True), tombstone(4), row(5)])
        assert sorted(place.evict(np.array([1, 2, 3, 4, 99]))) == [1, 2, 3]
        assert place.state() == ([5], [1, 2, 3, 4])
        assert sorted(place.sweep(now=ago(-31)).purge) == [1, 4]
        assert sorted(place.restore([1, 2, 3])) == [1, 2, 3]
        assert place.state() == ([1, 2, 3, 5], [4])

    def test_each_tombstone_has_its_cause_and_earliest_purge(self, place: Place) -> None:
        gone = [
            row(1, evicted_at=ago(1)),
            row(2, evicted_at=ago(2), expires_at=ago(3)),
            row(3, evicted_at=ago(3), tier="semantic"),
            row(4, 20, evicted_at=ago(10)),
        ]
        place.put([*gone, *trail(100, range(12, 100, 7))])
        assert [each[:] for each in place.tombstones(now=START, columns=EXPIRING)] == [
            (1, ago(1), "cold", ago(-30)),  # the owner's clock stopped five days ago
            (2, ago(2), "expired", ago(-28)),
            (3, ago(3), "other", None),
            (4, ago(10), "other", ago(-25)),
        ]

    def test_a_tombstone_that_no_sweep_made_is_never_purged(self, place: Place) -> None:
        place.put([tombstone(1, tier="semantic"), tombstone(2)])
        plan = place.sweep(apply=True, max_evict_fraction=1)
        assert (list(plan.skipped), place.state()) == ([1], ([], [1]))

    def test_rows_stay_if_a_hook_raises(self, place: Place) -> None:
        place.put([row(1), tombstone(2), tombstone(3)])
        seen: list[Any] = []

        def fail(_: object) -> None:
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

    def test_restoring_makes_a_memory_stay(self, place: Place) -> None:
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

    def test_restoring_clears_the_key_that_the_row_uses(self, place: Place) -> None:
        place.put([row(1, Evicted_At=ago(40))])
        assert list(place.sweep().purge) == list(place.restore([1])) == [1]
        assert (place.get(1, "Evicted_At"), place.explain(1).cause) == (None, "recent")

    def test_a_row_whose_pin_is_under_a_near_miss_is_skipped_with_the_reason(
        self, place: Place
    ) -> None:
        place.put([row(1, is_pinned=True), row(2, pinned=True), row(3), row(4, is_pinned=False)])
        plan = place.sweep(apply=True)
        assert (sorted(plan.evict), list(plan.skipped)) == ([3, 4], [1])
        assert "is_pinned" in plan.reasons[1]
        assert place.explain(1).reason == plan.reasons[1]

    def test_a_pin_under_a_near_miss_that_is_set_during_the_sweep_spares_the_row(
        self, place: Place
    ) -> None:
        place.put([row(1), row(2, pinned=False)])
        place.meanwhile(lambda: place.change(1, is_pinned=True))
        plan = place.sweep(apply=True)
        assert (list(plan.evict), list(plan.spared)) == ([2], [1])

    @pytest.mark.parametrize("columns", [Columns(), DUE], ids=["every row", "due rows"])
    def test_age_runs_from_the_later_of_the_two_times(self, place: Place, columns: Columns) -> None:
        place.put([row(1, 50, created_at=ago(10)), row(2, 10, created_at=ago(50)), row(3, 50)])
        assert list(place.sweep(columns=columns).evict) == [3]
        assert [place.explain(id, now=START).explanation.age_days for id in (1, 2)] == [10, 10]

    def test_explain_tells_how_a_tombstone_stood_when_it_went(self, place: Place) -> None:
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
