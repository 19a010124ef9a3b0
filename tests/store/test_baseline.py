"""The store's searches and briefings, with a model that crowds its cosines."""

import pickle

import numpy as np
import pytest

from ebbing.testing.rows import START, ago

DIM = 256


def fill(store, rows, *, shared=0.77, types="fact"):
    """Write a year-old answer among fresh, unrelated memories, and return the query.

    Unrelated vectors have a cosine of about `shared`.
    """
    own = np.random.default_rng(rows).normal(size=(rows + 1, DIM))
    own[0] += own[-1]
    own[:, 0] = 0
    vectors = own / np.linalg.norm(own, axis=1, keepdims=True) * np.sqrt(1 - shared)
    vectors[:, 0] = np.sqrt(shared)
    names = ["answer", *map(str, range(1, rows))]
    dates = [ago(365)] + [ago(1)] * (rows - 1)
    store.write_many(names, names, vectors[:-1], memory_type=types, now=dates)
    return vectors[-1]


@pytest.mark.parametrize("rows", [12, 300])
def test_an_old_answer_is_not_buried(store, rows):
    query = fill(store, rows)
    assert store.search(query, k=rows, now=START, baseline=0)[-1].key == "answer"
    hits = store.search(query, now=START)
    assert 0.7 < hits.baseline < 0.8
    assert hits[0].key == "answer"
    assert hits[0].adjusted_similarity == pytest.approx((hits[0].similarity + hits.baseline) / 2)
    assert hits == store.search(query, now=START, baseline=hits.baseline)
    assert isinstance(hits, list)
    assert pickle.loads(pickle.dumps(hits)).baseline == hits.baseline


def test_the_baseline_is_0_for_ordinary_vectors_no_decay_or_no_memories(store):
    query = fill(store, 300, shared=0.1)
    assert store.search(query).baseline == store.briefing(query).baseline == 0
    query = fill(store, 300)
    assert store.search(query, decay=None).baseline == 0
    assert store.search(query, client="nobody").baseline == 0


@pytest.mark.parametrize("baseline", ["auto", 0.74])
def test_the_sections_of_a_briefing_share_the_baseline_of_the_query(store, baseline):
    """Each section has too few memories for an estimate of its own."""
    query = fill(store, 60, types=["decision", "question"] * 3 + [None] * 54)
    hits = store.search(query, k=60, now=START, baseline=baseline)
    found = store.briefing(query, k=1, now=START, baseline=baseline)
    assert found.baseline == hits.baseline > 0.7
    assert found.key_decisions[0].text == "answer"
    for kind, (entry,) in [("decision", found.key_decisions), ("question", found.open_questions)]:
        best = next(hit for hit in hits if hit.memory_type == kind)
        assert entry.text == best.text
        assert entry.adjusted_similarity == pytest.approx(best.adjusted_similarity)
    assert store.briefing(query, k=1, now=START, baseline=0).key_decisions[0].text != "answer"


@pytest.mark.parametrize("baseline", ["auto", 0.74])
def test_a_briefing_with_no_topic_has_no_baseline(store, baseline):
    fill(store, 30, types="decision")
    found = store.briefing(k=30, now=START, baseline=baseline)
    assert (found.baseline, found.key_decisions[-1].adjusted_similarity) == (0, 0.7)


def test_a_bad_baseline_is_refused_even_by_an_empty_store(store):
    for call, topic in [(store.search, [1, 0]), (store.briefing, [1, 0]), (store.briefing, None)]:
        with pytest.raises(ValueError, match='"auto" or a number'):
            call(topic, baseline="mean")
