"""How any backend records accesses."""

from datetime import timedelta
from typing import Any

import numpy as np
import pytest

from ebbing import days_since
from ebbing.testing.place import Place
from ebbing.testing.rows import START, Fields, ago, row, tombstone


def days_since_access(place: Place, id: int) -> Any:
    return days_since(place.get(id, "last_accessed_at"), now=START)


class AccessBehaviour:
    def test_an_access_keeps_a_memory_and_does_not_make_it_newer(self, place: Place) -> None:
        place.put([row(1), row(2), row(3, 1, tier="semantic")])
        before = [place.get(1, field) for field in ("created_at", "updated_at", "tier")]
        assert sorted(place.record_access(np.array([1, 3, 3, 99]))) == [1, 3]
        assert [place.get(id, "access_count") for id in (1, 2, 3)] == [1, None, 1]
        assert [place.get(1, field) for field in ("created_at", "updated_at", "tier")] == before
        assert place.explain(1, now=START).explanation.age_days == 100
        assert list(place.sweep(apply=True).evict) == [2]

    def test_an_access_counts_once_a_minute_and_never_moves_back(self, place: Place) -> None:
        place.put([row(1)])
        seconds = [0, 59, 60, -500, 119, 121]
        counted = [len(place.record_access([1], now=ago(2) + timedelta(0, s))) for s in seconds]
        assert counted == [1, 0, 1, 0, 0, 1]
        assert place.get(1, "access_count") == 3
        assert days_since_access(place, 1) == pytest.approx(2 - 121 / 86_400)

    def test_it_adds_to_what_is_there(self, place: Place) -> None:
        place.put(
            [
                row(1, access_count=7, last_accessed_at=ago(5)),
                row(2, last_accessed_at=ago(5)),
                row(3, access_count=0),
            ]
        )
        place.record_access([1, 2, 3], now=ago(1))
        assert [place.get(id, "access_count") for id in (1, 2, 3)] == [8, 2, 1]
        assert [days_since_access(place, id) for id in (1, 2, 3)] == [1, 1, 1]

    def test_it_counts_under_the_keys_that_the_row_uses(self, place: Place) -> None:
        place.put([row(1, Last_Accessed_At=ago(90), Access_Count=5)])
        assert list(place.record_access([1], now=ago(1))) == [1]
        assert place.get(1, "Access_Count") == 6
        assert days_since(place.get(1, "Last_Accessed_At"), now=START) == 1
        assert list(place.sweep().evict) == []

    @pytest.mark.parametrize("other", [{"access": "private"}, {"access": "3"}, {"is_pinned": True}])
    def test_a_near_miss_never_stops_an_access(self, place: Place, other: Fields) -> None:
        place.put([row(1, **other), row(2, pinned=False)])
        assert list(place.record_access([1], now=ago(1))) == [1]
        assert (place.get(1, "access_count"), days_since_access(place, 1)) == (1, 1)
        assert list(place.sweep().evict) == [2]

    def test_an_earlier_time_never_weakens_accesses_that_have_none(self, place: Place) -> None:
        place.put([row(1, 5, access_count=9)])
        assert [len(place.record_access([1], now=ago(days))) for days in (6, 4)] == [0, 1]

    def test_a_tombstone_takes_none_and_is_still_purged(self, place: Place) -> None:
        place.put([tombstone(1)])
        assert len(place.record_access([1])) == len(place.record_access([])) == 0
        assert list(place.sweep(apply=True).purge) == [1]

    def test_an_access_during_a_sweep_spares_the_memory(self, place: Place) -> None:
        place.put([row(1), row(2)])
        place.meanwhile(lambda: place.record_access([2]))
        plan = place.sweep(apply=True)
        assert (list(plan.evict), list(plan.spared)) == ([1], [2])
