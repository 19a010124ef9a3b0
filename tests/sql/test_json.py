"""Fields inside JSON, and ids with parts."""

import dataclasses
import json
import re
import sqlite3
import warnings
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_postgres import PGVector
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

import ebbing
from ebbing import Columns, days_since, sql
from ebbing.testing.rows import START, ago, row, tombstone
from tests.sql.tables import Database
from tests.sweep.test_backends import SweepBehaviour

pytestmark = pytest.mark.one_level

FIELDS = "updated_at created_at last_accessed_at access_count salience pinned tier evicted_at"


def inside(prefix, columns=Columns(), **more):
    """Move every field but the id under a path."""
    named = [*FIELDS.split(), "expires_at", "due_at", "owner", "subject"]
    paths = {f: f"{prefix}.{getattr(columns, f)}" for f in named if getattr(columns, f)}
    return dataclasses.replace(columns, **paths | more)


def dumps(document):
    return json.dumps(document, default=datetime.isoformat)


class JsonPlace:
    """A table that has an id in two parts, and all else two steps into its JSON."""

    def __init__(self, db, kind):
        self.db, self._engine = db, db.engine
        db.run(f"CREATE TABLE m (half TEXT, id INTEGER, doc {kind}, PRIMARY KEY (half, id))")

    def put(self, rows):
        for each in rows:
            self.write(each["id"], dumps({"text": "kept", "meta": each}), is_new=True)

    def write(self, id, text, is_new=False):
        statement = (
            "INSERT INTO m VALUES (:half, :id, :doc)"
            if is_new
            else "UPDATE m SET doc = :doc WHERE id = :id"
        )
        with self.db.engine.begin() as connection:
            connection.execute(sa.text(statement), {"half": "ab"[id % 2], "id": id, "doc": text})

    def documents(self):
        rows = self.db.run("SELECT id, CAST(doc AS TEXT) FROM m ORDER BY id")
        return {id: json.loads(text) for id, text in rows}

    def change(self, id, **fields):
        document = self.documents()[id]
        self.write(id, dumps(document | {"meta": document["meta"] | fields}))

    def get(self, id, field):
        return self.documents()[id]["meta"].get(field)

    def state(self):
        documents = self.documents()
        assert all(each["text"] == "kept" for each in documents.values())
        live = [id for id, each in documents.items() if not each["meta"].get("evicted_at")]
        return live, sorted(documents.keys() - live)

    def meanwhile(self, action):
        self._engine = self.db.before_the_first_write(action)

    def sweep(self, columns=Columns(), **options):
        for name in options.keys() & {"on_evict", "on_purge"}:
            options[name] = lambda done, _, hook=options[name]: hook(done)
        return sql.sweep(self._engine, "m", columns=inside("doc.meta", columns), **options)

    def restore(self, ids, columns=Columns(), **options):
        return sql.restore(self.db.engine, "m", ids, columns=inside("doc.meta", columns), **options)

    def evict(self, ids, columns=Columns(), **options):
        return sql.evict(self.db.engine, "m", ids, columns=inside("doc.meta", columns), **options)

    def explain(self, id, columns=Columns(), **options):
        return sql.explain(self.db.engine, "m", id, columns=inside("doc.meta", columns), **options)

    def tombstones(self, columns=Columns(), **options):
        return sql.tombstones(self.db.engine, "m", columns=inside("doc.meta", columns), **options)

    def record_access(self, ids, **options):
        return sql.record_access(self.db.engine, "m", ids, columns=inside("doc.meta"), **options)


class TestJson(SweepBehaviour):
    @pytest.fixture
    def place(self, db):
        return JsonPlace(db, "TEXT" if db.is_sqlite else "JSONB")


@pytest.fixture(params=["JSON", "JSONB", "TEXT"])
def place(db, request):
    return JsonPlace(db, request.param)


def test_a_tombstone_leaves_the_rest_of_the_document_as_it_was(place):
    others = {"n": 12345678901234567890123, "é'%s": [None, {"a": None}], "none": None}
    place.write(1, dumps(others | {"meta": row(1, note=None)}), is_new=True)
    before = place.documents()[1]
    assert list(place.sweep(apply=True).evict) == [1]
    after = place.documents()[1]
    assert days_since(after["meta"].pop("evicted_at"), now=ago(-1)) == pytest.approx(1, abs=0.02)
    assert after == before
    assert [each.id for each in sql.tombstones(place.db.url, "m", columns=inside("doc.meta"))] == [
        1
    ]
    assert list(place.restore(1)) == [1]
    assert place.documents()[1]["meta"].keys() == before["meta"].keys()


def test_a_tombstone_is_written_into_an_empty_document_but_over_nothing_else(place):
    texts = [None, "null", "{}", '{"meta": null}', "[1]", '{"meta": "note"}', '{"meta": [1]}']
    for id, text in enumerate(texts):
        place.write(id, text, is_new=True)
    place.db.run(f"ALTER TABLE m ADD at TEXT DEFAULT '{ago(99)}'")
    columns = inside("doc.meta", updated_at="at", tier=None)
    plan = sql.sweep(place.db.url, "m", apply=True, columns=columns)
    assert (list(plan.evict), sorted([*plan.spared, *plan.skipped])) == ([0, 1, 2, 3], [4, 5, 6])
    assert [each.id for each in sql.tombstones(place.db.url, "m", columns=columns)] == [0, 1, 2, 3]
    kept = place.db.run("SELECT CAST(doc AS TEXT) FROM m WHERE id > 3 ORDER BY id")
    assert [text for (text,) in kept] == texts[4:]


def test_text_that_is_not_json_is_skipped_and_hides_no_near_miss(db):
    place = JsonPlace(db, "TEXT")
    place.put([row(1)])
    place.write(2, '{"meta": {"pinned": tr', is_new=True)
    plan = place.sweep(apply=True)
    assert (list(plan.evict), list(plan.skipped)) == ([1], [2])
    place.put([row(3, is_pinned=True)])
    with pytest.raises(ValueError, match="pinned='doc.meta.is_pinned'"):
        place.sweep(apply=True)


def test_a_near_miss_on_the_last_page_stops_the_sweep_before_any_write(place, monkeypatch):
    monkeypatch.setattr("ebbing.sql.target.PAGE_ROWS", 2)
    place.put([*map(row, range(5)), row(5, is_pinned=True)])
    with pytest.raises(ValueError, match="is_pinned"):
        place.sweep(apply=True)
    assert place.state()[1] == []


@pytest.mark.parametrize("value", ["acme", 7, True])
def test_match_takes_a_path(place, value):
    place.put([row(1, user=value), row(2, user="other"), row(3)])
    assert list(place.sweep(apply=True, idle_days=None, match={"doc.meta.user": value}).evict) == [
        1
    ]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (inside("doc", id="doc.id"), "not inside one"),
        (inside("id"), "neither JSON nor text"),
        (inside("doc.meta", evicted_at="doc.meta"), "of its own"),
        (inside("doc", id=("half", "key")), "no row has: id"),
    ],
)
def test_places_that_cannot_work_are_refused(db, columns, words):
    JsonPlace(db, "TEXT")
    with pytest.raises(ValueError, match=words):
        sql.sweep(db.url, "m", columns=columns)


@pytest.mark.parametrize("due_at", [None, "due_at"])
def test_ids_with_parts(db, monkeypatch, due_at):
    monkeypatch.setattr("ebbing.sql.target.PAGE_ROWS", 300)
    kinds = [row, tombstone, lambda id: row(id, 1, due_at=ago(-9))]
    rows = [kinds[n % 3](n % 2) | {"prefix": f"p{n // 2}", "team": n % 2} for n in range(3300)]
    db.create(rows, id="id INTEGER", more=", prefix TEXT, team INT, PRIMARY KEY (prefix, id)")
    db.run("CREATE INDEX teams ON memories (team)")
    db.run("CREATE TABLE notes (p TEXT, i INT, FOREIGN KEY (p, i) REFERENCES memories)")
    db.run("INSERT INTO notes VALUES ('p0', 1)")
    columns = Columns(id=("prefix", "id"), owner="team", due_at=due_at)
    options = {"columns": columns, "idle_days": None, "max_evict_fraction": 1}
    plan = sql.sweep(db.url, "memories", apply=True, **options)
    assert set(plan.evict) == {(f"p{n // 2}", n % 2) for n in range(0, 3300, 3)}
    assert (len(plan.purge), list(plan.spared), len(db.ids())) == (1099, [("p0", 1)], 2201)
    assert plan.explain(("p0", 0)).cause == "cold"
    assert sql.explain(db.url, "memories", ("p0", "0"), **options).eviction.cause == "cold"
    assert list(sql.restore(db.url, "memories", ("p0", 0), columns=columns)) == [("p0", 0)]
    assert len(sql.restore(db.url, "memories", plan.evict, columns=columns)) == 1099
    assert len(sql.record_access(db.url, "memories", plan.evict, columns=columns)) == 1100
    with pytest.raises(ValueError, match="a value for each of: prefix, id"):
        sql.restore(db.url, "memories", ["p0"], columns=columns)


def recipe(name):
    """Return a `Columns` from the manual, as a reader would copy it."""
    page = (Path(__file__).parents[2] / "docs" / "sql.md").read_text(encoding="utf-8")
    return eval(re.search(rf"(?ms)^{name} = (.*?^\))", page)[1], {"ebbing": ebbing})


PROTECTED = {"pinned": {"pinned": True}, "semantic": {"tier": "semantic"}, "rated": {"salience": 9}}


def test_the_manual_s_recipe_on_langgraph_s_own_table(db):
    with ExitStack() as stack:
        if db.is_sqlite:
            connection = sqlite3.connect(db.engine.url.database, isolation_level=None)
            store = SqliteStore(stack.enter_context(closing(connection)))
        else:
            url = db.url.replace("+psycopg", "")
            store = stack.enter_context(PostgresStore.from_conn_string(url))
        store.setup()
        values = {key: {"tier": "episodic"} for key in ("cold", "used", *PROTECTED)}
        values = {key: each | PROTECTED.get(key, {}) for key, each in values.items()}
        values["untiered"] = {"text": "Lives in Porto"}
        for key, value in values.items():
            store.put(("users", "ada"), key, value)
        then = f"{ago(99):%Y-%m-%d %H:%M:%S}"
        db.run(f"UPDATE store SET created_at = '{then}', updated_at = '{then}'")
        table, columns, cold = (db.url, "store"), recipe("in_two_parts"), ("users.ada", "cold")

        assert len(sql.record_access(*table, ("users.ada", "used"), columns=columns)) == 1
        assert list(sql.sweep(*table, apply=True, columns=columns).evict) == [cold]
        found = store.search(("users",), filter={"tier": "episodic"})
        assert [item.key for item in found if item.value.get("evicted_at")] == ["cold"]
        assert store.get(("users", "ada"), "used").value["access_count"] == 1
        assert list(sql.restore(*table, cold, columns=columns)) == [cold]
        assert store.get(("users", "ada"), "cold").value == values["cold"]
        assert list(sql.sweep(*table, columns=columns).evict) == []


def test_langchain_postgres_s_own_table(pgvector_url):
    database = Database(pgvector_url)
    store = PGVector(DeterministicFakeEmbedding(size=4), connection=database.engine)
    old = {"created_at": ago(99).isoformat(), "tier": "episodic"}
    metadata = [old, old, *[old | each for each in PROTECTED.values()]]
    store.add_texts(list("abcde"), metadata, ids=list("abcde"))
    table, columns = (pgvector_url, "langchain_pg_embedding"), recipe("in_metadata")
    with warnings.catch_warnings(action="error"):
        assert len(sql.record_access(*table, ["b"], now=START, columns=columns)) == 1
        assert list(sql.sweep(*table, apply=True, columns=columns).evict) == ["a"]
    live = store.similarity_search("a", filter={"evicted_at": {"$exists": False}})
    counts = {each.id: each.metadata.get("access_count") for each in live}
    assert counts == {"b": 1} | dict.fromkeys("cde")
    assert list(sql.restore(*table, "a", columns=columns)) == ["a"]
    assert store.similarity_search_with_score("a", k=1)[0][1] == pytest.approx(0, abs=1e-6)
    assert list(sql.sweep(*table, columns=columns).evict) == []
    database.engine.dispose()


@pytest.mark.parametrize("odd", ["a\0", "\ud800", float("inf")])
def test_a_document_that_only_python_can_parse_is_written_too(db, odd):
    db.create([row(1, doc=json.dumps({"x": odd})[:-1] + ', "é": 1}')], more=", doc TEXT")
    plan = sql.sweep(db.url, "memories", apply=True, columns=Columns(evicted_at="doc.gone"))
    document = json.loads(db.run("SELECT doc FROM memories")[0][0])
    assert (list(plan.evict), list(document), document["x"]) == ([1], ["x", "é", "gone"], odd)


def test_no_write_rounds_the_other_numbers(place):
    numbers = "[0.12345678901234567890123, 1.10, 12345678901234567890123]"
    place.write(1, dumps({"n": "?", "meta": row(1)}).replace('"?"', numbers), is_new=True)
    assert list(place.sweep(apply=True).evict) == list(place.restore(1)) == [1]
    assert list(place.record_access(1)) == [1]
    [(text,)] = place.db.run("SELECT CAST(doc AS TEXT) FROM m")
    assert numbers.replace(" ", "") in text.replace(" ", "")


def test_an_edit_to_another_key_just_before_the_write_is_kept(place):
    place.put([row(1)])
    place.meanwhile(lambda: place.change(1, colour="red"))
    assert (list(place.sweep(apply=True).evict), place.get(1, "colour")) == ([1], "red")


def test_a_near_miss_stops_explain_as_it_does_the_sweep_but_no_listing_or_restore(place):
    place.put([row(1, is_pinned=True), tombstone(2, is_pinned=True)])
    with pytest.raises(ValueError, match="is_pinned"):
        place.explain(1)
    assert [each.id for each in place.tombstones()] == [2]
    assert list(place.restore(2)) == [2]


def test_restoring_clears_every_spelling(place):
    place.put([tombstone(1, Evicted_At=ago(50))])
    assert list(place.restore(1)) == [1]
    assert place.documents()[1]["meta"].keys() == row(1).keys()


def test_an_owner_that_no_row_has_is_refused(db):
    db.create([], more=", doc JSON")
    columns = Columns(owner="doc.tenant")
    assert sql.sweep(db.url, "memories", columns=columns).counts["read"] == 0
    db.insert([row(1, doc='{"user": "ana"}')])
    with pytest.raises(ValueError, match="no row has: owner"):
        sql.sweep(db.url, "memories", apply=True, columns=columns)
    db.insert([row(2, doc='{"tenant": "ben"}')])
    assert list(sql.sweep(db.url, "memories", apply=True, columns=columns).evict) == [1, 2]
