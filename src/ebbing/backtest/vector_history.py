"""Queries and memories as vectors: finds the few memories that a decay could rank first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ebbing.backtest._ranks import contenders
from ebbing.backtest.history import BATCH_HITS, HitBatch, Needs, numbered, read_row_numbers
from ebbing.inputs.column import shared_length, to_floats, to_list
from ebbing.inputs.containers import as_column, column_or_none
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.times import read_instants
from ebbing.inputs.vectors import read_matrix, read_metric
from ebbing.kernels.interface import MICROS_PER_DAY, Floats, Integers
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.baseline import baseline_of_vectors, uses_baseline
from ebbing.ranking.policy import Blend, Decay, policy_of
from ebbing.ranking.top import search

_QUERIES_AT_ONCE = 128
_COMPONENTS_AT_ONCE = 2**16
# Scores can round to a tie under a factor smaller than this.
_LEAST_FACTOR = 1e-200
# Scores can also round to a tie when decay leaves them within this share of a baseline.
_NEAR_BASELINE = 1e-8


class _Hits(NamedTuple):
    """Some memories in order of row, and their similarities to one query."""

    rows: Integers
    similarity: Floats


class VectorHistory:
    """A `History`. One float32 matrix product rules most memories out; `search` scores the rest."""

    def __init__(
        self,
        vectors: Any,
        created_at: Any,
        *,
        queries: Any,
        asked_at: Any,
        needed: Any,
        memory_type: Any,
        importance: Any,
        owner: Any,
        asked_by: Any,
        metric: str,
        baseline: float | None,
        unit: str,
        tz: tzinfo | str,
    ) -> None:
        self._metric = read_metric(metric)
        self._vectors = matrix = read_matrix(vectors, "vectors")
        asked = read_matrix(queries, "queries", matrix.shape[1])
        self._created = created = read_instants(created_at, "created_at", unit, tz)
        times = read_instants(asked_at, "asked_at", unit, tz)
        if column_or_none(asked_at, "asked_at") is None:
            times = np.repeat(times, len(asked))
        wanted = _read_needed(needed, len(matrix))
        self._types = TypeCodes(
            [memory_type] * len(matrix) if isinstance(memory_type, str | None) else memory_type
        )
        self.importance = None
        if importance is not None:
            self.importance = to_floats(read_numbers(importance, "importance"), len(matrix))
        owners, askers = _read_owners(owner, asked_by, len(matrix), len(asked))
        shared_length(
            vectors=matrix,
            created_at=created,
            memory_type=self._types.codes,
            importance=self.importance,
            owner=owners,
        )
        shared_length(queries=asked, asked_at=times, needed=wanted, asked_by=askers)
        if not (is_finite := np.isfinite(asked).all(axis=1)).all():
            raise ValueError(f"queries[{np.argmin(is_finite)}] holds a NaN or an infinity")
        search(matrix, asked[0], 0.0, decay=None)  # raises an error that names a bad vector's row

        order = np.argsort(times, kind="stable")
        self._queries, self._asked_at, self.asked_by = asked[order], times[order], askers[order]
        vectors_asked = map(np.ndarray.tobytes, self._queries)
        self.question = numbered(list(zip(self.asked_by.tolist(), vectors_asked, strict=True)))
        # A need's key is one number that stands for its query and its row.
        query = np.argsort(order).repeat(list(map(len, wanted)))
        self._need_keys = np.unique(query * len(matrix) + np.concatenate(wanted))
        query, row = np.divmod(self._need_keys, len(matrix))
        if (created[row] > self._asked_at[query]).all():
            raise ValueError(
                "no needed memory existed yet when its query was asked; check the times"
            )
        self.needs = Needs(query, _ages_at(created[row], self._asked_at[query]), self._types[row])
        # Each owner's rows, oldest first.
        self._rows_by_owner = np.split(
            np.lexsort((created, owners)), np.bincount(owners).cumsum()[:-1]
        )
        self.max_hits = max(map(len, self._rows_by_owner))
        self.baselines = np.full(len(asked), baseline or 0.0)
        if baseline is None:
            for some, rows, existing in self._by_owner(np.arange(len(asked))):
                self.baselines[some] = list(self._estimate_baselines(some, rows, existing))

    def batches(
        self, queries: Integers, k: int, type_groups: Integers, decays: Sequence[Decay] = ()
    ) -> Iterator[HitBatch]:
        can_rule_out = all(map(self._favours_similar_and_new, decays))
        steep = [each for each in decays if self._can_reach_baseline(each)]
        hits_by_query: dict[int, _Hits] = {}
        count = 0
        for of_one_owner, rows, existing in self._by_owner(queries):
            chosen = (
                self._contenders(of_one_owner, rows, existing, k, type_groups)
                if can_rule_out
                else (rows[:end] for end in existing)
            )
            for query, some, end in zip(of_one_owner.tolist(), chosen, existing, strict=True):
                hits = self._hits(query, some)
                if len(some) < end and any(self._may_tie(query, hits, each, k) for each in steep):
                    hits = self._hits(query, rows[:end])
                hits_by_query[query] = hits
                count += len(hits.rows)
                if count >= BATCH_HITS:
                    yield self._batch(hits_by_query)
                    hits_by_query, count = {}, 0
        if hits_by_query:
            yield self._batch(hits_by_query)

    def _by_owner(self, queries: Integers) -> Iterator[tuple[Integers, Integers, Integers]]:
        """Yield each owner's queries and rows, oldest first, and how many rows each query saw."""
        queries = queries[np.lexsort((queries, self.asked_by[queries]))]
        for some in np.split(queries, np.flatnonzero(np.diff(self.asked_by[queries])) + 1):
            rows = self._rows_by_owner[self.asked_by[some[0]]]
            yield some, rows, np.searchsorted(self._created[rows], self._asked_at[some], "right")

    def _estimate_baselines(
        self, queries: Integers, rows: Integers, existing: Integers
    ) -> Iterator[float]:
        """Estimate as `search` does, but from a running sum, so that each vector is read once."""
        vectors, lengths = _unit_rows(self._vectors, rows[: existing[-1]])
        nonzero = np.flatnonzero(lengths)  # the estimate leaves zero vectors out
        log_length_sums = np.log2(lengths[nonzero]).cumsum()
        identical = next(
            (at for at, row in enumerate(nonzero) if (vectors[row] != vectors[nonzero[0]]).any()),
            len(nonzero),
        )
        total, summed = np.zeros(vectors.shape[1]), 0
        counts = np.searchsorted(nonzero, existing).tolist()
        asked, asked_lengths = _unit_rows(self._queries, queries)
        for query, length, end, count in zip(asked, asked_lengths, existing, counts, strict=True):
            total += vectors[summed:end].sum(axis=0, dtype=np.float64)
            summed = end
            if not (count and length):
                yield 0.0
                continue
            log_scale = math.log2(length) + log_length_sums.item(count - 1) / count
            yield baseline_of_vectors(
                count=count,
                mean_cosine=float(total @ query) / count,
                mean_log_scale=log_scale if self._metric == "dot" else 0.0,
                are_identical=count <= identical,
            )

    def _favours_similar_and_new(self, decay: Decay) -> bool:
        """Return whether a memory always outscores one of its type that is older and less alike."""
        if isinstance(decay, Blend):
            return decay.similarity_weight > 0 and decay.importance_weight == 0
        return self._least_factor(decay) > _LEAST_FACTOR

    def _can_reach_baseline(self, decay: Decay) -> bool:
        return uses_baseline(policy_of(decay)) and self._least_factor(decay) < _NEAR_BASELINE

    def _least_factor(self, decay: Decay) -> float:
        oldest = _ages_at(self._created.min(keepdims=True), self._asked_at[-1:]).item()
        factors = adjusted_similarity(1.0, oldest, [*self._types.names, None], decay=decay)
        return float(factors.min())

    def _may_tie(self, query: int, hits: _Hits, decay: Decay, k: int) -> bool:
        """Return whether the top k reaches down to the baseline, where any old memory could tie."""
        if not (baseline := self.baselines[query]):
            return False
        ages = _ages_at(self._created[hits.rows], self._asked_at[query])
        types = self._types[hits.rows]
        above = adjusted_similarity(hits.similarity - baseline, ages, types, decay=decay)
        return bool(np.count_nonzero(above > _NEAR_BASELINE * abs(baseline)) < k)

    def _contenders(
        self, queries: Integers, rows: Integers, existing: Integers, k: int, type_groups: Integers
    ) -> Iterator[Integers]:
        """For each query, yield those of its first `existing` rows that could reach its top k."""
        group, group_count = type_groups[self._types.codes[rows]], int(type_groups.max()) + 1
        vectors, lengths = _unit_rows(self._vectors, rows[: existing[-1]])
        if self._metric == "dot" and lengths.any():  # only the longest keeps a length of 1
            vectors *= (lengths / lengths.max()).astype(np.float32)[:, np.newaxis]
        # This is the most by which float32 rounding can misstate the gap between two similarities.
        margin = 2 * (vectors.shape[1] + 4) * float(np.finfo(np.float32).eps)
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(start, start + _QUERIES_AT_ONCE)
            asked, _ = _unit_rows(self._queries, queries[some])
            products = asked @ vectors[: existing[some][-1]].T
            for product, end in zip(products, existing[some], strict=True):
                yield rows[contenders(product[:end], group, group_count, k, margin)]

    def _hits(self, query: int, rows: Integers) -> _Hits:
        rows = np.sort(rows)
        options: dict[str, Any] = {"metric": self._metric, "k": len(rows), "decay": None}
        similarity = np.empty(len(rows))
        if 2 * len(rows) < len(self._vectors):
            found = search(self._vectors.take(rows, axis=0), self._queries[query], 0.0, **options)
            similarity[found.ids] = found.similarity
        else:  # a mask is quicker than copying most of the matrix
            is_wanted = np.bincount(rows, minlength=len(self._vectors)) > 0
            found = search(self._vectors, self._queries[query], 0.0, where=is_wanted, **options)
            similarity[is_wanted.cumsum()[found.ids] - 1] = found.similarity
        return _Hits(rows, similarity)

    def _batch(self, hits: Mapping[int, _Hits]) -> HitBatch:
        queries, sizes = np.array(list(hits)), [len(each.rows) for each in hits.values()]
        query, row = queries.repeat(sizes), np.concatenate([each.rows for each in hits.values()])
        keys = query * len(self._vectors) + row
        need = np.searchsorted(self._need_keys[:-1], keys)
        return HitBatch(
            queries=queries,
            offsets=np.cumsum([0, *sizes]),
            similarity=np.concatenate([each.similarity for each in hits.values()]),
            baseline=self.baselines[query],
            age_days=_ages_at(self._created[row], self._asked_at[query]),
            types=self._types[row],
            importance=None if self.importance is None else self.importance[row],
            need=np.where(self._need_keys[need] == keys, need, -1),
        )


def _ages_at(created: Floats, asked: Floats) -> Floats:
    return np.maximum(asked - created, 0) / MICROS_PER_DAY


def _unit_rows(vectors: NDArray[Any], rows: Integers) -> tuple[NDArray[np.float32], Floats]:
    """Return the rows as float32, scaled to length 1, and the lengths that they had."""
    result = np.empty((len(rows), vectors.shape[1]), np.float32)
    lengths = np.empty(len(rows))
    step = _COMPONENTS_AT_ONCE // vectors.shape[1]
    for start in range(0, len(rows), step):
        some = slice(start, start + step)
        block = vectors[rows[some]].astype(np.float64)
        lengths[some] = np.sqrt(np.vecdot(block, block))
        block *= 1 / np.where(lengths[some] > 0, lengths[some], 1)[:, np.newaxis]
        result[some] = block
    return result, lengths


def _read_needed(needed: Any, memories: int) -> list[Integers]:
    if isinstance(needed, Mapping):
        raise TypeError("needed must be a list, with the rows for each query in turn")
    lists = needed.to_pylist() if hasattr(needed, "to_pylist") else needed
    wanted = [read_row_numbers(rows, f"needed[{at}]", memories) for at, rows in enumerate(lists)]
    sizes = list(map(len, wanted))
    if not sizes or 0 in sizes:
        where = f"needed[{sizes.index(0)}] is empty" if sizes else "there are no queries"
        raise ValueError(f"{where}; recall needs queries that each needed something")
    return wanted


def _read_owners(
    owner: Any, asked_by: Any, memories: int, queries: int
) -> tuple[Integers, Integers]:
    if (owner is None) != (asked_by is None):
        raise ValueError("owner and asked_by go together")
    if owner is None:
        return np.zeros(memories, np.int64), np.zeros(queries, np.int64)
    names = to_list(as_column(owner, "owner"))
    numbers = numbered(names + to_list(as_column(asked_by, "asked_by")))
    owners, askers = numbers[: len(names)], numbers[len(names) :]
    if (is_unknown := askers > owners.max(initial=-1)).any():
        raise ValueError(f"asked_by[{np.argmax(is_unknown)}] is the owner of no memory")
    return owners, askers
