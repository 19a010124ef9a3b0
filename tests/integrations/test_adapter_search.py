"""How an adapter's search deepens: on short pages, and under a store's own time filter."""

from operator import itemgetter

import numpy as np
import pytest

from ebbing import Blend, Columns, Exponential, rerank
from ebbing.backend.search import AdapterSearch
from ebbing.ranking.fetched import Fetched, Rest
from tests.helpers import NOW, ago

pytestmark = pytest.mark.one_level

rng = np.random.default_rng(25)
ROWS = [
    {"id": id, "similarity": 0.9 / (1 + id / 300), "created_at": ago(age), "trust": trust}
    for id, (age, trust) in enumerate(
        zip(rng.uniform(0, 730, 5000).tolist(), rng.random(5000).tolist(), strict=True)
    )
]


def page(rows, rest=None):
    return Fetched(rows, rows, [row["similarity"] for row in rows], rest, id_of=itemgetter("id"))


def search(fetch, fetch_within=None, max_fetch=1000, **options):
    return AdapterSearch(10, max_fetch, {"now": NOW} | options, list).run(fetch, fetch_within)


def within(depth, window):
    inside = [r for r in ROWS if window.since <= r["created_at"].timestamp() * 1e6 <= window.until]
    return page(inside[:depth])


def test_a_short_page_is_the_end_only_once_it_stops_growing():
    hits = search(lambda depth: page(ROWS[: depth // 30], Rest.UNKNOWN), decay=None)
    assert ([hit.item for hit in hits], hits.exact) == (ROWS[:10], True)
    hits = search(lambda depth: page(ROWS[:3], Rest.UNKNOWN))
    assert (len(hits), hits.exact) == (3, True)
    hits = search(lambda depth: page(ROWS[: depth // 200], Rest.UNKNOWN))
    assert (len(hits), hits.exact) == (5, False)


@pytest.mark.parametrize(
    "options",
    [
        {"since": ago(7)},
        {"since": ago(7), "normalize": "max"},
        {"since": ago(300), "until": ago(295)},
        {"as_of": ago(725)},
        {"around": ago(300)},
        {"around": ago(900)},
        {"around": ago(300), "since": ago(7)},
        {"around": ago(300), "until": ago(303)},
    ],
    ids=str,
)
def test_a_filtered_search_gives_the_ranking_of_the_whole_store(options):
    hits = search(lambda depth: page(ROWS[:depth]), within, max_fetch=200, **options)
    whole = rerank(ROWS, k=10, now=NOW, **options)
    assert (hits, hits.baseline, hits.exact) == (whole, whole.baseline, True)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": Columns(weight=lambda row: float(row["id"] > 100))},
        {"columns": Columns(group=lambda row: row["id"] // 100), "max_per_group": 1},
        {
            "columns": Columns(importance="trust"),
            "decay": Blend(
                Exponential(9, floor=0), similarity_weight=1, recency_weight=1, importance_weight=9
            ),
        },
        {"normalize": "rank"},
    ],
    ids=["weight", "group", "blend", "rank"],
)
def test_around_filters_nothing_where_a_distant_row_could_win(options):
    options |= {"around": ago(900), "baseline": 0}
    hits = search(lambda depth: page(ROWS[:depth]), within, max_fetch=5000, **options)
    assert hits == rerank(ROWS, k=10, now=NOW, **options)


def test_the_filter_is_used_even_if_the_first_fetch_is_the_deepest():
    whole = rerank(ROWS, k=10, now=NOW, since=ago(7))
    assert search(lambda depth: page(ROWS[:depth]), within, max_fetch=60, since=ago(7)) == whole
    cut = search(lambda depth: page(ROWS[:60], Rest.OUT_OF_REACH), within, since=ago(7))
    assert cut == whole


def test_short_pages_do_not_change_the_baseline():
    hits = search(lambda depth: page(ROWS[: depth // 3], Rest.UNKNOWN))
    assert hits.baseline == rerank(ROWS).baseline
