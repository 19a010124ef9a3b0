"""Past queries as the ranking backtest reads them, from vectors or from logged hits."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ebbing.inputs.errors import located
from ebbing.inputs.ids import read_id_argument
from ebbing.inputs.names import TypeCodes
from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.ranking.policy import Decay

# Hits are handled this many at a time, so that memory does not grow with the number of queries.
BATCH_HITS = 100_000


class Needs(NamedTuple):
    """Each memory that a query needed, in order of query. Queries are numbered in order of time."""

    query: Integers
    age_days: Floats
    types: TypeCodes
    chance: Floats | None = None  # of being shown, and so recorded; None if labels are complete

    def take(self, some: Booleans) -> "Needs":
        rows, chance = np.flatnonzero(some), self.chance
        chance = None if chance is None else chance[rows]
        return Needs(self.query[rows], self.age_days[rows], self.types[rows], chance)


class HitBatch(NamedTuple):
    """The hits of some queries. Those of ``queries[i]`` lie at ``offsets[i]:offsets[i + 1]``."""

    queries: Integers
    offsets: Integers
    similarity: Floats
    baseline: Floats  # that of the hit's query
    age_days: Floats
    types: TypeCodes
    importance: Floats | None
    need: Integers  # the hit's position in `Needs`, or -1 if it was not needed
    weight: Floats | None = None  # as in `Columns`
    chance: Floats | None = None  # of being shown


class History(Protocol):
    needs: Needs
    asked_by: Integers  # a number for each query's owner
    question: Integers  # repeats of a question share a number; these rise in order of first asking
    baselines: Floats  # for each query, the baseline that the real call would use
    importance: Floats | None
    max_hits: int  # no query has more hits than this

    def batches(
        self, queries: Integers, k: int, type_groups: Integers, decays: Sequence[Decay] = ()
    ) -> Iterator[HitBatch]:
        """Yield the hits of `queries`, perhaps without those that cannot reach a top `k`.

        `type_groups` has a number for each of ``needs.types.names`` and then for the null type.
        Types with the same number must take the same curve. The curves are those of `decays`, or
        any whose floors are above 0.
        """


def numbered(values: list[Any]) -> Integers:
    """Number the distinct values in order of first appearance."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))


def read_row_numbers(values: Any, name: str, count: int) -> Integers:
    """Read row numbers into a table of `count` memories."""
    rows = read_id_argument(values, name)
    if rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold row numbers")
    if len(rows) and not 0 <= rows.min() <= rows.max() < count:
        at = int(np.argmax((rows < 0) | (rows >= count)))
        raise ValueError(f"{located(name, at, rows[at])}; there are {count} memories")
    return np.ascontiguousarray(rows, np.int64)
