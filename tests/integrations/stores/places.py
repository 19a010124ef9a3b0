"""Each store behind its public adapter, as a place for the shared tests.

The tests' ids are small integers, which are turned into each store's own. Beyond the calls in
tests/sweep/places.py:

wrap(**options)   makes the adapter anew
search(k)         gives the (id, score) of each hit for QUERY
stored(id)        gives all that the store holds for a memory, with its text and its own times
overwrite(id, d)  sets the keys of `d`, which may hold None, exactly as they are given
before_write(f)   runs `f` between the adapter's last reading and its next write
"""

import asyncio
import dataclasses
import json
import sqlite3
import uuid
from datetime import UTC, datetime

import numpy as np
from chromadb import Collection
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import FakeListChatModel
from langgraph.store.base import BaseStore, PutOp
from mem0 import Memory
from qdrant_client import models

from ebbing.integrations import chroma, langgraph, mem0, qdrant
from tests.sql.tables import ago

DIM = 8
VECTORS = np.random.default_rng(0).normal(1.5, 1, (401, DIM)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
VECTORS, QUERY = VECTORS[:-1], VECTORS[-1]
COSINES = VECTORS.astype(float) @ QUERY
NAMESPACE = ("memories", "ada")


class Lookup(Embeddings):
    """Gives "memory 7" the seventh vector, and any other text QUERY."""

    def __init__(self):
        self.texts = []

    def embed_query(self, text):
        self.texts.append(text)
        number = text.removeprefix("memory ")
        return (VECTORS[int(number)] if number.isdecimal() else QUERY).tolist()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


class SqliteWithCosine(sqlite3.Connection):
    """Not every Python can load sqlite-vec, of which LangGraph calls only this function."""

    def enable_load_extension(self, _):
        self.execute("PRAGMA synchronous = OFF")

    def load_extension(self, _):
        def distance(*blobs):
            return 1 - float(np.dot(*[np.frombuffer(blob, np.float32) for blob in blobs]))

        self.create_function("vec_distance_cosine", 2, distance)


def as_stored(fields):
    """Return a row as JSON would hold it, without its id."""
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if name != "id" and value is not None
    }


def as_payload(row):
    return as_stored({"created_at": ago(1000)} | row)


class NumberedPlan:
    def __init__(self, plan, place):
        self._plan, self._place, number = plan, place, place.number
        for name in ("evict", "purge", "skipped", "held", "spared"):
            setattr(self, name, np.array(sorted(map(number, getattr(plan, name))), int))
        self.reasons = {number(id): reason for id, reason in plan.reasons.items()}

    def __getattr__(self, name):
        return getattr(self._plan, name)

    def explain(self, number):
        return self._plan.explain(self._place.id(number))

    def __str__(self):
        return str(self._plan)


class Place:
    has_conditional_write = False
    id = staticmethod(str)
    number = staticmethod(int)

    def __init__(self):
        self.embeddings = Lookup()
        self._after_reading, self._before_write = [], []

    def wrap(self, **options):
        self.adapter = self._adapter(**options)
        metadata = self.adapter._metadata_store
        pages = metadata.pages

        def pages_and_then_the_action(within):
            yield from pages(within)
            while self._after_reading:
                self._after_reading.pop()()

        def after_the_action(write):
            def call(edits):
                while self._before_write:
                    self._before_write.pop()()
                return write(edits)

            return call

        metadata.pages = pages_and_then_the_action
        metadata.write, metadata.delete = map(after_the_action, (metadata.write, metadata.delete))
        return self

    def meanwhile(self, action):
        self._after_reading.append(action)

    def before_write(self, action):
        self._before_write.append(action)

    def change(self, id, **fields):
        self.overwrite(id, as_stored(fields))

    def stored(self, id):
        return self.everything()[id]

    def get(self, id, field):
        return self.stored(id).get(field)

    def state(self):
        everything = self.everything()
        live = sorted(id for id, fields in everything.items() if not fields.get("evicted_at"))
        return live, sorted(everything.keys() - live)

    def sweep(self, **options):
        if on_purge := options.get("on_purge"):
            options["on_purge"] = lambda ids: on_purge(list(map(self.number, ids)))
        if on_evict := options.get("on_evict"):
            options["on_evict"] = lambda decisions: on_evict(list(map(self._numbered, decisions)))
        return NumberedPlan(self.adapter.sweep(**options), self)

    def restore(self, ids, **options):
        return [self.number(id) for id in self.adapter.restore(self._ids(ids), **options)]

    def evict(self, ids, **options):
        return [self.number(id) for id in self.adapter.evict(self._ids(ids), **options)]

    def tombstones(self, **options):
        found = self.adapter.tombstones(**options)
        return [each._replace(id=self.number(each.id)) for each in found]

    def record_access(self, ids, **options):
        return [self.number(id) for id in self.adapter.record_access(self._ids(ids), **options)]

    def explain(self, id, **options):
        return self._numbered(self.adapter.explain(self.id(id), **options))

    def _ids(self, numbers):
        return [self.id(int(number)) for number in numbers]

    def _numbered(self, decision):
        return dataclasses.replace(decision, id=self.number(decision.id))


def delete_during_queries(monkeypatch, id):
    """Have Chroma answer as it does when a row is deleted between finding it and reading it."""
    query = Collection.query

    def racing_query(collection, *arguments, **keywords):
        found = query(collection, *arguments, **keywords)
        if id in found["ids"][0]:
            at = found["ids"][0].index(id)
            found["metadatas"][0][at] = found["documents"][0][at] = None
            collection.delete([id])
        return found

    monkeypatch.setattr(Collection, "query", racing_query)


class ChromaPlace(Place):
    def __init__(self, collection):
        super().__init__()
        self.collection = collection

    def _adapter(self, **options):
        return chroma.DecayCollection(self.collection, **options)

    def put(self, rows):
        ids = [row["id"] for row in rows]
        texts = [f"memory {id}" for id in ids]
        self.collection.add(self._ids(ids), VECTORS[ids], list(map(as_payload, rows)), texts)

    def overwrite(self, id, fields):
        self.collection.update([self.id(id)], metadatas=[fields])

    def everything(self):
        found = self.collection.get()
        rows = zip(found["ids"], found["metadatas"], found["documents"], strict=True)
        return {self.number(id): metadata | {"text": text} for id, metadata, text in rows}

    def search(self, k, **keywords):
        hits = self.adapter.search(QUERY, k=k, **keywords)
        return [(int(hit.item["id"]), hit.adjusted_similarity) for hit in hits]


class QdrantPlace(Place):
    has_conditional_write = True
    id = staticmethod(int)

    def __init__(self, client, name="memories"):
        super().__init__()
        self.client, self.name = client, name

    def _adapter(self, **options):
        return qdrant.DecayCollection(self.client, self.name, **options)

    def put(self, rows):
        ids = [row["id"] for row in rows]
        payloads = [as_payload(row) | {"text": f"memory {row['id']}"} for row in rows]
        batch = models.Batch(ids=ids, vectors=VECTORS[ids].tolist(), payloads=payloads)
        self.client.upsert(self.name, batch)

    def overwrite(self, id, fields):
        self.client.set_payload(self.name, fields, [id])

    def everything(self):
        points, _ = self.client.scroll(self.name, limit=len(VECTORS))
        return {point.id: point.payload for point in points}

    def search(self, k, **keywords):
        hits = self.adapter.search(QUERY, k=k, **keywords)
        return [(hit.item.id, hit.adjusted_similarity) for hit in hits]


class Mem0Place(Place):
    def __init__(self, provider, **config):
        super().__init__()
        self.has_conditional_write = provider != "chroma"
        self.model = FakeListChatModel(responses=["{}"])
        self.memory = Memory.from_config(
            {
                "vector_store": {"provider": provider, "config": config},
                "embedder": {"provider": "langchain", "config": {"model": self.embeddings}},
                "llm": {"provider": "langchain", "config": {"model": self.model}},
                "history_db_path": ":memory:",
            }
        )

    def _adapter(self, **options):
        return mem0.DecayMemory(self.memory, **options)

    def id(self, number):
        return str(uuid.UUID(int=number))

    def number(self, id):
        return uuid.UUID(id).int

    def put(self, rows):
        ids = [row["id"] for row in rows]
        payloads = [{"user_id": "ada", "data": f"memory {r['id']}"} | as_payload(r) for r in rows]
        self.memory.vector_store.insert(VECTORS[ids].tolist(), payloads, self._ids(ids))

    def overwrite(self, id, fields):
        self.memory.vector_store.update(self.id(id), payload=self.stored(id) | fields)

    def everything(self):
        points = self.memory.vector_store.list(top_k=len(VECTORS))[0]
        return {self.number(point.id): point.payload for point in points}

    def search(self, k, **keywords):
        found = self.adapter.search("query", filters={"user_id": "ada"}, top_k=k, **keywords)
        return [(self.number(each["id"]), each["score"]) for each in found["results"]]


class LangGraphPlace(Place):
    """Rows' `created_at` and `updated_at` become the items' own times."""

    has_conditional_write = True

    def __init__(self, make_store):
        super().__init__()
        fields = ["text", "content"]  # which the SQLite store reads under another name
        index = {"dims": DIM, "embed": self.embeddings, "fields": fields, "text_fields": fields}
        self.store = make_store(index)

    def _adapter(self, **options):
        return langgraph.DecayStore(self.store, **options)

    def id(self, number):
        return NAMESPACE, f"{number:03}"

    def number(self, id):
        return int(id[1])

    def put(self, rows):
        values = [as_stored(row | {"created_at": None, "updated_at": None}) for row in rows]
        self.store.batch(
            [
                PutOp(*self.id(row["id"]), {"text": f"memory {row['id']}"} | value)
                for row, value in zip(rows, values, strict=True)
            ]
        )
        self.backdate({r["id"]: (r.get("created_at", ago(1000)), r["updated_at"]) for r in rows})

    def change(self, id, updated_at=None, **fields):
        item = self.store.get(*self.id(id))
        self.store.put(*self.id(id), item.value | as_stored(fields), index=False)
        self.backdate({id: (item.created_at, updated_at or item.updated_at)})

    def overwrite(self, id, fields):
        self.store.put(*self.id(id), self.store.get(*self.id(id)).value | fields)

    def everything(self):
        return {
            int(item.key): {"created_at": item.created_at, "updated_at": item.updated_at}
            | item.value
            for item in self._items()
        }

    def search(self, k, **keywords):
        items = self.adapter.search(NAMESPACE, query="query", limit=k, **keywords)
        return [(int(item.key), item.score) for item in items]

    def backdate(self, times):
        for id, (created_at, updated_at) in times.items():
            item = self.store.get(*self.id(id))
            item.created_at, item.updated_at = created_at, updated_at

    def _items(self):
        return self.store.search(NAMESPACE, limit=len(VECTORS), refresh_ttl=False)


class TablePlace(LangGraphPlace):
    """`connection` is one of its own to the store's database."""

    def __init__(self, make_store, connection, mark):
        super().__init__(make_store)
        self.connection, self._mark = connection, mark

    def backdate(self, times):
        def written(moment):
            utc = moment.astimezone(UTC) if moment.tzinfo else moment
            return f"{utc:%Y-%m-%d %H:%M:%S}" + ("" if self._mark == "?" else "+00")

        self.connection.cursor().executemany(
            "UPDATE store SET created_at = ?, updated_at = ? WHERE key = ?".replace(
                "?", self._mark
            ),
            [(*map(written, pair), self.id(id)[1]) for id, pair in times.items()],
        )


class AsyncTablePlace(TablePlace):
    """The store's loop runs in another thread, and searches are awaited there."""

    def search(self, k, **keywords):
        search = self.adapter.asearch(NAMESPACE, query="query", limit=k, **keywords)
        items = asyncio.run_coroutine_threadsafe(search, self.store.loop).result(30)
        return [(int(item.key), item.score) for item in items]


class Opaque(BaseStore):
    """A store of which nothing but the interface can be known."""

    def __init__(self, inner):
        self.batch, self.abatch = inner.batch, inner.abatch

    batch = abatch = None


class NotedPlace(LangGraphPlace):
    has_conditional_write = False

    def _adapter(self, **options):
        return langgraph.DecayStore(Opaque(self.store), **options)

    def change(self, id, updated_at=None, **fields):
        """Put back what the adapter shows, as an application that uses it would."""
        shown = {k: v for k, v in self.stored(id).items() if k not in {"created_at", "updated_at"}}
        super().change(id, updated_at, **shown | fields)

    def everything(self):
        everything = super().everything()
        for note in self.store.search(("ebbing_notes",), limit=len(VECTORS)):
            id = self.number(json.loads(note.key))
            everything[id] = as_stored(everything[id] | note.value["patch"]) | {
                name: everything[id][name]
                for name in {"created_at", "updated_at"} - note.value["patch"].keys()
            }
        return everything
