"""What is deleted leaves the file and its log, while they are still open."""

import random
import re
import struct

import pytest

from ebbing.store import Store, erasing
from ebbing.testing.rows import ago
from tests.store.helpers import AT_ONCE, keys, on_disk, query, texts

pytestmark = pytest.mark.one_level


def test_forget_takes_one_memory_with_all_that_belongs_to_it(store, tmp_path):
    for text in ("secret-1", "secret-2"):
        store.write("secret-key", text, [1234.5, 6789.5])
    store.write("secret-key", "theirs", [1, 0], client="other")
    store.write("kept", "kept", [1, 0])
    store.record_access("secret-key", actor="secret-actor")
    store.pin("secret-key")
    with Store.open(tmp_path) as second:
        assert len(keys(second)) == 2
        store.forget("secret-key")
        assert keys(second) == keys(store) == ["kept"]
        assert texts(store, "secret-key", client="other") == ["theirs"]
        store.write("secret-key", "anew", [1, 0])
        assert (texts(store, "secret-key"), store.get("secret-key").pinned) == (["anew"], False)
        found = on_disk(tmp_path)
    assert not re.search(rb"secret-(1|2|actor)", found)
    assert struct.pack("<2f", 1234.5, 6789.5) not in found


def test_a_list_is_forgotten_all_or_none(store):
    store.write_many(list("abc"), list("abc"), [[1, 0]] * 3)
    with pytest.raises(KeyError, match="no memory 'x'"):
        store.forget(["a", "x"])
    assert len(keys(store)) == 3
    store.forget(["a", "b", "a"])
    assert keys(store) == ["c"]


def test_forget_client_takes_even_its_name_and_its_dimension(store, tmp_path):
    for client in ("secret", "sec"):
        for key in "ab":
            store.write(key, f"{client} text", [1, 0], tier="episodic", client=client, now=ago(99))
        store.set_decay_overrides({"fact": {"floor": 0.9}}, client=client)
    with Store.open(tmp_path) as second, Store.open(tmp_path) as third:
        assert len(keys(second, client="secret", k=1) + keys(third, client="secret", k=1)) == 2
        store.run_forget_sweep(apply=True)
        assert (store.forget_client("secret"), store.forget_client("secret")) == (2, 0)
        assert b"secret" not in on_disk(tmp_path)
        assert store.decay_overrides(client="secret") == {}
        assert len(store.tombstones(client="sec")) == 2

        store.write("c", "", [1, 0], client="secret")
        assert keys(second, client="secret") == ["c"]
        store.forget_client("secret")
        store.write("d", "", [1, 0, 0], client="secret")
        assert [hit.key for hit in third.search([1, 0, 0], client="secret")] == ["d"]


@pytest.mark.parametrize("how", ["forget", "purge"])
def test_no_copy_stays_in_a_page_that_a_row_was_moved_from(store, tmp_path, how):
    """Rows that grow and shrink are moved about. `secure_delete` alone leaves some of these."""
    rng, names = random.Random(1), [f"<{number:04}>" for number in range(3000)]
    store.params = AT_ONCE
    for some in (names, *[rng.sample(names, 1000) for _ in range(3)]):
        words = [name + "x" * rng.randrange(600) for name in some]
        store.write_many(some, words, [[1, 0]] * len(some), tier="episodic", now=ago(99))
    rng.shuffle(names)
    kept, gone = names[:1500], names[1500:]
    if how == "forget":
        store.forget(gone)
    else:
        store.write_many(kept, kept, [[1, 0]] * len(kept))
        for _ in range(2):
            store.run_forget_sweep(apply=True, max_evict_fraction=1, idle_days=None)
    assert set(re.findall(r"<\d{4}>", on_disk(tmp_path).decode("latin-1"))) == set(kept)
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]


@pytest.fixture
def reader(store, other, monkeypatch):
    """A connection that still sees the secret."""
    monkeypatch.setattr(erasing, "READER_WAIT_SECONDS", 0.05)
    store.params = AT_ONCE
    store.write("k", "secret", [1, 0], tier="episodic", now=ago(99))
    other.execute("BEGIN")
    assert other.execute("SELECT text FROM memories").fetchall() == [("secret",)]
    return other


def test_forget_says_if_a_reader_keeps_the_text_and_a_second_call_ends_it(store, reader, tmp_path):
    with pytest.raises(TimeoutError, match="deleted, but their text is still in"):
        store.forget("k")
    assert keys(store) == []
    reader.rollback()
    with pytest.raises(KeyError):
        store.forget("k")
    assert b"secret" not in on_disk(tmp_path)


def test_a_purge_that_a_reader_blocks_is_erased_by_the_next_sweep(store, reader, tmp_path, caplog):
    caplog.set_level("WARNING", "ebbing")
    store.run_forget_sweep(apply=True)
    assert not caplog.records
    assert store.run_forget_sweep(apply=True).purge.tolist() == ["default/k"]
    assert "still in" in caplog.text
    reader.rollback()
    with Store.open(tmp_path) as tomorrow:
        tomorrow.run_forget_sweep(apply=True)
    assert b"secret" not in on_disk(tmp_path)
