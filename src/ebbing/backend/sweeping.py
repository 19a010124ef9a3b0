"""Any `MetadataStore` as a backend of the sweep."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ebbing.backend.metadata import Edit, Metadata, StoredMemory, id_batches
from ebbing.backend.wrapped import WrappedStore
from ebbing.inputs.column import to_list
from ebbing.inputs.documents import changes_for, keys_to, value_under
from ebbing.inputs.stamps import time_for
from ebbing.inputs.tables import Records, find_fields
from ebbing.inputs.times import read_now
from ebbing.kernels.sweep_fields import FIELDS, Kind
from ebbing.kernels.verdicts import Verdict
from ebbing.sweep._rows import as_rows
from ebbing.sweep.backend import Backend, BeforeCommit, Row, Spared
from ebbing.sweep.documents import DocumentReader
from ebbing.sweep.options import SweepOptions

_DIGEST = "digest"

log = logging.getLogger("ebbing.integrations")


class MetadataBackend(Backend):
    """A row that may be written carries a digest of its metadata, so any edit spares it."""

    log = log

    def __init__(
        self,
        store: WrappedStore,
        options: SweepOptions,
        *,
        within: Any = None,
        will_write: bool = False,
        has_hooks: bool = False,
    ) -> None:
        self.name = store.name
        self._store = store
        self._columns = options.columns
        self._fields = [field for field in options.fields if field != "id"]
        self._reader = DocumentReader(self._columns, self._fields)
        self._within = within
        self._will_write = will_write
        self._has_hooks = has_hooks

    def pages(self) -> Iterator[dict[str, list[Any]]]:
        for page in self._store.pages(self._within):
            if page:
                yield self._by_field(page, self._reader)
        self._reader.refuse_near_misses()

    def guessed_owner(self) -> list[str]:
        return list(self._reader.owner_fields)

    def rows(self, ids: Sequence[Any]) -> list[Row]:
        if self._within:  # a store applies a filter only to its pages
            pages, wanted = self._store.pages(self._within), set(ids)
            memories = [memory for page in pages for memory in page if memory.id in wanted]
        else:
            memories = [memory for batch in id_batches(ids) for memory in self._store.read(batch)]
        columns = self._by_field(memories, DocumentReader(self._columns, self._fields))
        return as_rows(columns, range(len(memories)))

    def clock(self) -> float:
        return read_now(None)

    def update(
        self, rows: list[Row], values: Mapping[str, float | None], before_commit: BeforeCommit
    ) -> Spared:
        return self._write(rows, values, before_commit, self._store.write)

    def delete(self, rows: list[Row], before_commit: BeforeCommit) -> Spared:
        return self._write(rows, {}, before_commit, self._store.delete)

    def _by_field(self, memories: list[StoredMemory], reader: DocumentReader) -> dict[str, Any]:
        documents = [memory.metadata for memory in memories]
        columns = reader.read(documents)
        # The reader only follows paths, so the fields that are functions are called here.
        functions = self._columns.wanted(tuple(self._fields)).indirect
        for field, column in find_fields(Records(documents), self._columns, functions).items():
            columns[field] = to_list(column)
        if self._will_write:
            columns[_DIGEST] = list(map(_digest, documents))
        return {"id": [memory.id for memory in memories]} | columns

    def _write(
        self,
        rows: list[Row],
        values: Mapping[str, float | None],
        before_commit: BeforeCommit,
        send: Callable[[list[Edit]], list[Any]],
    ) -> Spared:
        digests = {row["id"]: row[_DIGEST] for row in rows}
        spared: Spared = dict.fromkeys(digests, Verdict.CHANGED)
        for ids in id_batches(list(digests)):
            memories = self._unchanged(ids, digests)
            if memories and self._has_hooks:
                ids = [memory.id for memory in memories]
                before_commit(ids)
                memories = self._unchanged(ids, digests)  # a hook may take long, so check again
            if memories:
                for id in send([self._edit(memory, values) for memory in memories]):
                    del spared[id]
        return spared

    def _unchanged(self, ids: list[Any], digests: Mapping[Any, int]) -> list[StoredMemory]:
        return [
            each for each in self._store.read(ids) if _digest(each.metadata) == digests[each.id]
        ]

    def _edit(self, memory: StoredMemory, values: Mapping[str, float | None]) -> Edit:
        metadata, columns = memory.metadata, self._columns
        stored = dict(values)
        for field, value in values.items():
            if value is not None and FIELDS[field] is Kind.TIME:
                stored[field] = time_for(value, metadata, columns, field)
        keyed = [field for field in self._fields if isinstance(getattr(columns, field), str)]
        watched = [keys_to(metadata, columns, field) for field in keyed]
        expected = {keys: value_under(metadata, keys) for keys in watched}
        return Edit(memory, changes_for(metadata, columns, stored), expected)


def _digest(metadata: Metadata) -> int:
    return hash(frozenset(map(repr, metadata.items())))  # Chroma gives the keys in any order
