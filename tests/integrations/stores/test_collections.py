"""What is particular to Chroma and to Qdrant."""

import uuid

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from ebbing import Columns
from ebbing.integrations import chroma, qdrant
from ebbing.testing.rows import ago, row
from tests.integrations.stores.places import COSINES, DIM, QUERY, VECTORS, ChromaPlace

pytestmark = pytest.mark.one_level

BEST_SCORES = pytest.approx(-np.sort(-COSINES[:40])[:3], abs=1e-5)
ODD = models.Filter(must=[models.FieldCondition(key="odd", match=models.MatchValue(value=1))])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metadata": {"hnsw:space": "cosine"}},
        {"configuration": {"hnsw": {"space": "cosine"}}},
        {"configuration": {"hnsw": {"space": "ip"}}},
    ],
    ids=str,
)
def test_chroma_s_metric_is_read(chroma_client, settings):
    name = uuid.uuid4().hex
    ChromaPlace(chroma_client.create_collection(name, **settings)).put(list(map(row, range(40))))
    hits = chroma.DecayCollection(chroma_client.get_collection(name)).search(QUERY.tolist(), k=3)
    assert ([hit.similarity for hit in hits], hits.exact) == (BEST_SCORES, True)
    assert hits[0].item.keys() == {"id", "document", "metadata"}
    assert hits[0].item["document"] == f"memory {hits[0].item['id']}"


def test_chroma_takes_a_matrix_of_one_row_as_the_query(on_chroma):
    on_chroma.put(list(map(row, range(40))))
    memories = chroma.DecayCollection(on_chroma.collection, record=False)
    assert [hit.similarity for hit in memories.search(QUERY[None], k=3)] == BEST_SCORES
    with pytest.raises(ValueError, match="one vector"):
        memories.search(VECTORS[:2])


def test_chroma_rows_with_no_metadata_are_kept_and_found(on_chroma):
    on_chroma.put([row(1)])
    on_chroma.collection.add(["2"], VECTORS[2:3])
    assert list(on_chroma.wrap().sweep(apply=True).skipped) == [2]
    assert on_chroma.search(2) == [(2, pytest.approx(COSINES[2], abs=1e-5))]
    assert [id for id, _ in on_chroma.wrap(missing_age_days=30).search(2)] == [2]


def test_a_field_inside_json_text_is_read_but_never_written(on_chroma):
    on_chroma.put([row(1, extra='{"pinned": true}'), row(2, extra="{}")])
    on_chroma.wrap(columns=Columns(pinned="extra.pinned", evicted_at="extra.evicted_at"))
    assert list(on_chroma.sweep().evict) == [2]
    with pytest.raises(ValueError, match="extra is '{}', not a dict"):
        on_chroma.sweep(apply=True)


@pytest.mark.parametrize(
    ("place", "keyword", "odd"),
    [("chroma", "where", {"odd": 1}), ("qdrant", "query_filter", ODD)],
    indirect=["place"],
)
def test_the_store_s_filters_are_passed_on(place, keyword, odd):
    place.put([row(id, odd=id % 2) for id in range(8)])
    assert list(place.sweep(within=odd, idle_days=None).evict) == [1, 3, 5, 7]
    assert list(place.sweep(within=odd).evict) == []  # a few rows of many are no first trial
    assert [place.explain(1, **scope).action for scope in ({}, {"within": odd})] == [
        "evict",
        "keep",
    ]
    with pytest.raises(KeyError, match="no row"):
        place.explain(2, within=odd)
    assert sorted(id for id, _ in place.search(9, **{keyword: odd})) == [1, 3, 5, 7]
    with pytest.raises(TypeError, match="metric is read from the store"):
        place.search(1, distance="l2")


@pytest.mark.parametrize("place", ["chroma", "qdrant"], indirect=True)
def test_a_search_says_when_max_fetch_was_not_enough(place):
    place.put([row(id, memory_type="fact") for id in range(99)])
    exact = [place.wrap(max_fetch=n, baseline=0).adapter.search(QUERY).exact for n in (20, 100)]
    assert exact == [False, True]


def test_qdrant_s_metric_is_read_for_each_named_vector():
    metrics = ["Cosine", "Dot", "Euclid", "Manhattan"]
    client = QdrantClient(":memory:")
    client.create_collection("c", {m: models.VectorParams(size=DIM, distance=m) for m in metrics})
    payloads = [{"created_at": ago(1).isoformat()}] * 40
    client.upload_collection("c", dict.fromkeys(metrics, VECTORS[:40]), payloads)
    collection = qdrant.DecayCollection(client, "c")
    for metric in metrics[:3]:
        hits = collection.search(QUERY, k=3, using=metric)
        assert ([hit.similarity for hit in hits], hits.exact) == (BEST_SCORES, True)
        assert isinstance(hits[0].item, models.ScoredPoint)
    with pytest.raises(ValueError, match="Manhattan distance"):
        collection.search(QUERY, using="Manhattan")
    with pytest.raises(ValueError, match="pass using="):
        collection.search(QUERY)


def test_a_payload_nested_as_langchain_nests_it(on_qdrant):
    id, seconds = uuid.uuid4(), ago(100).timestamp()
    metadata = {"created_at": seconds, "tier": "episodic", "my tags": ["a"], "salience": 0.1}
    point = models.PointStruct(id=str(id), vector=QUERY.tolist(), payload={"my meta": metadata})
    on_qdrant.client.upsert("memories", [point])
    with pytest.raises(ValueError, match="tier='my meta.tier'"):
        on_qdrant.wrap().sweep()
    fields = ("created_at", "updated_at", "tier", "salience", "evicted_at")
    adapter = on_qdrant.wrap(columns=Columns(**{f: f"my meta.{f}" for f in fields})).adapter
    assert list(adapter.sweep(apply=True).evict) == [str(id)]
    assert isinstance(on_qdrant.get(str(id), "my meta")["evicted_at"], float)
    assert list(adapter.restore(id, now=ago(1))) == [str(id)]
    changed = {"salience": 1, "updated_at": ago(1).timestamp()}
    ((key, stored),) = on_qdrant.stored(str(id)).items()
    assert stored.pop("evicted_at", None) is None  # older clients keep the null
    assert (key, stored) == ("my meta", metadata | changed)


@pytest.mark.parametrize(
    ("place", "keyword", "advice"),
    [
        ("chroma", "n_results", "pass k"),
        ("chroma", "include", "each hit has its document"),
        ("chroma", "max_fetch", "it is given to the adapter"),
        ("qdrant", "limit", "pass k"),
        ("qdrant", "with_payload", "each hit has its whole payload"),
    ],
    indirect=["place"],
)
def test_a_keyword_that_the_search_sets_itself_is_refused_with_advice(place, keyword, advice):
    with pytest.raises(TypeError, match=f"a search takes no {keyword}: {advice}"):
        place.search(1, **{keyword: 3})
