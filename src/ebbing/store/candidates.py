"""Finds the memories that may belong in a result, and lays them out for the shared ranking."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import product
from operator import attrgetter
from sqlite3 import Cursor
from typing import Any, NamedTuple

import numpy as np

from ebbing.inputs.fields import Columns, require_columns
from ebbing.inputs.parameters import read_choice
from ebbing.inputs.tables import Records
from ebbing.inputs.times import as_datetime
from ebbing.inputs.vectors import read_query
from ebbing.kernels.interface import MICROS_PER_DAY, YEAR_1, YEAR_10000, Ranking
from ebbing.ranking._hits import Hit
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.briefing import Entry
from ebbing.ranking.curves import Linear
from ebbing.ranking.options import DEFAULT_COLUMNS, FOCUS, Keywords, Options
from ebbing.ranking.policy import Blend
from ebbing.ranking.scoring import read_factor
from ebbing.store import due, past
from ebbing.store.records import Memory

# How many times more candidates to take when those so far do not settle a result.
GROWTH = 4
# The index and the shared ranking may round the same score differently.
_ROUNDING = 1e-12
# This far from the period of `around`, a memory has faded to the floor of its curve.
_NEAR_DAYS = 10.0
_USERS_FIELDS = ("group", "weight", "stability")
_NEVER_FADES = Linear(rate=1.0, floor=1.0)


class Topic(NamedTuple):
    """What is searched for."""

    embedding: Any
    search: Callable[..., Ranking]  # `Index.search` for it, over the memories as they are today


class _Period(NamedTuple):
    """Times of creation to search, as instants."""

    since: float
    until: float
    days_away: float = 0.0  # from `around`, at least, for a memory that no other period covers


class Found(NamedTuple):
    """Some candidates."""

    similarity: dict[int, float]  # by id
    ceiling: float = -math.inf  # no memory that was passed over can score more than this

    def settles(self, kept: Sequence[Hit | Entry], *, is_full: bool) -> bool:
        """Whether no other memory could change what was kept of these, which is best first."""
        if self.ceiling == -math.inf:
            return True
        return is_full and (not kept or kept[-1].adjusted_similarity >= self.ceiling - _ROUNDING)


def rating_weight(salience: float | None, default: float) -> float:
    """A bad rating lowers a rank in proportion. A good one does not raise it."""
    return 1.0 if salience is None or salience >= default else salience / default


class Candidates:
    """Serves one search or briefing, within its transaction.

    Attributes
    ----------
    keywords, options
        The caller's, for the tables that this makes, and with the index's baseline.
    as_of_seconds : float
        Infinite, unless the call has `as_of`.
    has_topic : bool
    fades_by_age : bool
        Whether a memory's type, age and pin fix its decay, so that the index can work it out.
    """

    def __init__(self, db: Cursor, client: str, topic: Topic | None, keywords: Keywords) -> None:
        self._db, self._client = db, client
        self._getters = _read_getters(keywords.get("columns", DEFAULT_COLUMNS))
        self.keywords: Keywords = keywords | {"columns": _columns_with(*self._getters)}
        self.options = options = Options(**self.keywords)
        self.as_of_seconds = options.evicted_by / 1e6
        self.fades_by_age = options.around is None and "stability" not in self._getters
        self._default_salience = due.load_params(db).salience_default
        self._memories: dict[int, Memory] = {}
        self._fields: dict[int, dict[str, Any]] = {}

        self.has_topic = topic is not None
        self._searches = [] if topic is None else [topic.search]
        if topic is None:
            options.baseline = 0.0
        else:
            # This also checks the embedding. An index's baseline does not depend on k or filters.
            estimate = topic.search(k=0, decay=FOCUS).baseline
            options.baseline = estimate if options.baseline is None else options.baseline
            if self.as_of_seconds < math.inf:
                query = read_query(topic.embedding, None)
                gone = past.index_of_gone(db, client, len(query), self.as_of_seconds)
                self._searches.append(partial(gone.search, query))
        self.keywords["baseline"] = options.baseline

    def nearest(self, count: int, **filters: Any) -> Found:
        """Ask each index for the memories that could score most. A weight only lowers a score."""
        options, decay = self.options, self.options.decay
        if not self.fades_by_age:
            is_blend = isinstance(decay, Blend)
            decay = dataclasses.replace(decay, curve_or_table=_NEVER_FADES) if is_blend else None  # type: ignore[type-var]
        filters |= {
            "now": as_datetime(options.now),
            "min_similarity": self.keywords.get("min_similarity"),
        }
        similarity: dict[int, float] = {}
        ceiling = -math.inf
        for search, period in product(self._searches, self._periods()):
            filters |= {"since": _bound(period.since), "until": _bound(period.until)}
            best = search(k=count, decay=decay, baseline=options.baseline, **filters)
            similarity.update(zip(best.ids.tolist(), best.similarity.tolist(), strict=True))
            if len(best.ids) == count:
                ceiling = max(ceiling, self._most_left(best, period.days_away))
        return Found(similarity, ceiling)

    def _periods(self) -> list[_Period]:
        """Under `around`, search near the period too, since all else fades to a small share."""
        options, around = self.options, self.options.around
        since, until = min(options.since, options.until), options.until  # `as_of` may come first
        if around is None or "stability" in self._getters:
            return [_Period(since, until)]
        margin = _NEAR_DAYS * MICROS_PER_DAY
        near = _Period(max(since, around.since - margin), min(until, around.until + margin))
        everything = _Period(since, until, days_away=_NEAR_DAYS)
        return [everything, near] if near.since <= near.until else [everything]

    def _most_left(self, best: Ranking, days_away: float) -> float:
        """Return a score that no memory which a search passed over can beat."""
        if not days_away:
            return float(best.adjusted_similarity.item(-1))
        decay, baseline = self.options.decay, self.options.baseline or 0.0
        least = float(best.similarity.item(-1))
        return adjusted_similarity(least, days_away, decay=decay, baseline=baseline)

    def table(self, similarity: dict[int, float]) -> Records:
        """Return the most similar first, with each `Memory` as its item."""
        self._read([id for id in similarity if id not in self._memories])
        ids = sorted(similarity, key=similarity.__getitem__, reverse=True)
        rows = [self._fields[id] | {"similarity": similarity[id]} for id in ids]
        return Records(rows, [self._memories[id] for id in ids])

    def _read(self, ids: list[int]) -> None:
        db, at, limits = self._db, self.as_of_seconds, self.options.limits
        memories = past.memories(db, ids, at)
        rows = [memory._asdict() for memory in memories]
        for field, getter in self._getters.items():
            for row, memory in zip(rows, memories, strict=True):
                row[field] = getter(memory)
        weights = [row.get("weight") for row in rows]
        checked = read_factor(Records(rows), {"weight": weights}, "weight", np.ones(len(rows)))
        for id, row, weight in zip(ids, rows, checked.tolist(), strict=True):
            row["client"] = self._client
            row["weight"] = weight * rating_weight(row["salience"], self._default_salience)
            if limits is not None and limits.max_overlap is not None:
                row["embedding"] = past.embedding(db, id, row["version"])
        self._memories.update(zip(ids, memories, strict=True))
        self._fields.update(zip(ids, rows, strict=True))


def _read_getters(columns: Any) -> dict[str, Callable[[Memory], Any]]:
    """Return a function of a `Memory` for each field that the caller named."""
    if columns is DEFAULT_COLUMNS:
        return {}
    places = {field: getattr(require_columns(columns), field) for field in _USERS_FIELDS}
    if columns != Columns(**places):
        raise ValueError(
            f"columns is {columns!r}, but a store knows where its own fields are; "
            "name only group, weight and stability"
        )
    return {
        field: place if callable(place) else attrgetter(read_choice(place, field, Memory._fields))
        for field, place in places.items()
        if place is not None
    }


@cache
def _columns_with(*fields: str) -> Columns:
    """Describe the tables that `Candidates` makes, given the fields that the caller named."""
    named: dict[str, Any] = {field: field for field in ("weight", *fields)}
    return Columns(
        id="key", owner="client", expires_at="expires_at", embedding="embedding", **named
    )


def _bound(instant: float) -> datetime | None:
    return as_datetime(instant) if YEAR_1 <= instant < YEAR_10000 else None
