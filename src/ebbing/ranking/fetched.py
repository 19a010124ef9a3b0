"""`Fetched`: the hits that an adapter got from its store, whose stored values fail no search."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np

from ebbing.inputs.column import ColumnData, is_null, to_list
from ebbing.inputs.errors import located, shown
from ebbing.inputs.fields import Columns
from ebbing.inputs.names import UNREADABLE_NAME, normalize_name
from ebbing.inputs.numbers import read_number_list
from ebbing.inputs.tables import Frame, Records, find_fields
from ebbing.inputs.times import WrongUnit, as_datetime, instants_of
from ebbing.kernels.hit_fields import HitFacts, HitRules
from ebbing.kernels.interface import UNREADABLE, Booleans
from ebbing.ranking.judging import judge_hits, read_facts, unreadable_error
from ebbing.ranking.options import STATE_FIELDS, Options


class Rest(Enum):
    """What a store holds beyond the hits that it gave."""

    MORE = auto()  # a deeper fetch may give more
    NOTHING = auto()  # these hits are all that there is
    OUT_OF_REACH = auto()  # there may be more, but a deeper fetch would not give it
    UNKNOWN = auto()  # a short page proves nothing, so the end is a page that has stopped growing


class Fetched(Records):
    """What an adapter's `fetch` returns.

    Parameters
    ----------
    items : list
        The store's own objects, which the hits hand back.
    records : list
        For each item, where `Columns` finds its fields.
    scores : list
        For each item, the store's score.
    rest : Rest, optional
        By default, fewer hits than were asked for are taken to be all that there is.
    id_of : function of an item, optional
        Names a memory in the log.
    own_time_of : function of an item, optional
        The time that the store itself keeps, for a memory whose `created_at` is of no use.
    embeddings : list, optional
        For each item, the store's vector or None. Only a search with `max_overlap` needs them.
    """

    __slots__ = ("embeddings", "id_of", "own_time_of", "rest", "scores")

    def __init__(
        self,
        items: list[Any],
        records: list[Any],
        scores: list[Any],
        rest: Rest | None = None,
        *,
        id_of: Callable[[Any], Any] | None = None,
        own_time_of: Callable[[Any], Any] | None = None,
        embeddings: list[Any] | None = None,
    ) -> None:
        super().__init__(records, items)
        self.scores = scores
        self.rest = rest
        self.id_of = id_of
        self.own_time_of = own_time_of
        self.embeddings = embeddings

    def read(self, options: Options) -> dict[str, ColumnData]:
        """Return the fields that ranking needs, as they are stored."""
        required = ("importance",) if self.own_time_of else ("importance", "created_at")
        fields = find_fields(self, options.columns, options.fields, required)
        return fields | {"similarity": self.scores}

    def mend(self, fields: Mapping[str, ColumnData], options: Options) -> dict[str, ColumnData]:
        """Return the fields, with the reading that hides nothing in place of each bad value."""
        mended = self._without_unreadable(fields, options.columns)
        if "memory_type" in fields:
            names = [normalize_name(value) for value in to_list(fields["memory_type"])]
            is_bad = np.array([name == UNREADABLE_NAME for name in names], np.bool_)
            mended["memory_type"] = self._replace(fields, "memory_type", is_bad, None)
        if "importance" in fields:
            numbers = read_number_list(to_list(fields["importance"]))
            is_bad = ~((numbers >= 0) & (numbers <= 1))
            mended["importance"] = self._replace(fields, "importance", is_bad, 1.0)

        times = self._usable_times(mended, options.columns)
        if not any(times) and len(times):
            error = unreadable_error("created_at", 0, fields, options.columns)
            if isinstance(error, WrongUnit):  # the fault is in the options, and not in a memory
                raise error
        if math.isnan(options.missing_age_days):
            # An undated hit counts as new. It loses its subject, so that it replaces no other.
            subjects = to_list(mended.get("subject", [None] * len(times)))
            mended["subject"] = [time and each for time, each in zip(times, subjects, strict=True)]
            for row in [row for row, time in enumerate(times) if time is None]:
                self.log_unreadable(
                    "created_at", row, to_list(fields.get("created_at", times))[row]
                )
            times = [time or as_datetime(options.now) for time in times]
        return mended | {"created_at": times}

    def current_rows(self, columns: Columns, now: float) -> list[int]:
        """Return the positions of the hits that are not evicted, expired or superseded."""
        fields = self._without_unreadable(find_fields(self, columns, STATE_FIELDS), columns)
        facts, rules = read_facts(fields, columns, len(self)), HitRules(now, missing_age_days=0.0)
        standing = judge_hits(facts, np.ones(len(self)), rules, fields, columns).standing
        rows: list[int] = np.flatnonzero(standing > 0).tolist()
        return rows

    def _without_unreadable(
        self, fields: Mapping[str, ColumnData], columns: Columns
    ) -> dict[str, ColumnData]:
        facts = read_facts(fields, columns, len(self))
        return dict(fields) | {
            field: self._replace(fields, field, getattr(facts, field) == UNREADABLE, None)
            for field in HitFacts.__slots__
            if field in fields
        }

    def _usable_times(self, fields: Mapping[str, ColumnData], columns: Columns) -> list[Any]:
        """Return each hit's `created_at`, else the store's own time, else its `updated_at`."""
        choices = [
            fields.get("created_at"),
            list(map(self.own_time_of, self.items)) if self.own_time_of else None,
            find_fields(self, columns, ("updated_at",)).get("updated_at"),
        ]
        best = np.full(len(self), np.nan)
        for column in choices:
            if column is not None:
                best = np.where(
                    np.isfinite(best), best, instants_of(column, columns.unit, columns.zone)
                )
        return [as_datetime(each) if math.isfinite(each) else None for each in best.tolist()]

    def _replace(
        self, fields: Mapping[str, ColumnData], field: str, is_bad: Booleans, reading: Any
    ) -> list[Any]:
        values = to_list(fields[field]).copy()
        for row in np.flatnonzero(is_bad).tolist():
            self.log_unreadable(field, row, values[row])
            values[row] = reading
        return values

    def log_unreadable(self, field: str, row: int, value: Any) -> None:
        memory = f"the memory {shown(self.id_of(self.items[row]))}" if self.id_of else "a memory"
        _log_once(memory, field, "missing" if is_null(value) else shown(value))


def refuse_value(table: Records | Frame, field: str, row: int, value: Any, wanted: str) -> None:
    """Raise for a value that cannot be used. An adapter's is only logged, and counts as a null."""
    if not isinstance(table, Fetched):
        raise ValueError(f"{located(field, row, value)}; it must be {wanted}")
    table.log_unreadable(field, row, value)


@lru_cache(4096)
def _log_once(memory: str, field: str, value: str) -> None:
    from logging import getLogger  # slow to import

    getLogger("ebbing.integrations").warning(
        "the %s of %s is %s, which cannot be used; it was ranked without it", field, memory, value
    )
