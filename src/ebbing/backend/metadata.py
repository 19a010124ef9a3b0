"""`MetadataStore`: all that an adapter asks of a store that keeps a dict for each memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from ebbing.inputs.documents import Keys, patch_of, patched

Metadata: TypeAlias = dict[str, Any]

PAGE_ROWS = 5000
# Memories are read again and written this many at a time, to keep the time between the two short.
WRITE_ROWS = 250


class StoredMemory(NamedTuple):
    """One memory, as a store gives it.

    Attributes
    ----------
    id
        Any hashable value.
    metadata : dict
        Its fields, as plain data.
    version : optional
        Whatever the store needs to tell later whether the memory has changed.
    """

    id: Any
    metadata: Metadata
    version: Any = None


class Edit(NamedTuple):
    """A change to one memory. A path is a tuple of keys, such as ``("state", "evicted_at")``.

    Attributes
    ----------
    memory : StoredMemory
        As `read` returned it.
    values : dict
        The new value under each path. None removes the key.
    expected : dict
        The value that each path must still have, for a store that has no versions. None stands
        for a null or an absent key. It is empty for an access, which may follow any other edit.
    """

    memory: StoredMemory
    values: Mapping[Keys, Any]
    expected: Mapping[Keys, Any]

    def apply_to(self, metadata: Metadata) -> Metadata:
        """Return a copy of some metadata, with this edit made."""
        return patched(metadata, patch_of(metadata, self.values))


class MetadataStore(Protocol):
    """The four methods that `Adapter` needs. Each may be blocking or asynchronous.

    A store need not inherit from this. It may also have any of these.

    Attributes
    ----------
    name : str
        For errors and the log. The default is the name of its class.
    batch_size : int
        The most memories that one `read`, `write` or `delete` can take. It is 250 by default,
        and a larger one changes nothing.
    normalize_ids : callable
        Turns a list of ids, as a caller typed them, into a list of the store's own. Without it,
        ids reach the store as they are.
    """

    def pages(self, within: Any) -> Iterator[list[StoredMemory]]:
        """Yield every memory or, unless `within` is None, those that pass the store's own filter.

        Pages may be of any size, and may repeat a memory.
        """

    def read(self, ids: list[Any]) -> list[StoredMemory]:
        """Return the memories that have these distinct ids. Unknown ids are left out."""

    def write(self, edits: list[Edit]) -> list[Any]:
        """Make the edits and return their ids. If possible, skip memories that have changed."""

    def delete(self, edits: list[Edit]) -> list[Any]:
        """As `write`, but delete the memories."""


def id_batches(ids: Sequence[Any]) -> Iterator[list[Any]]:
    distinct = list(dict.fromkeys(ids))
    return (distinct[at : at + WRITE_ROWS] for at in range(0, len(distinct), WRITE_ROWS))
