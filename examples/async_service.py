"""An asynchronous memory service on asyncpg and pgvector: search, record accesses, and sweep.

    python examples/async_service.py postgresql://user@host/database

It makes a table called `service_memories`. Besides the `sql` extra it needs asyncpg and greenlet.
"""

import asyncio
import sys
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

import ebbing
import ebbing.sql

TABLE = "service_memories"
COLUMNS = ebbing.Columns(
    embedding="embedding",
    owner="user_id",
    memory_type="metadata.type",
    pinned="metadata.pinned",
    salience=None,
)
SCHEMA = f"""
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE {TABLE} (
        id BIGSERIAL PRIMARY KEY, user_id TEXT, text TEXT, embedding VECTOR(2), metadata JSONB,
        tier TEXT DEFAULT 'episodic', created_at TIMESTAMPTZ, updated_at TIMESTAMPTZ,
        access_count INTEGER, last_accessed_at TIMESTAMPTZ, evicted_at TIMESTAMPTZ
    );
    CREATE INDEX ON {TABLE} (user_id)
"""


async def write(engine: AsyncEngine, text: str, embedding: list[float], days_ago: int) -> None:
    insert = sa.text(
        f"INSERT INTO {TABLE} (user_id, text, embedding, metadata, created_at)"
        """ VALUES ('ana', :text, :embedding, '{"type": "fact"}', :at)"""
    )
    at = datetime.now(UTC) - timedelta(days_ago)
    async with engine.begin() as connection:
        await connection.execute(insert, {"text": text, "embedding": str(embedding), "at": at})


async def main(url: str) -> None:
    engine = create_async_engine(sa.make_url(url).set(drivername="postgresql+asyncpg"))
    async with engine.begin() as connection:
        for statement in SCHEMA.split(";"):
            await connection.exec_driver_sql(statement)
    await write(engine, "Our office is in Lisbon", [1, 0], days_ago=400)
    await write(engine, "We moved to Porto", [0.8, 0.6], days_ago=60)

    memories = ebbing.sql.Table(engine, TABLE, columns=COLUMNS)
    hits = await memories.asearch([1, 0], k=1, match={"user_id": "ana"})  # records an access
    print("found:", [hit.item["text"] for hit in hits])
    print(await memories.asweep(apply=True))
    hits = await memories.asearch([1, 0], k=5, match={"user_id": "ana"})
    print("left:", [hit.item["text"] for hit in hits])
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
