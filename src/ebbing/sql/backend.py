"""A SQL table as a backend of the sweep."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from ebbing.kernels.sweep_fields import FIELDS, Kind
from ebbing.sql import places
from ebbing.sql.database import clock, fetch
from ebbing.sql.due import DueRows, can_narrow
from ebbing.sql.stamps import EXAMPLES, Stamp
from ebbing.sql.target import Target
from ebbing.sql.writing import Writer
from ebbing.sweep.backend import Backend, BeforeCommit, Row, RowsByField, Spared
from ebbing.sweep.census import Census


class SqlBackend(Backend):
    log = logging.getLogger("ebbing.sql")

    def __init__(self, target: Target) -> None:
        self.name = target.name
        self._target = target
        self._writer = Writer(target)
        self._stamps: dict[str, Stamp] = {}
        # Looking for a tombstone to copy the form of its time from could take a full scan.
        self._seen: dict[str, list[Any]] = {}

    def pages(self) -> Iterator[RowsByField]:
        times = self._seen.setdefault("evicted_at", [])
        for page in self._due.pages() if self._due else self._target.pages():
            times += islice(filter(None, page.get("evicted_at", ())), EXAMPLES - len(times))
            yield page
        # A wrong path would make all the rows one owner, and leave each tenant unguarded.
        self._target.documents.refuse_near_misses(required=["owner"])

    def count_unread(self, census: Census) -> None:
        if self._due:
            self._due.unread().add_to(census)

    def rows(self, ids: Sequence[Any]) -> list[Row]:
        target, key, rows = self._target, self._target.key, []
        for start in range(0, len(ids), key.most_ids):
            query = target.select.where(key.given(ids[start : start + key.most_ids]))
            rows += target.as_rows(fetch(target.connection, query.order_by(*key.columns)))
        target.documents.refuse_near_misses()
        return rows

    def clock(self) -> float:
        return clock(self._target.connection)

    def update(
        self, rows: list[Row], values: Mapping[str, float | None], before_commit: BeforeCommit
    ) -> Spared:
        target = self._target
        new = {target.place[field]: self._spelled(field, value) for field, value in values.items()}
        return self._writer.update(places.update(target.catalog, new), rows, before_commit)

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        return self._writer.delete(rows, before_commit)

    @cached_property
    def _due(self) -> DueRows | None:
        return DueRows(self._target) if can_narrow(self._target) else None

    def _spelled(self, field: str, value: float | None) -> Any:
        if FIELDS[field] is not Kind.TIME:
            return value
        if field not in self._stamps:
            self._stamps[field] = Stamp(self._target, field, self._seen.get(field))
        stamp = self._stamps[field]
        return stamp.nothing() if value is None else stamp(value)
