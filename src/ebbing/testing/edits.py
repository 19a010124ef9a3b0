"""How an adapter changes the metadata of any store."""

from datetime import timedelta

import pytest

from ebbing import Columns, DecayParams
from ebbing.testing.place import Place
from ebbing.testing.rows import START, Fields, ago, row, tombstone


class EditBehaviour:
    def test_an_edit_just_before_an_access_is_written_survives(self, place: Place) -> None:
        place.put([row(1)])
        place.before_write(lambda: place.change(1, colour="red", pinned=True))
        place.record_access([1])
        assert (place.get(1, "colour"), place.get(1, "pinned")) == ("red", True)

    @pytest.mark.parametrize("memory", [row(2), tombstone(2)], ids=["evicting", "purging"])
    def test_a_conditional_write_closes_the_last_window(self, place: Place, memory: Fields) -> None:
        if not place.has_conditional_write:
            pytest.skip("the store has no conditional write")
        place.put([memory | {"id": 1, "salience": 0.7}, memory])
        place.before_write(lambda: place.change(2, pinned=True))
        plan = place.sweep(apply=True)
        assert ([*plan.evict, *plan.purge], list(plan.spared)) == ([1], [2])
        assert bool(place.get(2, "evicted_at")) == ("evicted_at" in memory)

    def test_any_edit_spares_a_memory_even_while_a_hook_runs(self, place: Place) -> None:
        place.put([tombstone(1), tombstone(2), tombstone(3)])
        place.meanwhile(lambda: place.change(1, colour="red"))
        plan = place.sweep(apply=True, on_purge=lambda _: place.change(2, pinned=True))
        assert (list(plan.purge), place.state()) == ([3], ([], [1, 2]))

    def test_a_near_miss_on_the_last_page_stops_everything(self, place: Place) -> None:
        place.put([row(id, 100 if id < 3 else 1) for id in range(10, 99)] + [row(1), tombstone(2)])
        place.put([row(99, is_pinned=True)])
        before = place.state()
        with pytest.raises(ValueError, match="pinned='is_pinned'"):
            place.sweep(apply=True)
        assert place.state() == before
        for pinned in ("is_pinned", lambda metadata: metadata.get("is_pinned")):
            assert list(place.sweep(columns=Columns(pinned=pinned), idle_days=None).evict) == [1]

    def test_a_restored_memory_that_is_rewritten_ages_from_its_new_created_at(
        self, place: Place
    ) -> None:
        place.put([row(id, 200, evicted_at=ago(60)) for id in (1, 2)])
        assert sorted(place.restore([1, 2], now=ago(50))) == [1, 2]
        place.change(1, created_at=ago(0))
        assert list(place.sweep(apply=True).evict) == [2]

    def test_times_are_written_as_the_row_has_them_under_its_own_keys(self, place: Place) -> None:
        stamp = int(ago(9).timestamp() * 1000)
        place.put([row(1, Hits=2, Seen=stamp)])
        place.wrap(columns=Columns(access_count="hits", last_accessed_at="seen", unit="ms"))
        place.record_access([1], now=ago(9) + timedelta(seconds=90))
        assert (place.get(1, "Hits"), place.get(1, "Seen")) == (3, stamp + 90_000)
        assert place.stored(1).keys().isdisjoint({"hits", "seen"})

    def test_fields_may_be_nested(self, place: Place) -> None:
        place.put([row(1), row(2)])
        names: Fields = {
            field: f"state.{field}" for field in ("access_count", "last_accessed_at", "evicted_at")
        }
        place.wrap(columns=Columns(**names)).record_access([1])
        assert list(place.sweep(apply=True).evict) == [2]
        assert place.explain(1).explanation.access_count == 1
        assert place.explain(2).cause == "waiting"
        assert place.restore([2]) == [2]
        assert place.explain(2).cause == "recent"

    def test_tombstones_are_listed_latest_first(self, place: Place) -> None:
        place.put([tombstone(1), row(2), row(3, evicted_at=ago(2))])
        assert place.tombstones() == [(3, ago(2), "cold", ago(-28)), (1, ago(40), "cold", ago(10))]
        longer = DecayParams(hard_delete_after_days=50)
        assert place.tombstones(params=longer, now=START, idle_days=None)[1].purge_after == ago(-10)
