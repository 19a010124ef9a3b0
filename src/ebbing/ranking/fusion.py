"""Merges the hits of several searches, such as one by keywords and one by vectors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ebbing.inputs.column import ColumnData, is_null, to_list
from ebbing.inputs.errors import shown
from ebbing.inputs.fields import Columns, Wanted, require_columns
from ebbing.inputs.hints import Number, Table
from ebbing.inputs.parameters import WEIGHT, read_choice, read_number
from ebbing.inputs.tables import Frame, Records, as_table, find_fields
from ebbing.kernels.interface import Floats
from ebbing.ranking._merging import Merger
from ebbing.ranking.options import DEFAULT_COLUMNS, Options
from ebbing.ranking.scores import DISTANCES, read_similarities

_FIELDS = ("id", "similarity")
_USAGE = "fuse takes a list of hit lists, such as [vector_hits, keyword_hits]"


class Fused(Records):
    """The caller's own hits, one for each id, best first.

    Attributes
    ----------
    similarity : ndarray
        The fused score of each, from 0 to 1.
    list_lengths : list of int
        How many hits each list had.
    """

    __slots__ = ("_repeat_rows", "_repeats", "columns", "list_lengths", "similarity")

    def __init__(self, merger: Merger, list_lengths: list[int], columns: Columns) -> None:
        super().__init__(merger.items)
        self.similarity: Floats = merger.scores
        self._repeats, self._repeat_rows = merger.repeats, merger.repeat_rows
        self.list_lengths = list_lengths
        self.columns = columns

    def __repr__(self) -> str:
        return f"<{len(self)} hits, fused from lists of {self.list_lengths}>"

    def find(self, wanted: Wanted, seen: set[str] | None = None) -> dict[str, ColumnData]:
        """Take each field from the first list whose hit has it, so that no pin is missed."""
        found: dict[str, Any] = wanted.finder.find(self.records, seen)
        for field, repeated in wanted.finder.find(self._repeats, seen).items():
            if field not in found:
                found[field] = [None] * len(self.records)
            values = found[field]
            for row, value in zip(self._repeat_rows, repeated, strict=True):
                if type(values[row]) is not str and is_null(values[row]):
                    values[row] = value
        return found

    def read(self, options: Options) -> dict[str, ColumnData]:
        """Return the fields that ranking needs."""
        if options.distance is not None:
            raise ValueError("fused scores are similarities; give distance to fuse alone")
        fields = find_fields(self, options.columns, options.fields, ("created_at", "importance"))
        fields["similarity"] = self.similarity
        return fields


def fuse(
    lists: Iterable[Table],
    *,
    weights: Sequence[Number] | None = None,
    distance: Sequence[str | None] | None = None,
    columns: Columns = DEFAULT_COLUMNS,
) -> Fused:
    """Merge lists of hits by id, into one table for `rerank` or `briefing`.

    Each list's scores are scaled from its worst (0) to its best (1), or are all 1 if they are
    equal. A hit's fused score is its mean over the lists, with 0 for a list that lacks it.

    Parameters
    ----------
    lists : list of tables
        Each needs `id` and `similarity`. A hit that is in several lists comes back as the object
        of the first.
    weights : list of numbers, optional
        One for each list. By default the lists count equally.
    distance : list, optional
        One for each list: None for a similarity, or a `distance` of `rerank`.
    columns : Columns
        Where the fields are, in every list.
    """
    if isinstance(lists, Mapping | str) or not isinstance(lists, Iterable):
        raise TypeError(_USAGE)
    tables = [_as_list(each) for each in lists]
    if require_columns(columns).id is None or columns.similarity is None:
        raise ValueError("fuse needs each hit's id and similarity; neither may be None")
    shares = _read_shares(weights, len(tables))
    distances = _one_for_each(distance, "distance", len(tables), None)

    lengths = list(map(len, tables))
    merger = Merger(sum(lengths))
    for position, table in enumerate(tables):
        try:
            ids, scores = _read_list(table, distances[position], columns)
            items = table.rows(range(len(table))) if isinstance(table, Frame) else table.items
            merger.add(ids, items, scores, shares[position])
        except TypeError as error:  # as when one hit stands where a list should
            raise TypeError(f"{_USAGE}, but in lists[{position}], {error}") from None
        except ValueError as error:
            raise ValueError(f"in lists[{position}], {error}") from None
    merger.sort()
    return Fused(merger, lengths, columns)


def _as_list(hits: Table) -> Records | Frame:
    try:
        return as_table(hits)
    except TypeError as error:
        raise TypeError(f"{_USAGE}, but {error}") from None


def _read_list(table: Records | Frame, distance: Any, columns: Columns) -> tuple[list[Any], Floats]:
    """Return the ids and the similarities."""
    if isinstance(table, Fused):
        raise ValueError("the hits are fused already; give all the lists to one fuse")
    declared = None if distance is None else read_choice(distance, "distance", DISTANCES)
    fields = find_fields(table, columns, _FIELDS, _FIELDS)
    return to_list(fields["id"]), read_similarities(fields["similarity"], declared, None)[0]


def _read_shares(weights: Any, count: int) -> list[float]:
    if weights is None:
        return [1 / count] * count if count else []
    given = _one_for_each(weights, "weights", count, 1.0)
    numbers = [read_number(each, f"weights[{at}]", WEIGHT) for at, each in enumerate(given)]
    if not (total := sum(numbers)):
        raise ValueError("weights are all 0; at least one list must count")
    return [number / total for number in numbers]


def _one_for_each(values: Any, name: str, count: int, default: Any) -> list[Any]:
    if values is None:
        return [default] * count
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    if not is_list or len(entries := list(values)) != count:
        raise ValueError(f"{name} is {shown(values)}; it must list {count}, one for each hit list")
    return entries
