"""Removes the text that a purged memory leaves in mem0's history and among its entities.

These lie in other databases than the memory, so no transaction covers them all. A purge is first
noted in a table beside the history, and the note stays until its text is gone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ebbing.backend.metadata import Metadata, StoredMemory, id_batches

OWNER_KEYS = ("user_id", "agent_id", "run_id")
_LINKS = "linked_memory_ids"
_NOTES = "ebbing_purges"


def owner_entry(payload: Metadata) -> tuple[str, Any] | tuple[None, None]:
    """Return the first of a memory's keys that names an owner, and its value."""
    for key in OWNER_KEYS:
        if (id := payload.get(key)) not in (None, ""):
            return key, id
    return None, None


class Purges:
    """`read` gives the memories that have some ids, and `entities` those that pass some filters."""

    def __init__(
        self,
        memory: Any,
        read: Callable[[list[Any]], list[StoredMemory]],
        entities: Callable[[Any], Iterator[list[StoredMemory]]],
    ) -> None:
        self._memory, self._read, self._entities = memory, read, entities
        self._collection: str = memory.collection_name

    def begin(self, memories: list[StoredMemory]) -> None:
        """Note the memories that are about to be deleted."""
        notes = [(self._collection, each.id, *owner_entry(each.metadata)) for each in memories]
        with self._history() as history:
            history.execute(
                f"CREATE TABLE IF NOT EXISTS {_NOTES}"
                " (collection, memory_id, owner_key, owner, PRIMARY KEY (collection, memory_id))"
            )
            # mem0 has none, so each deletion would read the whole history.
            history.execute("CREATE INDEX IF NOT EXISTS ebbing_memory_id ON history (memory_id)")
            history.executemany(f"INSERT OR REPLACE INTO {_NOTES} VALUES (?, ?, ?, ?)", notes)

    def finish(self) -> None:
        """Clean up after each noted memory that is gone. The others were spared."""
        if not (owners := self._noted_owners()):
            return
        spared = {each.id for ids in id_batches(list(owners)) for each in self._read(ids)}
        gone = {id: owner for id, owner in owners.items() if id not in spared}
        with self._history() as history:
            history.executemany("DELETE FROM history WHERE memory_id = ?", [(id,) for id in gone])
        self._unlink(gone)
        with self._history() as history:
            history.executemany(
                f"DELETE FROM {_NOTES} WHERE collection = ? AND memory_id = ?",
                [(self._collection, id) for id in owners],
            )

    def _noted_owners(self) -> dict[Any, tuple[Any, Any]]:
        with self._history() as history:
            if not history.execute(f"PRAGMA table_info({_NOTES})").fetchall():
                return {}
            notes = history.execute(
                f"SELECT memory_id, owner_key, owner FROM {_NOTES} WHERE collection = ?",
                [self._collection],
            )
            return {id: (key, owner) for id, key, owner in notes}

    def _unlink(self, gone: dict[Any, tuple[Any, Any]]) -> None:
        """mem0's own way lists the entities for each memory, embeds them again and hides errors."""
        linked = dict.fromkeys(
            entity.id
            for filters in _filters_for(set(gone.values()))
            for page in self._entities(filters)
            for entity in page
            if any(id in gone for id in _links_of(entity.metadata))
        )
        for id in linked:
            store = self._memory.entity_store
            if (entity := store.get(vector_id=id)) is None:  # read again, for the latest links
                continue
            if kept := [each for each in _links_of(entity.payload) if each not in gone]:
                store.update(vector_id=id, vector=None, payload=entity.payload | {_LINKS: kept})
            else:
                store.delete(vector_id=id)

    @contextmanager
    def _history(self) -> Iterator[Any]:
        """Give the history's connection for one transaction, which overwrites what it deletes."""
        with self._memory.db._lock, self._memory.db.connection as history:
            history.execute("PRAGMA secure_delete = ON")
            yield history


def _links_of(payload: Metadata) -> list[Any]:
    links = payload.get(_LINKS)
    return links if isinstance(links, list) else []


def _filters_for(owners: set[tuple[Any, Any]]) -> list[Any]:
    """Return filters that together pass all the entities of some owners."""
    by_key = defaultdict(list)
    for key, owner in owners:
        by_key[key].append(owner)
    if None in by_key:
        return [None]
    return [{key: {"in": batch}} for key, ids in by_key.items() for batch in id_batches(ids)]
