"""A large client's first search builds no index, and gives what the index would."""

import sqlite3

import numpy as np
import pytest

from ebbing import Blend, Exponential, Index
from ebbing.store import Store, schema
from ebbing.testing.rows import START, ago

ROWS, DIM = 9000, 24
NAMES = list(map(str, range(ROWS)))
TYPES = ["fact", "decision", "commitment", "question", "campaign_outcome", None]
QUICK = [
    {},
    {"k": 0},
    {"k": 300, "decay": None},
    {"baseline": 0.25},
    {"memory_types": ["decision", None]},
    {"since": ago(30), "until": ago(3)},
    {"min_similarity": 0.99, "k": 99},
    {"budget": 12, "cost": lambda memory: 4},
    {"as_of": ago(20), "now": None},
    {"decay": Blend(Exponential(30, floor=0), similarity_weight=1, recency_weight=0.01)},
]
NEEDS_ALL = [{"k": ROWS}, {"memory_types": ["unheard of"]}]


def vectors_of(rng, rows, shared):
    return rng.normal(size=(rows, DIM)) + shared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One client has most of the file's rows. The other has crowded cosines, and so a baseline."""
    folder, rng = tmp_path_factory.mktemp("scanned"), np.random.default_rng(0)
    with Store.open(folder) as store:
        for client, rows, shared in [("plain", ROWS, 0), ("crowded", ROWS - 200, 2)]:
            vectors = vectors_of(rng, rows, shared)
            vectors[1::3] = vectors[::3][: len(vectors[1::3])]  # with equal ages, these tie
            vectors[5::500] = 0
            store.write_many(
                NAMES[:rows],
                NAMES[:rows],
                vectors,
                memory_type=[TYPES[row // 3 % 6] for row in range(rows)],
                client=client,
                now=[ago(row // 3 % 60) for row in range(rows)],
                expires_at=[None if row % 7 else ago(-1 if row % 2 else 0) for row in range(rows)],
            )
            store.evict(NAMES[:rows:41], client=client, now=ago(0))
            for key in NAMES[2:900:40]:
                store.pin(key, client=client)
    return folder


@pytest.fixture
def indexes(monkeypatch):
    """The sizes of the whole indexes that are built."""
    sizes, reserve = [], Index.reserve
    monkeypatch.setattr(Index, "reserve", lambda self, n: (sizes.append(n), reserve(self, n)))
    return sizes


def answer(store, query, **options):
    hits = store.search(query, **{"now": START, "actor": None} | options)
    return list(hits), hits.baseline


@pytest.mark.parametrize(("client", "shared"), [("plain", 0), ("crowded", 2)])
def test_a_first_search_gives_the_answer_of_the_index(folder, indexes, client, shared):
    queries = vectors_of(np.random.default_rng(1), len(QUICK + NEEDS_ALL), shared)
    with Store.open(folder) as warm:
        assert bool(answer(warm, queries[0], client=client)[1]) == bool(shared)
        assert not indexes
        answer(warm, queries[0], client=client)
        assert len(indexes) == 1
        for query, options in zip(queries, QUICK + NEEDS_ALL, strict=True):
            indexes.clear()
            with Store.open(folder) as cold:
                found = answer(cold, query, client=client, **options)
            assert found == answer(warm, query, client=client, **options)
            assert bool(indexes) == (options in NEEDS_ALL), options
        with Store.open(folder) as cold:
            first, second = (s.briefing(queries[0], client=client, now=START) for s in (cold, warm))
        assert first.key_decisions
        assert (str(first), first.baseline) == (str(second), second.baseline)


@pytest.mark.parametrize("cosines", [[0.8], [0.7, 0.709], [0.7, 0.70900001], [0.7, 0.70899999]])
def test_a_baseline_that_hangs_on_the_last_bits_is_left_to_the_index(store, indexes, cosines):
    """The vectors are all the same, or their mean cosine lies where the baseline takes a step."""
    vectors = [[cosine, np.sqrt(1 - cosine**2)] for cosine in cosines] * (3000 // len(cosines))
    store.write_many(NAMES[:3000], NAMES[:3000], vectors, now=ago(9))
    assert answer(store, [1, 0], k=0) == (found := ([], answer(store, [1, 0])[1]))
    assert bool(found[1]) == (len(cosines) > 1)
    store.forget_client("default")
    store.write_many(NAMES[:3000], NAMES[:3000], vectors, now=ago(9))
    answer(store, [1, 0], k=0)
    assert len(indexes) == 2


@pytest.mark.one_level
def test_a_first_search_with_nothing_to_compare(store, tmp_path):
    store.write_many(NAMES[:3000], NAMES[:3000], vectors_of(np.random.default_rng(2), 3000, 0))
    assert [hit.key for hit in store.search([0] * DIM, k=2)] == ["0", "1"]
    store.evict(NAMES[:3000])
    with Store.open(tmp_path) as cold:
        assert cold.search([1] * DIM) == []


@pytest.mark.one_level
@pytest.mark.parametrize(
    ("query", "message"), [([1, 0], "dimensions"), ([np.nan] * DIM, "query holds nan")]
)
def test_a_first_search_refuses_a_bad_query(folder, query, message):
    with Store.open(folder) as cold, pytest.raises(ValueError, match=message):
        cold.search(query, client="plain")


@pytest.mark.one_level
def test_an_sqlite_that_cuts_joined_bytes_short_gives_the_same_answer(folder, monkeypatch):
    class UpToAZeroByte(list):
        def step(self, value, _):
            self.append(value)

        def finalize(self):
            return b"".join(self).partition(b"\0")[0]

    def connect(file, connect=schema.connect) -> sqlite3.Connection:
        (connection := connect(file)).create_aggregate("group_concat", 2, UpToAZeroByte)
        return connection

    with Store.open(folder) as cold:
        expected = answer(cold, [1] * DIM, client="plain")
    monkeypatch.setattr(schema, "connect", connect)
    with Store.open(folder) as cold:
        assert answer(cold, [1] * DIM, client="plain") == expected
