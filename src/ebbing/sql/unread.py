"""Reads just enough of the rows that are not due for the guards to decide."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress, groupby
from typing import Any

import sqlalchemy as sa

from ebbing.kernels.interface import MICROS_PER_DAY
from ebbing.sql import target as paging
from ebbing.sql.constraints import indexed_columns
from ebbing.sql.dialects.base import Condition
from ebbing.sql.target import Target
from ebbing.sql.time_column import TimeColumn
from ebbing.sweep.backend import RowsByField
from ebbing.sweep.census import Census

# Enough to tell that a table is not small, and nearly always to meet an access if it records any.
_SAMPLE_ROWS = 300
# Beyond this many owners, leaving out the others' rows costs more than it saves.
_MOST_LISTED = 10_000

# Returns the owners that are still in doubt, each with a guess at the rows that would settle it.
InDoubt = Callable[[], dict[Any, int]]


class UnreadRows:
    def __init__(self, target: Target, is_unread: Condition, an_id_of: dict[Any, Any]) -> None:
        """`an_id_of` has the id of some row of each owner that was met."""
        self._target = target
        self._is_unread = is_unread
        self._an_id_of = an_id_of
        self._owner = target.column.get("owner")

    def add_to(self, census: Census) -> None:
        if census.is_guarded:
            for page in self._search(census.shortfalls):
                census.count_unread(page)
            if census.not_seen_active():
                hint = self._may_be_active()
                for page in self._search(lambda: dict.fromkeys(census.not_seen_active(), 1), hint):
                    census.look_at_unread(page)
            braked = census.braked()
            if self._owner is not None and braked.all() and len(braked) <= _MOST_LISTED:
                is_theirs = self._is_owned_by(census.owners(braked))
                self._sample(census, 1, is_theirs.is_not(sa.true()))
        if (census.is_guarded and census.is_small()) or not census["accessed"].any():
            self._sample(census, _SAMPLE_ROWS)

    def _is_owned_by(self, owners: list[Any]) -> Condition:
        column = self._target.column["owner"]
        is_listed = column.in_([owner for owner in owners if owner is not None])
        return is_listed | column.is_(None) if None in owners else is_listed

    def _sample(self, census: Census, size: int, *where: Condition) -> None:
        query = self._target.select.where(self._is_unread, *where).limit(size)
        if rows := self._target.dialect.fetch(query):
            census.look_at_unread(self._target.by_field(rows))

    def _search(self, in_doubt: InDoubt, *where: Condition) -> Iterator[RowsByField]:
        """Yield each row of the owners in doubt at most once, until none is or no row is left."""
        seen: set[Any] = set()
        finished: set[Any] = set()
        if in_doubt() and self._is_indexed:
            for page in self._through_the_index(in_doubt, finished, where):
                yield _without(page, seen)
                seen.update(page["id"])

        def left() -> dict[Any, int]:
            return {owner: rows for owner, rows in in_doubt().items() if owner not in finished}

        last, size = None, 0
        while wanted := left():
            size = min(max(4 * size, 100 + math.ceil(1.1 * sum(wanted.values()))), paging.PAGE_ROWS)
            is_listed = self._owner is not None and len(wanted) <= _MOST_LISTED
            theirs = [self._is_owned_by(list(wanted))] if is_listed else []
            # The newest rows are the likeliest to be live and in use.
            page = self._target.page_before(last, size, self._is_unread, *theirs, *where)
            yield _without(page, seen)
            if len(page["id"]) < size:
                return
            last = page["id"][-1]

    def _through_the_index(
        self, in_doubt: InDoubt, finished: set[Any], where: tuple[Condition, ...]
    ) -> Iterator[RowsByField]:
        """Read a few rows of each owner, and then more. Note the owners that have no more."""
        taken: dict[Any, int] = {}
        while True:
            sizes = {
                owner: _rounded_up(max(taken.get(owner, 0) + rows, 3 * taken.get(owner, 0)))
                for owner, rows in in_doubt().items()
                if owner is not None and owner not in finished
            }
            sizes = {owner: size for owner, size in sizes.items() if size <= paging.PAGE_ROWS}
            if not sizes:
                return
            taken |= sizes
            for size, alike in groupby(sorted(sizes, key=sizes.__getitem__), sizes.__getitem__):
                owners, step = list(alike), min(paging.PAGE_ROWS // size, self._target.ids.most_ids)
                for some in (owners[at : at + step] for at in range(0, len(owners), step)):
                    page = self._newest_of_each(some, size, where)
                    found = Counter(page["owner"])
                    finished.update(owner for owner in some if found[owner] < size)
                    yield page

    def _newest_of_each(
        self, owners: list[Any], size: int, where: tuple[Condition, ...]
    ) -> RowsByField:
        target, column = self._target, self._target.column["owner"]
        known = sa.select(column.label("owner")).where(
            *target.scope, target.ids.among([self._an_id_of[owner] for owner in owners])
        )
        each = known.correlate(None).subquery()
        # Unlike an equality, a range makes both planners walk the index, and from its end.
        some = (
            target.select.where(column.between(each.c.owner, each.c.owner), self._is_unread, *where)
            .order_by(column.desc())
            .limit(size)
            .correlate(each)
        )
        query = target.dialect.for_each(each, some, target.select, target.ids.columns)
        return target.read(query)

    @cached_property
    def _is_indexed(self) -> bool:
        return self._owner is not None and self._owner.name in indexed_columns(self._target)

    def _may_be_active(self) -> Condition:
        """Narrow down the rows that were used within `idle_days`. The kernel then decides."""
        target, options = self._target, self._target.options
        fields = target.column.keys() & {"updated_at", "created_at", "last_accessed_at"}
        # Comparing times as text ignores their zones, hence the extra day.
        first = max(options.now - (options.idle_days + 1) * MICROS_PER_DAY, MICROS_PER_DAY)
        return sa.or_(*[TimeColumn(target, field).may_be_after(first) for field in sorted(fields)])


def _rounded_up(rows: int) -> int:
    """Round to one of few sizes, since the owners that want the same one share a query."""
    return math.ceil(1.5 ** math.ceil(math.log(rows, 1.5)))


def _without(page: RowsByField, seen: set[Any]) -> RowsByField:
    if seen.isdisjoint(page["id"]):
        return page
    is_new = [id not in seen for id in page["id"]]
    return {field: list(compress(values, is_new)) for field, values in page.items()}
