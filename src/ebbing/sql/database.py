"""Opens a connection from a URL or an engine, and chooses its driver and its dialect."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa

from ebbing.inputs.text import strip_text
from ebbing.sql.dialects.base import Dialect
from ebbing.sql.dialects.postgresql import Postgresql
from ebbing.sql.dialects.sqlite import Sqlite

Database: TypeAlias = str | sa.URL | sa.Engine

_DIALECTS: dict[str, type[Dialect]] = {"sqlite": Sqlite, "postgresql": Postgresql}
# SQLAlchemy's own default differs between its versions.
_POSTGRESQL_DRIVERS = ("psycopg", "psycopg2", "pg8000")
# An application's own URL may name one of these, which need an event loop.
_ASYNC_DRIVERS = {"asyncpg", "psycopg_async", "aiosqlite"}


@contextmanager
def connect(database: Database) -> Iterator[Dialect]:
    engine = database if isinstance(database, sa.Engine) else engine_for(database)
    if engine.name not in _DIALECTS:
        raise ValueError(f"the sweep is tested on SQLite and PostgreSQL, and not on {engine.name}")
    if engine.dialect.is_async:
        raise ValueError(
            "this engine's driver is asynchronous. Pass its URL instead, and make the call in "
            "asyncio.to_thread"
        )
    _refuse_to_share_a_transaction(engine)
    with engine.connect() as connection, ExitStack() as undo:
        dialect = _DIALECTS[engine.name](connection)
        dialect.prepare(undo, is_own_engine=engine is not database)
        yield dialect


def _refuse_to_share_a_transaction(engine: sa.Engine) -> None:
    """In-memory SQLite has one connection, and a sweep would end its caller's transaction."""
    if isinstance(engine.pool, sa.StaticPool):
        driver: Any = engine.pool.connection.dbapi_connection
    elif isinstance(engine.pool, sa.SingletonThreadPool):
        with engine.connect() as connection:
            driver = connection.connection.dbapi_connection
    else:
        return
    if getattr(driver, "in_transaction", False):
        raise ValueError("this engine's only connection is in a transaction; commit it first")


def engine_for(url: str | sa.URL) -> sa.Engine:
    parsed = _with_driver(_read_url(url))
    is_file = parsed.get_backend_name() == "sqlite" and "uri" not in parsed.query
    if is_file and not Path(parsed.database or "").is_file():  # SQLite would make an empty one
        raise FileNotFoundError(f"there is no SQLite database at {parsed.database!r}")
    return sa.create_engine(parsed, poolclass=sa.NullPool)


def _read_url(url: str | sa.URL) -> sa.URL:
    """Parse a URL. No error quotes it, since it may hold a password."""
    if not isinstance(url, str | sa.URL):
        raise TypeError(
            f"the database is a {type(url).__name__}; it must be a URL or a synchronous Engine. "
            "From asynchronous code, make the call in asyncio.to_thread"
        )
    try:
        parsed = sa.make_url(strip_text(url) if isinstance(url, str) else url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or (parsed.host and "@" in f"{parsed.host}{parsed.database}"):
        raise ValueError(
            "the database URL is malformed; it looks like sqlite:///memories.db or "
            "postgresql://user:password@host/database, with any @ in the password written as %40"
        )
    return parsed


def _with_driver(url: sa.URL) -> sa.URL:
    database, _, driver = url.drivername.lower().partition("+")
    database = "postgresql" if database == "postgres" else database
    if driver == "asyncpg" and "ssl" in url.query:  # its name for libpq's sslmode
        url = url.update_query_dict({"sslmode": url.query["ssl"]}).difference_update_query(["ssl"])
    if driver in _ASYNC_DRIVERS:
        driver = ""
    if database == "postgresql" and not driver:
        driver = next(filter(find_spec, _POSTGRESQL_DRIVERS), "")
        if not driver:
            raise ModuleNotFoundError('PostgreSQL needs a driver: pip install "psycopg[binary]"')
    return url.set(drivername=f"{database}+{driver}" if driver else database)
