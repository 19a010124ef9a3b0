"""From a SQLite table to the lines of a prompt, by keywords (FTS5) and by vectors.

It needs only Ebbing. With sqlite-vec, use its vec_distance_cosine in place of cosine_distance.
"""

import re
import sqlite3
import zlib

import numpy as np

import ebbing

MEMORIES = [
    ("2026-02-03", "We decided to launch the shop in March, in Spain."),
    ("2026-05-06", "We decided to move the launch to September."),
    ("2026-05-07", "We decided to move the launch to September!"),
    ("2026-05-12", "Launch review, in full: " + "we went through the launch plan once more; " * 9),
    ("2026-05-20", "Dana will write the launch announcement."),
    ("2026-05-21", "Lunch is on Fridays."),
    ("2026-11-18", "We decided that the next launch needs more testing."),
    ("2026-11-25", "Our office is in Porto."),
]
DIMENSIONS = 256

BY_VECTOR = """
    SELECT *, cosine_distance(embedding, :vector) AS score FROM memories ORDER BY score LIMIT :n
"""
BY_KEYWORD = """
    SELECT memories.*, rank AS score FROM keywords JOIN memories ON memories.id = keywords.rowid
    WHERE keywords MATCH :words ORDER BY rank LIMIT :n
"""
COLUMNS = ebbing.Columns(similarity="score", embedding=lambda row: vector_of(row["embedding"]))


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def embed(text: str) -> bytes:
    """Stand in for your embedding model, with a unit vector that counts the starts of words."""
    slots = [zlib.crc32(word[:5].encode()) % DIMENSIONS for word in words_of(text)]
    counts = np.bincount(slots, minlength=DIMENSIONS)
    return (counts / np.linalg.norm(counts)).astype(np.float32).tobytes()


def vector_of(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, np.float32)


def cosine_distance(first: bytes, second: bytes) -> float:
    return 1 - float(vector_of(first) @ vector_of(second))


def count_tokens(row: sqlite3.Row) -> int:
    """Stand in for your tokenizer."""
    return len(row["text"].split())


def create_database() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.create_function("cosine_distance", 2, cosine_distance)
    database.execute("CREATE TABLE memories (id INTEGER PRIMARY KEY, created_at, text, embedding)")
    database.executemany(
        "INSERT INTO memories (created_at, text, embedding) VALUES (?, ?, ?)",
        [(day, text, embed(text)) for day, text in MEMORIES],
    )
    database.execute("CREATE VIRTUAL TABLE keywords USING fts5(text, tokenize=porter)")
    database.execute("INSERT INTO keywords (rowid, text) SELECT id, text FROM memories")
    return database


def recall(database: sqlite3.Connection, question: str, period: tuple[str, str]) -> ebbing.Reranked:
    # Each word is quoted, so that FTS5 takes none of the question for an operator.
    words = " OR ".join(f'"{word}"' for word in words_of(question))
    asked = {"vector": embed(question), "words": words, "n": 60}
    fused = ebbing.fuse(
        [database.execute(query, asked).fetchall() for query in (BY_VECTOR, BY_KEYWORD)],
        distance=["cosine", "negative"],  # FTS5's rank is minus BM25
        columns=COLUMNS,
    )
    return ebbing.rerank(
        fused, around=period, min_similarity=0.05, max_overlap=0.95, budget=16, cost=count_tokens
    )


database = create_database()
hits = recall(database, "What did we decide about the launch?", ("2026-05-01", "2026-05-31"))
database.close()
for hit in hits:
    print(f"- {hit.item['created_at']}: {hit.item['text']}")
print("\nThe first:", hits[0].explain(), "\n\nLeft out:")
for row, reason in hits.dropped:
    print(f"{reason:<15}{row['created_at']}  {row['text'][:50]}")
