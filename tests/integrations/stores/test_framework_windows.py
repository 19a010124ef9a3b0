"""`since`, `until` and `around` in the filters of LangGraph's and mem0's stores."""

from datetime import timedelta, timezone

import numpy as np
import pytest
from langgraph.store.base import PutOp

from ebbing import Columns
from ebbing.testing.rows import ago, row
from tests.integrations.stores.places import COSINES, NAMESPACE

pytestmark = pytest.mark.one_level

BEST = np.argsort(-COSINES).tolist()
WEEK = {"since": ago(10), "until": ago(3)}
FAR_EAST = timezone(timedelta(hours=14))


@pytest.fixture(params=["memory", "sqlite", "postgres", "mem0_qdrant", "mem0_pgvector"])
def place(request):
    return request.getfixturevalue(f"on_{request.param}")


def ids(found):
    return sorted(id for id, _ in found)


def put_times(place, times, key):
    """Put memories that the store itself dates five days ago, and that state these times."""
    if hasattr(place, "memory"):
        place.put([row(id, tier=None, created_at=ago(5), **{key: times[id]}) for id in times])
    else:
        values = {id: {"text": f"memory {id}", key: time} for id, time in times.items()}
        place.store.batch([PutOp(*place.id(id), value) for id, value in values.items()])
        place.backdate(dict.fromkeys(times, (ago(5), ago(5))))


def test_a_window_finds_memories_that_lie_beyond_max_fetch(place):
    days = [*[400, 1] * 75, 5, 5, 5]
    place.put(
        [row(id, tier=None, created_at=ago(age)) for id, age in zip(BEST, days, strict=False)]
    )
    place.wrap(max_fetch=40)
    assert ids(place.search(3, **WEEK)) == sorted(BEST[150:153])
    place.put([row(id, tier=None, created_at=ago(200)) for id in BEST[153:155]])
    assert ids(place.search(2, around=(ago(201), ago(199)), baseline=0)) == sorted(BEST[153:155])


@pytest.mark.parametrize("tz", ["UTC", "Pacific/Kiritimati"])
def test_the_store_s_filter_hides_no_memory_however_its_time_is_written(place, tz):
    old, edge = ago(400), ago(3.01)
    local = edge.astimezone(FAR_EAST if tz != "UTC" else edge.tzinfo)
    outside = [old.isoformat(), old.timestamp(), int(old.timestamp()), f"{old:%Y-%m-%d}"]
    outside += [f"{old:%Y-%m-%d %H:%M:%S}", f"{old:%Y-%m-%dT%H:%M:%S}.123Z"]
    inside = [edge.isoformat(), edge.astimezone(FAR_EAST).isoformat(), edge.timestamp()]
    inside += [
        f"{local:%Y-%m-%d %H:%M:%S}",
        f"{edge:%Y%m%dT%H%M%SZ}",
        f" {edge:%Y-%m-%d %H:%M} UTC",
    ]
    # These cannot be read, so the store's own time stands in.
    inside += ["last spring", "2020-02-30", "2020-01-01T25:00:00", "2020-01-01T00:00:00 or so"]
    inside += [0, old.timestamp() * 1000, True, "0001-01-01T00:00:00Z", "", "'; --%s?"]
    times = dict(zip(BEST, outside * 30 + inside, strict=False))
    put_times(place, times, "said_at")
    columns = Columns(created_at="said_at", tz=tz)
    unfiltered = ids(place.wrap(columns=columns).search(200, **WEEK))
    assert unfiltered == sorted(BEST[180 : len(times)])
    assert ids(place.wrap(columns=columns, max_fetch=25).search(16, **WEEK)) == unfiltered


def test_a_time_in_an_item_s_value_wins_over_the_item_s_own(graph):
    put_times(graph, {1: ago(400).isoformat(), 2: ago(4).isoformat(), 3: None}, "created_at")
    graph.backdate({2: (ago(400), ago(400))})
    assert sorted(int(item.key) for item in graph.adapter.search(NAMESPACE, **WEEK)) == [2, 3]
