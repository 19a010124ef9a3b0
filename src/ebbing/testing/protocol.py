"""The rules of `MetadataStore`, each checked on the store's own methods."""

import pytest

from ebbing.backend import Edit
from ebbing.testing.rows import of, row, tombstone
from ebbing.testing.store_place import StorePlace

# More than the 100, 300 or 1,000 rows at which hosted stores cut off an answer.
_MANY = 1100
_AWKWARD_TEXT = 'it\'s "x" OR 1=1; -- \\ $ne %s {é} \n 😀'


class ProtocolRules:
    def test_an_empty_store_has_no_memories(self, place: StorePlace) -> None:
        assert (place.everything(), place.read([1])) == ({}, [])

    def test_pages_reach_every_memory(self, place: StorePlace) -> None:
        place.put([row(id) for id in range(_MANY)])
        assert sorted(place.everything()) == list(range(_MANY))

    def test_pages_keep_to_the_filter(self, place: StorePlace) -> None:
        if (within := place.make_filter("tenant", "ada")) is None:
            pytest.skip("make_filter is not defined")
        place.put(of("ada", [row(1)]) + of("bob", [row(2)]))
        assert list(place.everything(within)) == [1]
        assert list(place.sweep(apply=True, within=within, idle_days=None).evict) == [1]

    def test_read_gives_just_the_known_ids_as_pages_do(self, place: StorePlace) -> None:
        place.put([row(id, colour="red", salience=0.1, pinned=False) for id in (1, 2, 3)])
        everything = place.everything()
        found = [(place.number(each.id), each.metadata) for each in place.read([3, 99, 1])]
        assert found == [(1, everything[1]), (3, everything[3])]

    def test_read_takes_a_whole_batch(self, place: StorePlace) -> None:
        place.put([row(id) for id in range(260)])
        assert len(place.read(list(range(260)))) == 260

    def test_write_changes_only_its_keys_and_returns_the_ids(self, place: StorePlace) -> None:
        place.put([row(id, colour=_AWKWARD_TEXT, salience=0.5) for id in (1, 2, 3)])
        before = place.everything()
        edits = [Edit(each, {("salience",): 1.5}, {}) for each in place.read([1, 2])]
        assert sorted(map(place.number, place.call(place.store.write, edits))) == [1, 2]
        changed = {id: before[id] | {"salience": 1.5} for id in (1, 2)}
        assert place.everything() == before | changed

    def test_writing_none_clears_a_key(self, place: StorePlace) -> None:
        place.put([tombstone(1)])
        place.call(place.store.write, [Edit(place.read([1])[0], {("evicted_at",): None}, {})])
        assert place.get(1, "evicted_at") is None

    def test_delete_takes_only_its_memories_and_returns_the_ids(self, place: StorePlace) -> None:
        place.put([row(id, colour=_AWKWARD_TEXT) for id in (1, 2, 3)])
        edits = [Edit(each, {}, {("tier",): "episodic"}) for each in place.read([1, 3])]
        assert sorted(map(place.number, place.call(place.store.delete, edits))) == [1, 3]
        assert (list(place.everything()), place.read([1, 3])) == ([2], [])

    def test_write_never_brings_back_a_deleted_memory(self, place: StorePlace) -> None:
        place.put([row(1)])
        (memory,) = place.read([1])
        expected: dict[tuple[str, ...], object] = {("tier",): "episodic"}
        place.call(place.store.delete, [Edit(memory, {}, expected)])
        place.call(place.store.write, [Edit(memory, {("salience",): 1.5}, expected)])
        assert place.everything() == {}
