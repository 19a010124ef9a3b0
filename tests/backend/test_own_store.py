"""Four methods are enough, whatever a store's ids, pages and limits are like."""

import asyncio
from uuid import UUID

import pytest

from ebbing.backend import Adapter, Edit, StoredMemory
from ebbing.testing.rows import as_payload, row
from tests.backend.dict_store import DictStore, DictSuite

pytestmark = pytest.mark.one_level


class AwkwardStore(DictStore):
    """It is asynchronous, its pages overlap, and it takes three memories at a time."""

    batch_size = 3

    async def pages(self, within):
        (memories,) = super().pages(within)
        for start in range(0, len(memories), 40):
            yield memories[start : start + 50] + memories[:1]
            yield []

    async def read(self, ids):
        return super().read(await self._within_quota(ids))

    async def write(self, edits):
        return super().write(await self._within_quota(edits))

    async def delete(self, edits):
        return super().delete(await self._within_quota(edits))

    async def _within_quota(self, items):
        await asyncio.sleep(0)
        assert 0 < len(items) <= 3
        return items


class TestPlainStore(DictSuite):
    @pytest.fixture
    def store(self):
        return DictStore()


class TestAwkwardStore(DictSuite):
    is_asynchronous = True

    @pytest.fixture
    def store(self):
        return AwkwardStore()

    def make_id(self, number):
        return "ada", UUID(int=number)


def store_with(*ids, kind=DictStore):
    store = kind()
    store.memories = {id: as_payload(row(0)) for id in ids}
    return store


def test_ids_keep_their_type():
    ids = [7, "7", b"7", UUID(int=7), ("ada", 7)]
    for id in ids:
        memories = Adapter(store_with(*ids))
        assert memories.evict([id]).tolist() == [id]
        assert [each.id for each in memories.tombstones()] == [id]


def test_a_store_may_say_what_its_ids_are():
    store = store_with("7")
    store.normalize_ids = lambda ids: map(str, ids)
    assert Adapter(store).record_access(7).tolist() == ["7"]


def test_a_repeated_memory_is_counted_once():
    memories = Adapter(store_with(*range(90), kind=AwkwardStore))
    assert asyncio.run(memories.asweep()).counts["read"] == 90


def test_an_edit_is_applied_to_a_copy():
    metadata = {"a": 1, "b": None, "state": {"c": 3, "d": 4}}
    values = {("a",): None, ("state", "c"): None, ("state", "e"): 5, ("new", "f"): 6}
    edited = Edit(StoredMemory(1, {}), values, {}).apply_to(metadata)
    assert edited == {"b": None, "state": {"d": 4, "e": 5}, "new": {"f": 6}}
    assert metadata == {"a": 1, "b": None, "state": {"c": 3, "d": 4}}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("delete", None, "DictStore has no method delete"),
        ("write", lambda edits: None, "DictStore: write must return the ids"),
        ("batch_size", 0, "batch_size is 0"),
    ],
)
def test_a_mistake_in_a_store_is_named(name, value, words):
    store = store_with(1)
    setattr(store, name, value)
    with pytest.raises((TypeError, ValueError), match=words):
        Adapter(store).evict([1])
