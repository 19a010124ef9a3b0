"""`MetadataStore`: all that an adapter asks of a store that keeps a dict for each memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from ebbing.inputs.documents import Keys

Metadata: TypeAlias = dict[str, Any]

PAGE_ROWS = 5000
# Memories are read again and written this many at a time, to keep the time between the two short.
WRITE_ROWS = 250


class StoredMemory(NamedTuple):
    id: Any
    metadata: Metadata
    version: Any = None  # whatever the store needs to tell later whether the memory has changed


class Edit(NamedTuple):
    memory: StoredMemory  # as `read` returned it
    values: Mapping[Keys, Any]  # None removes a key
    expected: Mapping[Keys, Any]  # what must still hold, for a store that has no versions


class MetadataStore(Protocol):
    """Reads and writes metadata, and never a text or an embedding."""

    name: str  # for errors and the log

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        """Yield every memory, or those that pass a filter in the store's own form."""

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        """Return the memories that have these distinct ids. Unknown ids are left out."""

    def write(self, edits: list[Edit]) -> list[Any]:
        """Make the edits and return their ids. If possible, skip memories that have changed."""

    def delete(self, edits: list[Edit]) -> list[Any]:
        """As `write`, but delete the memories."""


def id_batches(ids: Sequence[Any]) -> Iterator[list[Any]]:
    distinct = list(dict.fromkeys(ids))
    return (distinct[at : at + WRITE_ROWS] for at in range(0, len(distinct), WRITE_ROWS))
