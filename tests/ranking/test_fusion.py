"""`fuse` merges lists by id, and `rerank`, `retrieve` and `briefing` take what it gives."""

import pickle
import uuid
from types import SimpleNamespace

import numpy as np
import pytest

from ebbing import Columns, briefing, fuse, rerank, retrieve
from tests.helpers import NOW, ago


def hits(**scores):
    return [{"id": id, "similarity": score, "created_at": NOW} for id, score in scores.items()]


def scores(fused, **options):
    ranked = rerank(fused, now=NOW, **options)
    return {hit.item["id"]: pytest.approx(hit.adjusted_similarity) for hit in ranked}


def test_each_list_is_scaled_and_the_lists_are_averaged():
    vectors, words = hits(a=0.9, b=0.8, c=0.5), hits(b=12.0, d=7.0, a=2.0)
    assert scores(fuse([vectors, words])) == {"b": 0.875, "a": 0.5, "d": 0.25, "c": 0}
    weighted = fuse([vectors, words], weights=[3, 1])
    assert scores(weighted) == {"b": 0.8125, "a": 0.75, "d": 0.125, "c": 0}
    assert [item["id"] for item in weighted] == ["b", "a", "d", "c"]


def test_one_hit_equal_scores_and_no_hits():
    assert scores(fuse([hits(a=0.1), hits(b=3, c=3), []])) == dict.fromkeys("abc", 1 / 3)
    assert rerank(fuse([[], []])) == rerank(fuse([])) == []


def test_each_list_has_its_own_distance():
    fused = fuse([hits(a=0.0, b=1.0, c=2.0), hits(c=-9.0, a=-1.0)], distance=["l2", " Negative"])
    assert scores(fused) == {"a": 0.5, "c": 0.5, "b": 0.375}


@pytest.mark.parametrize("seed", range(20))
def test_fusion_matches_the_formula(seed):
    random = np.random.default_rng(seed)
    weights, expected, lists = random.random(3), {}, []
    for weight in weights:
        ids, raw = random.integers(0, 40, 25).tolist(), np.sort(random.normal(size=25))[::-1]
        pairs = list(zip(ids, raw, strict=True))
        lists.append([{"id": id, "similarity": score, "created_at": NOW} for id, score in pairs])
        for id, score in dict(reversed(pairs)).items():  # a repeated id counts at its best
            share = (score - raw[-1]) / (raw[0] - raw[-1]) * weight / weights.sum()
            expected[id] = expected.get(id, 0) + share
    assert scores(fuse(lists, weights=weights)) == expected


def test_hits_come_back_as_the_callers_own_objects_and_keep_their_columns():
    def point(id, score):
        payload = {"made": ago(365), "memory_type": "decision", "text": id}
        return SimpleNamespace(key=id, score=score, payload=payload)

    columns = Columns(id="key", similarity="score", created_at="payload.made")
    first, second = [point("a", 0.9), point("b", 0.1)], [point("a", 5), point("c", 1)]
    fused = fuse([first, second], columns=columns)
    for ranked in (
        rerank(fused, now=NOW),
        rerank(fused, now=NOW, columns=columns),
        retrieve(lambda _: fused, k=3, now=NOW),
        briefing(fused, now=NOW, text="payload.text").key_decisions,
    ):
        assert ranked[0].item is first[0]
        assert ranked[0].adjusted_similarity == pytest.approx(0.7)
    assert pickle.loads(pickle.dumps(rerank(fused, now=NOW)))[0].item == first[0]


def test_a_field_that_only_a_later_list_has_still_counts():
    bare = [{"id": id, "similarity": 1.0} for id in "ab"]
    full = [
        {"id": "a", "similarity": 1.0, "created_at": ago(900), "pinned": True},
        {"id": "b", "similarity": 1.0, "created_at": NOW, "evicted_at": NOW},
    ]
    assert scores(fuse([bare, full])) == {"a": 1}


@pytest.mark.parametrize("id", [17, np.int64(17), uuid.UUID(int=17)])
def test_an_id_matches_its_own_text(id):
    lists = [[{"id": each, "similarity": 1, "created_at": NOW}] for each in (id, str(id))]
    assert len(fuse(lists)) == 1


def test_fused_hits_are_exact_only_when_every_list_ran_out():
    many, depths = hits(**{f"m{n}": 1 - n / 500 for n in range(500)}), []

    def fetch(n):
        depths.append(n)
        return fuse([many[:n], many[5 : n + 5]])

    assert not retrieve(fetch, k=10, now=NOW).exact
    assert depths == [60]
    assert retrieve(lambda _: fuse([many[:5], many[3:9]]), k=3, now=NOW).exact


def test_each_list_says_for_itself_whether_it_ran_out():
    many = hits(**{f"m{n}": 1 - n / 500 for n in range(500)})
    chunks = [hit | {"id": row // 3} for row, hit in enumerate(many)]
    assert not retrieve(lambda n: fuse([chunks[:n], many[:2]]), k=10, now=NOW).exact
    capped_by_hnsw = many[:40]
    assert not retrieve(lambda _: fuse([capped_by_hnsw, many[40:43]]), k=10, now=NOW).exact
    assert retrieve(lambda _: fuse([many[:50], many[50:100]]), k=10, now=NOW).exact


def test_a_deeper_fusion_has_its_own_baseline():
    crowded = hits(**{f"m{n}": 1 - n / 5000 for n in range(500)})
    options = {"now": NOW, "budget": 100, "cost": lambda _: 1}
    found = retrieve(lambda n: fuse([crowded[:n]]), **options)
    assert found.baseline == rerank(fuse([crowded]), **options).baseline > 0


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([hits(a=1), hits(b=1)], {"distance": "cosine"}, "one for each hit list"),
        ([hits(a=1), hits(b=1)], {"weights": [1]}, "one for each hit list"),
        ([hits(a=1)], {"weights": [0]}, "all 0"),
        ([hits(a=1)], {"weights": [-1]}, r"weights\[0\]"),
        ([hits(a=1), hits(b=np.nan)], {}, r"lists\[1\], similarity\[0\]"),
        ([[*hits(a=1), {"id": None, "similarity": 0}]], {}, r"id\[1\] is None"),
        ([[{"similarity": 1}]], {}, "no row has: id"),
        ([hits(**{f"m{n}": n for n in range(12)})], {}, "they are distances"),
        ([fuse([hits(a=1)])], {}, "fused already"),
        (hits(a=1, b=0), {}, "list of hit lists"),
        ([hits(a=1), None], {}, "list of hit lists"),
        ({"words": hits(a=1)}, {}, "list of hit lists"),
    ],
)
def test_bad_input_is_named(lists, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fuse(lists, **options)


def test_a_distance_is_not_applied_twice():
    with pytest.raises(ValueError, match="to fuse alone"):
        rerank(fuse([hits(a=0.1)], distance=["cosine"]), distance="cosine")
