"""Queries as a log of hits: a row for each memory that a search returned."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ebbing.backtest.history import BATCH_HITS, HitBatch, Needs, ages_at, numbered
from ebbing.inputs.column import ColumnData, shared_length, to_floats, value_at
from ebbing.inputs.errors import bad_value, listed, located
from ebbing.inputs.fields import Columns, Place
from ebbing.inputs.flags import read_flag_field
from ebbing.inputs.hints import Table
from ebbing.inputs.ids import read_ids
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.numbers import read_number_field
from ebbing.inputs.parameters import read_choice
from ebbing.inputs.tables import Frame, Records, as_table, find_field, find_name, read_fields
from ebbing.inputs.times import read_instants
from ebbing.kernels.interface import Booleans, Floats, Integers
from ebbing.ranking.policy import Decay
from ebbing.ranking.scores import DISTANCES, NORMALIZERS, read_similarities, reversed_scores

# Rows of one query that were logged further apart than this are separate askings of it.
_SAME_ASKING_MICROS = 1e6
# A log with this many steps from a worse hit to a better, and none back, is declared wrongly.
_SURELY_REVERSED = 10
_USUAL_FIELDS = {
    "queries": "query",
    "asked_at": "asked_at",
    "needed": "needed",
    "asked_by": "owner",
}


class LoggedHistory:
    """A `History` in which each query chooses among the hits that were logged for it."""

    def __init__(
        self,
        hits: Table,
        columns: Columns,
        named: Mapping[str, Place],
        distance: str | None,
        normalize: str | None,
    ) -> None:
        """`named` says, by the name of `ranking`'s argument, where the log's own fields are."""
        fields = _read_fields(as_table(hits), columns, named)
        is_needed = _read_flags(fields, "needed")
        if not is_needed.any():
            raise ValueError("no hit was needed; recall needs queries that needed something")
        scores = _read_scores(fields["similarity"], is_needed)
        created = read_instants(fields["created_at"], "created_at", columns.unit, columns.zone)
        times = read_instants(fields["asked_at"], "asked_at", columns.unit, columns.zone)
        self._types = TypeCodes(fields.get("memory_type", [None] * len(times)))
        self.importance = (
            to_floats(read_number_field(fields["importance"])) if "importance" in fields else None
        )
        owner = _numbers(fields, "owner") if "owner" in fields else np.zeros(len(times), int)
        asking, first_row = _askings(_numbers(fields, "query"), owner, times)
        self._ages = ages_at(created, times[first_row][asking])

        # Askings that needed nothing have no recall. The others are numbered in order of time.
        kept = np.unique(asking[is_needed])
        kept = kept[np.lexsort((first_row[kept], times[first_row[kept]]))]
        number = np.full(len(first_row), -1)
        number[kept] = np.arange(len(kept))
        query = number[asking]
        rows = np.argsort(query, kind="stable")[np.count_nonzero(query < 0) :]
        needed_rows = rows[is_needed[rows]]
        self.asked_by = owner[first_row[kept]]
        self.needs = Needs(query[needed_rows], self._ages[needed_rows], self._types[needed_rows])
        self._need = np.full(len(query), -1)
        self._need[needed_rows] = np.arange(len(needed_rows))
        self._rows = rows[~np.isnan(scores[rows])]
        self._offsets = np.searchsorted(query[self._rows], np.arange(len(kept) + 1))
        self._similarity = _similarities(scores[self._rows], self._offsets, distance, normalize)
        if "pinned" in fields:
            self._ages[_read_flags(fields, "pinned")] = 0
        self.max_hits = int(np.diff(self._offsets).max())

    def batches(
        self, queries: Integers, k: int, type_groups: Integers, decays: Sequence[Decay] = ()
    ) -> Iterator[HitBatch]:
        sizes = np.diff(self._offsets)
        batch = sizes[queries].cumsum() // BATCH_HITS
        for some in np.split(queries, np.flatnonzero(np.diff(batch)) + 1):
            offsets = np.append(0, sizes[some].cumsum())
            shifts = (self._offsets[some] - offsets[:-1]).repeat(sizes[some])
            places = shifts + np.arange(offsets[-1])
            rows = self._rows[places]
            yield HitBatch(
                queries=some,
                offsets=offsets,
                similarity=self._similarity[places],
                age_days=self._ages[rows],
                types=self._types[rows],
                importance=None if self.importance is None else self.importance[rows],
                need=self._need[rows],
            )


def _read_fields(
    table: Records | Frame, columns: Columns, named: Mapping[str, Place]
) -> dict[str, ColumnData]:
    """Read the fields that `rerank` would, and those that only a log has."""
    if not len(table):
        raise ValueError("there are no hits")
    usual, names = Columns(), table.names()
    if columns.similarity == usual.similarity and not find_name("similarity", names):
        columns = dataclasses.replace(columns, similarity=find_name("score", names) or "similarity")
    if columns.similarity is None or columns.created_at is None:
        raise ValueError("logged hits need a similarity and a created_at; name them in Columns")
    fields = read_fields(
        table,
        columns,
        ["similarity", "created_at", "memory_type", "importance", "pinned"],
        optional=["pinned"],
        sparse=["memory_type"] if columns.memory_type == usual.memory_type else [],
    )
    if named["asked_by"] is None:
        named = {**named, "asked_by": columns.owner or find_name("asked_by", names)}
    for argument, field in _USUAL_FIELDS.items():
        place = field if named[argument] is None else named[argument]
        if (column := find_field(table, place, argument)) is not None:
            fields[field] = column
        elif argument != "asked_by" or named[argument] is not None:
            raise ValueError(
                f"no hit has the field {place!r}. The fields there are: "
                f"{listed(names)}. Name the right one with {argument}=..."
            )
    shared_length(**fields)
    return fields


def _read_flags(fields: dict[str, ColumnData], name: str) -> Booleans:
    flags = to_floats(read_flag_field(fields[name]))
    if (is_bad := (flags != 0) & (flags != 1) & ~np.isnan(flags)).any():
        row = int(np.argmax(is_bad))
        raise ValueError(
            f"{located(name, row, value_at(fields[name], row))}; it must be true or false"
        )
    return np.equal(flags, 1)


def _read_scores(column: ColumnData, is_needed: Booleans) -> Floats:
    """Only a needed memory may have no score, which says that the search missed it."""
    scores = to_floats(read_number_field(column))
    if (is_bad := np.isinf(scores) | (np.isnan(scores) & ~is_needed)).any():
        row = int(np.argmax(is_bad))
        raise bad_value("similarity", row, value_at(column, row))
    return scores


def _similarities(
    scores: Floats, offsets: Integers, distance: str | None, normalize: str | None
) -> Floats:
    """Convert each query's run of scores as `rerank` would."""
    if distance is not None:
        distance = read_choice(distance, "distance", DISTANCES)
        scores, _ = read_similarities(scores, distance, None)
    is_inner = np.ones(len(scores) + 1, np.bool_)
    is_inner[offsets] = False
    steps = np.diff(scores)[is_inner[1:-1]]
    if np.count_nonzero(steps > 0) >= _SURELY_REVERSED and not (steps < 0).any():
        raise reversed_scores(distance)
    if normalize is not None:
        convert = NORMALIZERS[read_choice(normalize, "normalize", NORMALIZERS)]
        for run in filter(len, np.split(scores, offsets[1:-1])):
            run[:] = convert(run)
    return scores


def _numbers(fields: dict[str, ColumnData], name: str) -> Integers:
    ids = read_ids(fields[name], name)
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))  # a query's rows tend to adjoin
    return numbered(ids[starts].tolist()).repeat(np.diff(starts, append=len(ids)))


def _askings(query: Integers, owner: Integers, times: Floats) -> tuple[Integers, Integers]:
    """Return a number for each row's asking of its query, and each asking's earliest row."""
    order = np.lexsort((times, query, owner))
    is_first = np.append(
        True,
        (np.diff(query[order]) != 0)
        | (np.diff(owner[order]) != 0)
        | (np.diff(times[order]) > _SAME_ASKING_MICROS),
    )
    asking = np.empty(len(order), np.int64)
    asking[order] = is_first.cumsum() - 1
    return asking, order[is_first]
