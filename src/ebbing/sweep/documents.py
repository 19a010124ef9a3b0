"""Reads a backend's fields out of documents, such as metadata or JSON, a page at a time."""

from collections.abc import Collection
from typing import Any

from ebbing.inputs.absent import AbsentFields
from ebbing.inputs.column import ColumnData, to_list
from ebbing.inputs.fields import Columns
from ebbing.inputs.near_miss import (
    could_be,
    mark_near_misses,
    near_misses,
    near_misses_by_field,
    unclaimed,
)
from ebbing.inputs.tables import Frame, Records, find_field
from ebbing.inputs.unreadable import Unreadable
from ebbing.sweep.owners import guess_owner


class DocumentReader:
    """Reads fields for a sweep. A key that no document has yet is null."""

    def __init__(self, columns: Columns, fields: list[str]) -> None:
        self._columns = columns
        self._wanted = columns.wanted(tuple(fields))
        self._absent = list(self._wanted.fields)
        self._names: dict[Any, None] = {}
        self._near_misses: dict[str, str] = {}  # by absent field
        self.owner_fields: dict[str, None] = {}  # those that have stood in for an unnamed owner

    def read(self, documents: list[Any]) -> dict[str, list[Any]]:
        """Return a list of values for every field, as `skip_near_misses` leaves them.

        If no owner is named and some document has a field that stands in for it, that is added.
        """
        table, seen = Records(documents), set[str]()
        found = table.find(self._wanted, seen)
        self._absent = [field for field in self._absent if not _is_there(found.get(field))]
        if self._absent:
            self._note_near_misses(table)
        skip_near_misses(found, table, self._columns, self._wanted.fields, seen)
        page = {
            field: to_list(found[field]) if field in found else [None] * len(documents)
            for field in self._wanted.fields
        }
        if (owner := guess_owner(table, self._columns, seen)).column is not None:
            self.owner_fields.update(dict.fromkeys(owner.names))
            page["owner"] = to_list(owner.column)
        return page

    def refuse_near_misses(self, required: Collection[str] = ()) -> None:
        """Refuse each field that no document has, if it has a near miss or is `required`.

        Call this once every page has been read, and before anything is written.
        """
        if refused := [
            field
            for field in self._absent
            if field in self._near_misses or (field in required and self._names)
        ]:
            names = list(self._names)
            raise AbsentFields(refused, self._columns, names, near_misses=self._near_misses)

    def _note_near_misses(self, table: Records) -> None:
        names = table.names()
        self._names.update(dict.fromkeys(names))
        spare = unclaimed(names, self._columns)
        for field in self._absent:
            for name in near_misses(str(getattr(self._columns, field)), spare):
                if could_be(field, _readable_values(table, name), self._columns):
                    self._near_misses.setdefault(field, name)


def skip_near_misses(
    found: dict[str, ColumnData],
    table: Records | Frame,
    columns: Columns,
    fields: Collection[str],
    names: Collection[str],
) -> None:
    """Make a row unreadable if a field that would protect it lies under one of `names` instead."""
    by_field = near_misses_by_field(columns, fields, names)
    values = {name: _readable_values(table, name) for near in by_field.values() for name in near}
    mark_near_misses(found, by_field, values, columns)


def _readable_values(table: Records | Frame, name: str) -> ColumnData:
    """Return the values under a name, with None for the rows of broken JSON."""
    column = find_field(table, name, name)
    if isinstance(column, list):
        return [None if isinstance(value, Unreadable) else value for value in column]
    return [None] * len(table) if column is None else column


def _is_there(column: ColumnData | None) -> bool:
    """A broken document gives every field an unreadable value, and so shows none to be there."""
    kinds = set() if column is None else set(map(type, to_list(column)))
    return bool(kinds - {Unreadable, type(None)} if Unreadable in kinds else kinds)
