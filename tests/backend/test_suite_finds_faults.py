"""For each rule, a store that breaks it fails the test of that rule."""

import pytest

from ebbing.backend import StoredMemory
from ebbing.testing.protocol import ProtocolRules
from ebbing.testing.rows import row, tombstone
from tests.backend.dict_store import DictStore, DictSuite

pytestmark = pytest.mark.one_level

FAULTS = []


def fails(test, *arguments):
    def register(kind):
        FAULTS.append(pytest.param(kind, test, arguments, id=kind.__name__))
        return kind

    return register


@fails(DictSuite.test_an_empty_store_has_no_memories)
class InventsUnknownIds(DictStore):
    def read(self, ids):
        return [StoredMemory(id, self.memories.get(id, {})) for id in ids]


@fails(DictSuite.test_pages_reach_every_memory)
class StopsAtACappedPage(DictStore):
    def pages(self, within):
        yield next(super().pages(within))[:1000]


@fails(DictSuite.test_pages_reach_every_memory)
class ChangesTheTypeOfIds(DictStore):
    def _get(self, ids):
        return [each._replace(id=str(each.id)) for each in super()._get(ids)]


@fails(DictSuite.test_pages_keep_to_the_filter)
class IgnoresTheFilter(DictStore):
    def pages(self, within):
        return super().pages(None)


@fails(DictSuite.test_read_gives_just_the_known_ids_as_pages_do)
class ReadsEverything(DictStore):
    def read(self, ids):
        return super().read(self.memories)


@fails(DictSuite.test_read_gives_just_the_known_ids_as_pages_do)
class ReadsMoreThanItsPages(DictStore):
    def read(self, ids):
        return [StoredMemory(id, fields | {"text": ""}) for id, fields, _ in super().read(ids)]


@fails(DictSuite.test_read_takes_a_whole_batch)
class HidesItsBatchSize(DictStore):
    def read(self, ids):
        return super().read(ids[:100])


@fails(DictSuite.test_write_changes_only_its_keys_and_returns_the_ids)
class DropsOtherKeys(DictStore):
    def write(self, edits):
        self.memories.update({edit.memory.id: edit.apply_to({}) for edit in edits})
        return [edit.memory.id for edit in edits]


@fails(DictSuite.test_write_changes_only_its_keys_and_returns_the_ids)
class ReportsNoWrites(DictStore):
    def write(self, edits):
        return super().write(edits)[:0]


@fails(DictSuite.test_writing_none_clears_a_key)
class IgnoresNone(DictStore):
    def write(self, edits):
        return super().write([edit for edit in edits if None not in edit.values.values()])


@fails(DictSuite.test_fields_may_be_nested)
class IgnoresNestedKeys(DictStore):
    def write(self, edits):
        flat = [{k: v for k, v in edit.values.items() if len(k) == 1} for edit in edits]
        return super().write([e._replace(values=v) for e, v in zip(edits, flat, strict=True)])


@fails(DictSuite.test_delete_takes_only_its_memories_and_returns_the_ids)
class DeletesNothing(DictStore):
    def delete(self, edits):
        return [edit.memory.id for edit in edits]


@fails(DictSuite.test_delete_takes_only_its_memories_and_returns_the_ids)
class DeletesEverything(DictStore):
    def delete(self, edits):
        self.memories.clear()
        return [edit.memory.id for edit in edits]


@fails(DictSuite.test_write_never_brings_back_a_deleted_memory)
@fails(DictSuite.test_an_edit_just_before_an_access_is_written_survives)
@fails(DictSuite.test_a_conditional_write_closes_the_last_window, row(2))
@fails(DictSuite.test_a_conditional_write_closes_the_last_window, tombstone(2))
class ChecksNothing(DictStore):
    def _unchanged(self, edits):
        return edits


@fails(DictSuite.test_a_conditional_write_closes_the_last_window, row(2))
class ReportsSkippedWrites(DictStore):
    def write(self, edits):
        super().write(edits)
        return [edit.memory.id for edit in edits]


@fails(DictSuite.test_any_edit_spares_a_memory_even_while_a_hook_runs)
class ReadsFromACache(DictStore):
    def pages(self, within):
        self.cache = next(super().pages(within)) if not hasattr(self, "cache") else self.cache
        yield self.cache


@pytest.mark.parametrize(("kind", "test", "arguments"), FAULTS)
def test_a_store_that_breaks_a_rule_fails_its_test(kind, test, arguments):
    suite = DictSuite()
    test(suite, suite._place_for(DictStore(), None), *arguments)
    with pytest.raises(AssertionError):
        test(suite, suite._place_for(kind(), None), *arguments)


def test_every_rule_has_a_store_that_breaks_it():
    rules = {test for name, test in vars(ProtocolRules).items() if name.startswith("test_")}
    assert rules <= {fault.values[1] for fault in FAULTS}
