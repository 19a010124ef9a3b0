"""Makes an engine from a URL, and chooses its driver and its dialect."""

from importlib.util import find_spec
from inspect import iscoroutinefunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.util import await_only
from sqlalchemy.util.concurrency import in_greenlet

from ebbing.inputs.text import strip_text
from ebbing.sql.dialects.base import Dialect
from ebbing.sql.dialects.postgresql import Postgresql
from ebbing.sql.dialects.sqlite import Sqlite

if TYPE_CHECKING:  # it needs greenlet, which only its users have
    from sqlalchemy.ext.asyncio import AsyncEngine

Database: TypeAlias = "str | sa.URL | sa.Engine | AsyncEngine"

_DIALECTS: dict[str, type[Dialect]] = {"sqlite": Sqlite, "postgresql": Postgresql}
# SQLAlchemy's own default differs between its versions.
_POSTGRESQL_DRIVERS = ("psycopg", "psycopg2", "pg8000")
# An application's own URL may name one of these, which need an event loop.
_ASYNC_DRIVERS = {"asyncpg", "psycopg_async", "aiosqlite"}


def dialect_of(connection: sa.Connection) -> Dialect:
    return _DIALECTS[connection.dialect.name](connection)


def require_known(engine: sa.Engine) -> None:
    if engine.name not in _DIALECTS:
        raise ValueError(f"the sweep is tested on SQLite and PostgreSQL, and not on {engine.name}")


def connect(engine: sa.Engine) -> sa.Connection:
    if engine.dialect.is_async and not in_greenlet():
        raise TypeError(
            "this engine is asynchronous, so make an ebbing.sql.Table of it, and await the method "
            "whose name starts with a, such as asearch or asweep"
        )
    _refuse_to_share_a_transaction(engine)
    return engine.connect()


def is_asynchronous(connection: Any) -> bool:
    return iscoroutinefunction(getattr(connection, "commit", None))


def callers_connection(given: Any) -> sa.Connection:
    """Return the connection of a Connection or a session, blocking or asynchronous."""
    if is_asynchronous(given) and not in_greenlet():
        raise TypeError("connection is asynchronous, so await arecord_access")
    if hasattr(given, "get_bind"):  # a session
        given = await_only(given.connection()) if is_asynchronous(given) else given.connection()
    connection = getattr(given, "sync_connection", given)
    if not isinstance(connection, sa.Connection):
        raise TypeError(
            f"connection is a {type(given).__module__}.{type(given).__name__}; it must be an open "
            "Connection, Session, AsyncConnection or AsyncSession of SQLAlchemy"
        )
    require_known(connection.engine)
    return connection


def _refuse_to_share_a_transaction(engine: sa.Engine) -> None:
    """In-memory SQLite has one connection, and a sweep would end its caller's transaction."""
    if isinstance(engine.pool, sa.StaticPool):
        driver: Any = engine.pool.connection.driver_connection
    elif isinstance(engine.pool, sa.SingletonThreadPool):
        with engine.connect() as connection:
            driver = connection.connection.driver_connection
    else:
        return
    if getattr(driver, "in_transaction", False):
        raise ValueError("this engine's only connection is in a transaction; commit it first")


def engine_for(url: Any) -> sa.Engine:
    parsed = _with_driver(_read_url(url))
    is_sqlite = parsed.get_backend_name() == "sqlite"
    # SQLite would make an empty one.
    if is_sqlite and "uri" not in parsed.query and not Path(parsed.database or "").is_file():
        raise FileNotFoundError(f"there is no SQLite database at {parsed.database!r}")
    # psycopg prepares what it runs often, and PgBouncer may hand the next run elsewhere.
    arguments = {"prepare_threshold": None} if parsed.get_driver_name() == "psycopg" else {}
    engine = sa.create_engine(parsed, connect_args=arguments, pool_pre_ping=not is_sqlite)
    if is_sqlite:  # by default it would leave orphans where the schema asks for a cascade
        sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    return engine


def _read_url(url: str | sa.URL) -> sa.URL:
    """Parse a URL. No error quotes it, since it may hold a password."""
    if not isinstance(url, str | sa.URL):
        raise TypeError(
            f"the database is a {type(url).__name__}; it must be a URL, or an Engine or "
            "AsyncEngine of SQLAlchemy"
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
