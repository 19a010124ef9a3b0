import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from functools import cache
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import apsw
import numpy as np
import pytest
import sqlite_vec

import ebbing
from benchmarks import data, peers
from benchmarks.harness import OURS, Fresh, Unchecked, race
from ebbing.store import Store
from ebbing.store.schema import FILE_NAME

resources = ExitStack()
LARGE = [{"rows": 100_000}]


@pytest.fixture(scope="module", autouse=True)
def _clean_up():
    with resources:
        yield


@cache
def folder():
    return resources.enter_context(TemporaryDirectory())


@cache
def memories(rows):
    vectors, queries = data.embeddings(rows, 384, 20)
    _, age, codes = data.hits(rows)
    keys, texts = (
        [f"key-{n}" for n in range(rows)],
        [f"what memory {n} says " * 5 for n in range(rows)],
    )
    return keys, texts, vectors, data.type_names(codes), data.SECONDS - age * data.DAY, queries


def fill(path, rows, kind="typed"):
    keys, texts, vectors, types, created, _ = memories(rows)
    with Store.open(path) as store:
        types = types if kind == "typed" else None
        store.write_many(keys, texts, vectors, memory_type=types, now=created)
    return path


@cache
def filled(rows, kind="typed"):
    """A store that no race may change."""
    return fill(mkdtemp(dir=folder()), rows, kind)


def copied(rows):
    return shutil.copytree(filled(rows), Path(mkdtemp(dir=folder()), "copy"))


def warm(path, queries):
    """Open a store, and have it build its index, which a second search does."""
    store = resources.enter_context(Store.open(path))
    for query in queries[:2]:
        store.search(query, actor=None)
    return store


@cache
def warm_to_read(rows):
    return warm(filled(rows), memories(rows)[5])


def search_each(store, queries, **options):
    return [store.search(query, **{"now": data.NOW} | options) for query in queries]


def open_sqlite_vec(file):
    db = apsw.Connection(file)  # many builds of Python's own sqlite3 cannot load extensions
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    return db


@cache
def sqlite_vec_file(rows):
    file = f"{mkdtemp(dir=folder())}/vec.db"
    with closing(open_sqlite_vec(file)) as db, db:
        db.execute("CREATE VIRTUAL TABLE v USING vec0(embedding float[384])")
        values = enumerate(map(bytes, memories(rows)[2]))
        db.executemany("INSERT INTO v (rowid, embedding) VALUES (?, ?)", values)
    return file


def nearest(db, query):
    """sqlite-vec is spared the decay, and reading the texts."""
    statement = "SELECT rowid, distance FROM v WHERE embedding MATCH ? AND k = 10"
    return db.execute(statement, (bytes(query),)).fetchall()


@race(
    "`Store.search`, warm, 20 queries, {rows:,} x 384, {kind}",
    {"NumPy in memory": None, "`Index.search`": None},
    cases=[
        {"rows": rows, "kind": kind}
        for rows in (300, 3000, 100_000)
        for kind in ("untyped", "typed")
    ],
)
def test_warm_search(rows, kind):
    """Every contender has its vectors in memory. Only the store sees other processes' writes."""
    _, _, vectors, types, created, queries = memories(rows)
    store, index = warm(filled(rows, kind), queries), ebbing.Index(384)
    index.add(np.arange(rows), vectors, created, types if kind == "typed" else None)
    codes = data.hits(rows)[2]

    def with_numpy(query):
        age, similarity = (data.SECONDS - created) / data.DAY, vectors @ query
        factor = peers.table_factor(age, codes) if kind == "typed" else 0.9 + 0.1 / (1 + age / 7)
        scores = similarity * factor
        return scores[peers.best(scores)]

    return {
        OURS: lambda: [
            [hit.adjusted_similarity for hit in hits] for hits in search_each(store, queries)
        ],
        "NumPy in memory": lambda: list(map(with_numpy, queries)),
        "`Index.search`": lambda: [
            index.search(query, now=data.NOW).adjusted_similarity for query in queries
        ],
    }


@race(
    "`Store.open` and one search, 5 times, {rows:,} x 384, {kind}",
    {"sqlite-vec": 0.5},
    cases=[
        {"rows": 300, "kind": "untyped", "peers": {"sqlite-vec": None}},
        {"rows": 3000, "kind": "untyped", "peers": {"sqlite-vec": None}},
        {"rows": 100_000, "kind": "untyped"},
        {"rows": 100_000, "kind": "typed"},
    ],
    rounds=3,
)
def test_cold_search(rows, kind):
    """Each contender opens its file for each query. The operating system has both files cached."""
    path, file, queries = filled(rows, kind), sqlite_vec_file(rows), memories(rows)[5][:5]

    def ours():
        for query in queries:
            with Store.open(path) as store:
                store.search(query, now=data.NOW)

    def peer():
        for query in queries:
            with closing(open_sqlite_vec(file)) as db:
                nearest(db, query)

    return {OURS: Unchecked(ours), "sqlite-vec": Unchecked(peer)}


@race(
    "`Store.open` and {searches} searches, {rows:,} x 384",
    {"sqlite-vec": None},
    cases=[{"rows": 100_000, "searches": searches} for searches in (2, 20)],
    rounds=3,
)
def test_warming(rows, searches):
    """The second search builds the index, and later ones pay that back."""
    path, file = filled(rows, "untyped"), sqlite_vec_file(rows)
    queries = memories(rows)[5][:searches]

    def ours():
        with Store.open(path) as store:
            search_each(store, queries)

    def peer():
        with closing(open_sqlite_vec(file)) as db:
            return [nearest(db, query) for query in queries]

    return {OURS: Unchecked(ours), "sqlite-vec": Unchecked(peer)}


@race(
    "`Store.search` after one write, {rows:,} x 384",
    {"a warm search": None},
    cases=LARGE,
    rounds=50,
)
def test_search_after_a_write(rows):
    queries, numbers = memories(rows)[5], count()
    store, asked = warm(copied(rows), queries), cycle(queries)

    def search(_):
        return len(store.search(next(asked), now=data.NOW))

    return {
        OURS: Fresh(lambda: store.write(f"new-{next(numbers)}", "text", queries[1]), search),
        "a warm search": Fresh(lambda: search(None), search),
    }


def plain_table(path):
    """What someone would write for themselves, as durable as the store."""
    db = sqlite3.connect(Path(path, "plain.db"))
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE memories"
        " (key TEXT PRIMARY KEY, text TEXT, embedding BLOB, memory_type TEXT, created_at REAL)"
    )
    return db


@race("`Store.write_many`, {rows:,} x 384", {"`executemany`": 0.5}, cases=LARGE, rounds=3)
def test_bulk_write(rows):
    keys, texts, vectors, types, created, _ = memories(rows)

    def plain(path):
        with closing(plain_table(path)) as db, db:
            values = zip(keys, texts, vectors, types, created.tolist(), strict=True)
            db.executemany("INSERT INTO memories VALUES (?, ?, ?, ?, ?)", values)

    def empty():
        return mkdtemp(dir=folder())

    return {
        OURS: Fresh(empty, lambda path: fill(path, rows) is None),
        "`executemany`": Fresh(empty, lambda path: plain(path) is not None),
    }


@race("`Store.write`, one memory", {"one `INSERT`": None})
def test_write():
    queries, numbers = cycle(memories(100)[5]), count()
    store = resources.enter_context(Store.open(mkdtemp(dir=folder())))
    db = resources.enter_context(closing(plain_table(mkdtemp(dir=folder()))))

    def plain():
        with db:
            db.execute(
                "INSERT INTO memories VALUES (?, 'text', ?, 'fact', 0)",
                (next(numbers), next(queries)),
            )

    return {
        OURS: Unchecked(lambda: store.write(str(next(numbers)), "text", next(queries))),
        "one `INSERT`": Unchecked(plain),
    }


@race(
    "`Store.search` in a window of 1%, 20 queries, {rows:,} x 384",
    {"with no window": 5},
    cases=LARGE,
)
def test_search_in_a_window(rows):
    *_, created, queries = memories(rows)
    store = warm_to_read(rows)
    since, until = np.quantile(created, [0.5, 0.51])
    return {
        OURS: Unchecked(lambda: search_each(store, queries, since=since, until=until)),
        "with no window": Unchecked(lambda: search_each(store, queries)),
    }


FEATURES = {
    "`as_of`": {"as_of": data.SECONDS - 100 * data.DAY, "now": None},
    "`around`": {"around": data.SECONDS - 100 * data.DAY},
    "`max_per_group`": {
        "columns": ebbing.Columns(group=lambda memory: memory.key[-1]),
        "max_per_group": 2,
    },
    "`max_overlap`": {"max_overlap": 0.9},
    "a budget": {"k": 10, "budget": 1500, "cost": lambda memory: len(memory.text)},
    "a hit rated down": {},
}


@race(
    "`Store.search` with {feature}, 20 queries, {rows:,} x 384",
    {"a plain search": None},
    cases=[{"rows": rows, "feature": name} for rows in (3000, 100_000) for name in FEATURES],
    rounds=5,
)
def test_search_features(rows, feature):
    queries = memories(rows)[5]
    store = plain = warm_to_read(rows)
    if feature == "a hit rated down":
        store = warm(copied(rows), queries)
        for best, *_ in search_each(store, queries):
            store.feedback(best.key, "not_helpful")
    return {
        OURS: Unchecked(lambda: search_each(store, queries, **FEATURES[feature])),
        "a plain search": Unchecked(lambda: search_each(plain, queries)),
    }


@race(
    "`Store.search`, 20 queries, {rows:,} episodic memories, {state}",
    {"`actor=None`": None},
    cases=[
        {"rows": rows, "state": state}
        for rows in (100, 100_000)
        for state in ("accesses recorded already", "10 accesses to record")
    ],
)
def test_search_with_accesses(rows, state):
    keys, texts, vectors, types, created, queries = memories(rows)
    back = 3650 * data.DAY  # so that the searches, a minute apart, stay behind the clock
    store = resources.enter_context(Store.open(mkdtemp(dir=folder())))
    store.write_many(keys, texts, vectors, memory_type=types, tier="episodic", now=created - back)
    start = data.SECONDS - back
    times = count(start, 60 if state == "10 accesses to record" else 0)

    def ours():
        return [store.search(query, now=next(times)) for query in queries]

    assert all(store.get(hit.key).access_count for hits in ours() for hit in hits)
    return {
        OURS: Unchecked(ours),
        "`actor=None`": Unchecked(lambda: search_each(store, queries, now=start, actor=None)),
    }


@race(
    "`Store.search` by one of {rows:,} clients, after each has written",
    {"a store of its own": 0.5},
    cases=[{"rows": 20_000}],
    rounds=300,
)
def test_search_among_many_clients(rows):
    keys, texts, vectors, *_, queries = memories(100)
    shared = resources.enter_context(Store.open(mkdtemp(dir=folder())))
    clients = [f"client-{n}" for n in range(rows)]
    for client in clients:
        shared.write_many(keys[:4], texts[:4], vectors[:4], client=client)
        shared.search(queries[0], client=client)
    for client in clients:
        shared.write(keys[4], texts[4], vectors[4], client=client)

    alone, waiting, numbers = resources.enter_context(Store.open(copied(5))), iter(clients), count()
    return {
        OURS: Fresh(
            lambda: next(waiting), lambda client: len(shared.search(queries[0], client=client))
        ),
        "a store of its own": Fresh(
            lambda: alone.write(keys[4], str(next(numbers)), vectors[4]),
            lambda _: len(alone.search(queries[0])),
        ),
    }


@race(
    "`Store.forget`, one of {rows:,} memories",
    {"`DELETE` and `VACUUM`": None, "`DELETE` alone, which leaves text": None},
    cases=[{"rows": 1000}, *LARGE],
    rounds=3,
)
def test_forget(rows):
    path, keys = fill(mkdtemp(dir=folder()), rows), iter(memories(rows)[0])
    store = resources.enter_context(Store.open(path))
    db = sqlite3.connect(Path(path, FILE_NAME), isolation_level=None)
    resources.callback(db.close)

    def delete(then=""):
        db.execute("DELETE FROM memories WHERE address = ?", [f"default/{next(keys)}"])
        db.executescript(then)

    return {
        OURS: Unchecked(lambda: store.forget(next(keys))),
        "`DELETE` and `VACUUM`": Unchecked(
            lambda: delete("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        ),
        "`DELETE` alone, which leaves text": Unchecked(delete),
    }


@cache
def warm_to_change(rows):
    return warm(copied(rows), memories(rows)[5])


CALLS = {
    "get": lambda store, query: store.get("key-7"),
    "versions": lambda store, query: store.versions("key-7"),
    "record_access": lambda store, query: store.record_access("key-7", actor=str(time.time_ns())),
    "feedback": lambda store, query: store.feedback("key-7", "helpful"),
    "pin": lambda store, query: store.pin("key-7"),
    "evict` and `restore": lambda store, query: (store.evict("key-7"), store.restore("key-7")),
    "explain": lambda store, query: store.explain("key-7"),
    "history": lambda store, query: store.history("decision", k=10),
    "tombstones": lambda store, query: store.tombstones(),
    "briefing": lambda store, query: store.briefing(query),
    "run_forget_sweep": lambda store, query: store.run_forget_sweep(),
}


@race(
    "`Store.{method}`, {rows:,} memories",
    {"`Store.search`": None},
    cases=[{"rows": 100_000, "method": method} for method in CALLS],
)
def test_other_methods(rows, method):
    store, queries = warm_to_change(rows), cycle(memories(rows)[5])
    return {
        OURS: Unchecked(lambda: CALLS[method](store, next(queries))),
        "`Store.search`": Unchecked(lambda: store.search(next(queries))),
    }
