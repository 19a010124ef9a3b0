import asyncio
import socket
import sqlite3
import threading
import uuid
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import chromadb
import psycopg
import pytest
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore
from qdrant_client import QdrantClient, models

from tests import postgres
from tests.integrations.stores import places

LANGGRAPH = ["memory", "sqlite", "postgres", "async_sqlite", "async_postgres", "unknown"]
MEM0 = ["mem0_qdrant", "mem0_chroma", "mem0_pgvector"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Telemetry swallows errors, so each attempt is noted as well as refused."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("these tests use no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


@pytest.fixture(params=[*LANGGRAPH, *MEM0, "chroma", "qdrant"])
def place(request):
    return request.getfixturevalue(f"on_{request.param}").wrap()


@pytest.fixture(params=LANGGRAPH)
def graph(request):
    return request.getfixturevalue(f"on_{request.param}").wrap()


@pytest.fixture(params=MEM0)
def mem0(request):
    return request.getfixturevalue(f"on_{request.param}").wrap()


@pytest.fixture(scope="session")
def chroma_client():
    return chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))


@pytest.fixture
def on_chroma(chroma_client):
    return places.ChromaPlace(chroma_client.create_collection(uuid.uuid4().hex))


@pytest.fixture
def on_qdrant():
    client = QdrantClient(":memory:")
    client.create_collection("memories", models.VectorParams(size=places.DIM, distance="Cosine"))
    return places.QdrantPlace(client)


@pytest.fixture
def on_mem0_qdrant():
    return places.Mem0Place("qdrant", path=":memory:", embedding_model_dims=places.DIM)


@pytest.fixture(scope="session")
def chroma_folder(tmp_path_factory):
    return str(tmp_path_factory.mktemp("chroma"))


@pytest.fixture
def on_mem0_chroma(chroma_folder):
    return places.Mem0Place("chroma", path=chroma_folder, collection_name=uuid.uuid4().hex)


@pytest.fixture
def on_memory():
    return places.LangGraphPlace(lambda index: InMemoryStore(index=index))


@pytest.fixture
def on_unknown():
    return places.NotedPlace(lambda index: InMemoryStore(index=index))


@pytest.fixture(scope="session")
def loop():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        running = runner.get_loop()
        thread = threading.Thread(target=running.run_forever, daemon=True)
        thread.start()
        yield running
        running.call_soon_threadsafe(running.stop)
        thread.join()


@pytest.fixture
def opener(loop):
    """Give `opener(kind, address)(index)`, which opens a LangGraph store until the test ends."""

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(30)

    @contextmanager
    def entered(context):
        store = run(context.__aenter__())
        yield store
        loop.call_soon_threadsafe(store._task.cancel)  # LangGraph leaves it to the collector
        run(context.__aexit__(None, None, None))

    def opener(kind, address, **settings):
        def make(index):
            context = kind.from_conn_string(address, index=index, **settings)
            is_async = hasattr(context, "__aenter__")
            store = stack.enter_context(entered(context) if is_async else context)
            run(store.setup()) if is_async else store.setup()
            return store

        return make

    with ExitStack() as stack:
        yield opener


@pytest.fixture
def sqlite_file(tmp_path, monkeypatch):
    connect = partial(sqlite3.connect, factory=places.SqliteWithCosine)
    monkeypatch.setattr(sqlite3, "connect", connect)
    path = str(tmp_path / "store.db")
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as own:
        own.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        yield path, own


@pytest.fixture
def on_sqlite(sqlite_file, opener):
    path, own = sqlite_file
    return places.TablePlace(opener(SqliteStore, path), own, "?")


@pytest.fixture
def on_async_sqlite(sqlite_file, opener):
    path, own = sqlite_file
    return places.AsyncTablePlace(opener(AsyncSqliteStore, path), own, "?")


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.server("fsync=off", "timezone=Asia/Kolkata", pgvector=True) as url:
        address = url.replace("+psycopg", "")
        with psycopg.connect(address, autocommit=True) as own:
            yield address, own


@pytest.fixture
def postgres_database(postgres_server):
    yield postgres_server
    postgres_server[1].execute("TRUNCATE store CASCADE")


@pytest.fixture
def on_mem0_pgvector(postgres_server):
    address, own = postgres_server
    address = f"{address}&options=-cenable_sort%3Doff"  # so that it uses its HNSW index
    place = places.Mem0Place("pgvector", connection_string=address, embedding_model_dims=places.DIM)
    yield place
    for store in filter(None, (place.memory.vector_store, place.memory._entity_store)):
        store.connection_pool.close()
    own.execute("DROP TABLE IF EXISTS mem0, mem0_entities")


@pytest.fixture
def on_postgres(postgres_database, opener):
    address, own = postgres_database
    return places.TablePlace(opener(PostgresStore, address), own, "%s")


@pytest.fixture
def on_async_postgres(postgres_database, opener):
    address, own = postgres_database
    pooled = opener(AsyncPostgresStore, address, pool_config={"min_size": 1, "max_size": 3})
    return places.AsyncTablePlace(pooled, own, "%s")
