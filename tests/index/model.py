"""What an `Index` should hold, in a dict, and should find, by `search`."""

import math
from typing import Any, NamedTuple

import numpy as np

from ebbing import days_since, search
from tests.helpers import NOW


def table(ranking):
    return [
        each.tolist()
        for each in (ranking.ids, ranking.similarity, ranking.adjusted_similarity, ranking.age_days)
    ]


def embeddings(rng, rows, dim=256, rank=60):
    """Vectors that, like real ones, lie mostly in a few directions and lean one way."""
    mixed = (rng.standard_normal((rows, rank), np.float32) + 0.5) @ rng.normal(size=(rank, dim))
    return (mixed / np.sqrt(rank) + 0.3 * rng.standard_normal((rows, dim))).astype(np.float32)


class Row(NamedTuple):
    vector: Any
    created_at: float
    memory_type: str | None
    importance: float
    pinned: bool
    expires_at: float


class Model:
    """Takes columns of epoch seconds, and `now` as NOW."""

    def __init__(self, metric="cosine"):
        self.metric = metric
        self.rows = {}
        self._columns = None

    def add(self, ids, vectors, created_at, memory_type=None, **more):
        given = {"importance": math.nan, "pinned": False, "expires_at": math.nan} | more
        columns = {"created_at": created_at, "memory_type": memory_type, **given}
        columns = {name: np.broadcast_to(each, len(ids)).tolist() for name, each in columns.items()}
        for at, id in enumerate(ids):
            self.rows[id] = Row(vectors[at], **{name: each[at] for name, each in columns.items()})
        self._columns = None

    def remove(self, ids):
        for id in ids:
            self.rows.pop(id, None)
        self._columns = None

    def search(self, query, *, since=0, until=math.inf, ids=None, memory_types=None, **options):
        if not self.rows:
            return [[], [], [], []]
        if self._columns is None:
            self._columns = Row(*map(np.array, zip(*self.rows.values(), strict=True)))
        all_ids, rows = list(self.rows), self._columns
        where = (since <= rows.created_at) & (rows.created_at <= until)
        where &= ~(rows.expires_at <= NOW.timestamp())
        if ids is not None:
            where &= np.isin(all_ids, ids)
        if memory_types is not None:
            where &= [name in memory_types for name in rows.memory_type]
        age_days = days_since(rows.created_at, now=NOW)
        if not where.all() and "baseline" not in options:  # an index estimates from all its rows
            everything = {"metric": self.metric, "k": 0}
            options["baseline"] = search(rows.vector, query, 0, **everything).baseline
        found = search(
            rows.vector,
            query,
            np.where(rows.pinned, 0, age_days),
            rows.memory_type,
            metric=self.metric,
            importance=rows.importance,
            where=where,
            **options,
        )
        found.age_days = age_days[found.ids]
        return [[all_ids[row] for row in found.ids], *table(found)[1:]]
