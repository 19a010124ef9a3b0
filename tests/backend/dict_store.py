"""The smallest store, and what `StoreSuite` needs to test it."""

from copy import deepcopy

from ebbing.backend import StoredMemory
from ebbing.testing import StoreSuite


class DictStore:
    def __init__(self):
        self.memories = {}

    def pages(self, within):
        wanted = (within or {}).items()
        yield self._get([id for id, each in self.memories.items() if wanted <= each.items()])

    def read(self, ids):
        return self._get(ids)

    def write(self, edits):
        edits = self._unchanged(edits)
        for edit in edits:
            self.memories[edit.memory.id] = edit.apply_to(edit.memory.metadata)
        return [edit.memory.id for edit in edits]

    def delete(self, edits):
        ids = [edit.memory.id for edit in self._unchanged(edits)]
        for id in ids:
            del self.memories[id]
        return ids

    def _get(self, ids):
        return [StoredMemory(id, deepcopy(self.memories[id])) for id in ids if id in self.memories]

    def _unchanged(self, edits):
        return [each for each in edits if self.memories.get(each.memory.id) == each.memory.metadata]


class DictSuite(StoreSuite):
    def put(self, store, memories):
        store.memories.update({memory.id: memory.metadata for memory in memories})

    def make_id(self, number):
        return number

    def make_filter(self, key, value):
        return {key: value}
