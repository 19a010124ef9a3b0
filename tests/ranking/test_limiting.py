"""`max_per_group`, `max_overlap` and `budget`, and `exact` under every rule."""

import asyncio
import json

import numpy as np
import pytest

from ebbing import Columns, aretrieve, briefing, rerank, retrieve
from ebbing.ranking.fetched import Fetched
from tests.helpers import NOW, ago

COLUMNS = Columns(group="group", embedding="vector", weight="weight", stability="stability")


def table(**columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [
        {"id": id, "similarity": 0.9 - id / 100, "created_at": NOW} | row
        for id, row in enumerate(rows)
    ]


def ids(hits, **options):
    return [hit.item["id"] for hit in rerank(hits, now=NOW, columns=COLUMNS, **options)]


def size(item):
    return item["size"]


def test_each_group_keeps_its_best_and_a_null_is_no_group():
    hits = table(group=["a", " A", "a", None, None, None, 7, 7, 7])
    assert ids(hits, max_per_group=2) == [0, 1, 3, 4, 5, 6, 7]
    assert ids(hits, max_per_group=1, k=3) == [0, 3, 4]


VECTORS = [[1.0, 0.0], [9.0, 3.0], [0.8, 0.6], [0.0, 0.0], [0.0, 1.0]]


@pytest.mark.parametrize(
    "make",
    [
        list,
        lambda rows: [row | {"vector": json.dumps(row["vector"])} for row in rows],
        lambda rows: (
            {key: [row[key] for row in rows] for key in rows[0]} | {"vector": np.float16(VECTORS)}
        ),
    ],
)
def test_only_a_hit_that_was_kept_pushes_out_its_near_copies(make):
    hits = make(table(vector=VECTORS))
    assert ids(hits, max_overlap=0.9) == [0, 2, 3, 4]
    assert [each.reason for each in rerank(hits, columns=COLUMNS, max_overlap=0.9).dropped] == [
        "overlap"
    ]


def test_an_overlap_of_one_and_a_missing_vector_drop_nothing():
    same = np.random.default_rng(0).normal(size=384).astype(np.float32)
    assert ids(table(vector=[same * scale for scale in range(1, 41)]), max_overlap=1) == [
        *range(40)
    ]
    assert ids(table(vector=[same, None, None, same]), max_overlap=0.99) == [0, 1, 2]


@pytest.mark.parametrize("blank", [[], "", "null", "[]", np.nan])
def test_a_blank_vector_is_a_missing_one(blank):
    assert ids(table(vector=[blank, [1, 0], blank, [1, 0]]), max_overlap=0.9) == [0, 1, 2]


def test_a_budget_skips_what_does_not_fit_and_asks_no_more_costs_than_it_needs():
    hits, asked = table(size=[50, 6, 5, 4, 1, 1]), []
    assert ids(hits, budget=10, cost=lambda item: asked.append(item) or size(item)) == [1, 3]
    assert asked == hits[:4]
    assert ids(hits, budget=10, cost=size, k=1) == [1]
    assert ids(hits, budget=0, cost=size) == []


def test_dropped_is_right_after_the_caller_reuses_the_list():
    hits = table(group=list("aab"))
    second, ranked = hits[1], rerank(hits, columns=COLUMNS, max_per_group=1)
    hits[:] = [hit.item for hit in ranked]
    assert ranked.dropped == [(second, "group_full")]


def test_a_hit_that_is_turned_away_uses_up_nothing():
    hits = table(size=[50, 4, 4, 4], group=list("aabb"), vector=[[1, 0], [1, 0], [1, 0], [0, 1]])
    assert ids(hits, budget=8, cost=size, max_per_group=1, max_overlap=0.9) == [1, 3]


def test_a_briefing_spends_its_budget_only_on_its_entries():
    kinds = ["fact", "decision", "decision", "question", "commitment"]
    hits = table(memory_type=kinds, text=list("abcde"), size=[4] * 5)
    brief = briefing(hits, now=NOW, k=1, budget=8, cost=size)
    assert str(brief) == "## Key decisions\n- b\n\n## Open questions\n- d"
    assert brief.dropped == [(hits[4], "over_budget")]


def test_a_budget_takes_the_place_of_a_briefings_usual_five():
    hits = table(memory_type=["decision"] * 9, text=list("abcdefghi"), size=[1] * 9)
    assert len(briefing(hits, now=NOW).key_decisions) == 5
    assert len(briefing(hits, now=NOW, budget=7, cost=size).key_decisions) == 7


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"size": [1]}, {"budget": 5}, "cost is None"),
        ({"size": [1]}, {"budget": -1, "cost": size}, "budget is -1"),
        ({"size": [np.nan]}, {"budget": 5, "cost": size}, "cost of a hit is nan"),
        ({"size": [-1]}, {"budget": 5, "cost": size}, "cost of a hit is -1"),
        ({"size": ["long"]}, {"budget": 5, "cost": size}, "cost of a hit is 'long'"),
        ({"group": [1]}, {"max_per_group": 0}, "1 or more"),
        ({"group": [{}]}, {"max_per_group": 1}, r"group\[0\]"),
        ({"group": [1]}, {"max_per_group": 1, "columns": Columns()}, r"Columns\(group="),
        ({"vector": [[1]]}, {"max_overlap": 90}, "between -1 and 1"),
        ({"vector": [[1]]}, {"max_overlap": 0.9, "columns": Columns()}, r"Columns\(embedding="),
        ({"other": [[1]]}, {"max_overlap": 0.9}, "no row has: embedding"),
        ({"vector": [None]}, {"max_overlap": 0.9}, "no hit has one"),
        ({"vector": [[1], [1, 2]]}, {"max_overlap": 0.9}, r"embedding\[1\].*1 dimensions"),
        ({"vector": [[np.nan]]}, {"max_overlap": 0.9}, "finite numbers"),
        ({"vector": [b"1234"]}, {"max_overlap": 0.9}, "frombuffer"),
    ],
)
def test_bad_input_is_named(columns, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rerank(table(**columns), **{"columns": COLUMNS} | options)


def test_an_adapters_unreadable_values_hide_nothing():
    hits = table(group=[{}, {}], weight=["high", 7], stability=[0, "x"])
    fetched = Fetched(hits, hits, [0.9, 0.8], embeddings=["junk", [np.inf]])
    ranked = rerank(fetched, now=NOW, columns=COLUMNS, max_per_group=1, max_overlap=0.5)
    assert [hit.adjusted_similarity for hit in ranked] == [0.9, 0.8]


def test_retrieve_needs_k_or_a_budget():
    with pytest.raises(TypeError, match="pass k, or budget"):
        retrieve(lambda _: [])


@pytest.mark.parametrize("seed", range(60))
def test_retrieve_gives_what_a_rerank_of_everything_gives(seed):
    random = np.random.default_rng(seed)
    rows = [
        {
            "similarity": similarity,
            "created_at": ago(random.integers(400).item()),
            "evicted_at": ago(random.integers(99).item()) if random.random() < 0.2 else None,
            "memory_type": "fact",
            "group": random.integers(14).item(),
            "vector": random.normal(size=4),
            "weight": random.random(),
            "stability": random.uniform(0.5, 3),
            "size": random.integers(1, 30).item(),
        }
        for similarity in np.sort(random.random(400) ** 4)[::-1]
    ]
    rules = [{"around": (ago(90), ago(80))}, {"as_of": ago(50)}, {"max_per_group": 1}]
    rules += [{"max_overlap": 0.6}, {"budget": 100, "cost": size}]
    options = {"now": NOW, "columns": COLUMNS, "baseline": 0.05, "k": 10}
    for rule in rules:
        options |= rule if random.random() < 0.5 else {}
    if "budget" in options and seed % 2:
        del options["k"]
    expected = [id(hit.item) for hit in rerank(rows, **options)]

    async def fetch(n):
        return rows[:n]

    for found in (
        retrieve(lambda n: rows[:n], **options),
        asyncio.run(aretrieve(fetch, **options)),
    ):
        assert found.exact
        assert [id(hit.item) for hit in found] == expected
    for depth in range(5, 400, 15):
        shallow = rerank(rows[:depth], **options)
        assert not shallow.exact or [id(hit.item) for hit in shallow] == expected
