"""Fields are found however each row holds them, or are unreadable; never a silent null."""

import dataclasses
import json
import sqlite3
from collections import OrderedDict, namedtuple
from contextlib import closing
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pydantic
import pytest
import sqlalchemy as sa

import ebbing
from ebbing import Columns
from ebbing.inputs.near_miss import near_miss
from ebbing.inputs.tables import as_table, find_fields
from ebbing.inputs.text import printable
from ebbing.sweep.documents import DocumentReader
from tests.helpers import NOW, memory

pytestmark = pytest.mark.one_level


class Loose(pydantic.BaseModel, extra="allow"):
    pass


def plan(metadata, container=list):
    rows = [memory(row, days_old=400) | {"meta": each} for row, each in enumerate(metadata)]
    return ebbing.plan_sweep(container(rows), now=NOW, columns=Columns(pinned="meta.pinned"))


@pytest.mark.parametrize(
    "pinned",
    [
        '{"pinned": true}',
        b'\xef\xbb\xbf {"pinned": "yes"}\r\n',
        json.dumps('{"pinned": true}'),
        '{"Pinned": 1}',
        {" PINNED": True},
        {"pinned": True, "Pinned": False},
        OrderedDict(Pinned=True),
        SimpleNamespace(Pinned=True),
        namedtuple("Meta", "Pinned")(True),
        Loose(pinned=True),
        Loose(Pinned=True),
    ],
    ids=repr,
)
def test_a_pin_is_found_however_one_row_holds_it(pinned):
    found = plan([{"pinned": False}, pinned, "{}", "", "null", None])
    assert (list(found.evict), len(found.skipped)) == ([0, 2, 3, 4, 5], 0)


@pytest.mark.parametrize(
    "unclear",
    [
        "{'pinned': True}",
        '{"pinned": tr',
        "{}{}",
        b"\xff",
        "[" * 100_000,
        {"Pinned": 0, "PINNED": 1},
    ],
    ids=["repr", "cut short", "two values", "not UTF-8", "too deep", "given twice"],
)
def test_a_pin_that_cannot_be_reached_is_not_taken_for_absent(unclear):
    found = plan([{"pinned": False}, unclear])
    assert (list(found.evict), list(found.skipped)) == ([0], [1])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_json_text_in_a_frame(container):
    found = plan(['{"pinned": true}', "{}", None, "{"], container)
    assert (list(found.evict), list(found.skipped)) == ([1, 2], [3])
    with pytest.raises(ValueError, match="pinned='meta.is_pinned'"):
        plan(['{"is_pinned": true}'], container)


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
def test_broken_json_does_not_show_that_a_field_is_there(container):
    with pytest.raises(ValueError, match="pinned='meta.is_pinned'"):
        plan(['{"is_pinned": true}', "{"], container)
    assert list(plan(['{"pinned": null}', "{"], container).evict) == [0]
    assert list(plan(["{", "{"], container).skipped) == [0, 1]


@pytest.mark.parametrize(
    "near", ['{"is_old": 1}', ' {"is_old": 1}', b'\xef\xbb\xbf{"is_old": 1}', '"{\\"is_old\\": 1}"']
)
@pytest.mark.parametrize("other", ["{}", "{"])
def test_a_near_miss_is_seen_inside_any_json(near, other):
    reader = DocumentReader(Columns(superseded="meta.old"), ["superseded"])
    reader.read([{"meta": other}, {"meta": near}])
    with pytest.raises(ValueError, match="superseded='meta.is_old'"):
        reader.refuse_near_misses()


def test_a_key_that_holds_a_dot_is_found_beside_a_broken_record():
    table = as_table(['{"meta.pinned": true}', "{"])
    assert find_fields(table, Columns(pinned="meta.pinned"), ["pinned"])["pinned"][0] is True


def test_an_attribute_is_found_wherever_its_class_keeps_it():
    class Plain:
        def __init__(self, **fields):
            vars(self).update(similarity=1, created_at="2001-01-01", memory_type="fact", **fields)

    class ByDefault(Plain):
        pinned = True

    class ByProperty(Plain):
        pinned = property(lambda self: True)

    class MadeUp(Plain):
        def __getattr__(self, name):
            return True if name == "pinned" else None

    class InSlot(Plain):
        __slots__ = ("pinned",)

    in_slot = InSlot()
    in_slot.pinned = True
    pinned = [ByDefault(), ByProperty(pinned=False), MadeUp(), in_slot, Plain(Pinned=True)]
    others = [Plain(), ByDefault(pinned=False), InSlot()]
    scores = {id(hit.item): hit.adjusted_similarity for hit in ebbing.rerank(others + pinned)}
    assert [scores[id(each)] for each in others + pinned] == [0.5] * 3 + [1] * 5
    Plain.pinned = True
    assert ebbing.rerank([Plain()])[0].adjusted_similarity == 1


@pytest.mark.parametrize("kind", ["sqlite3", "Row", "RowMapping", "pydantic", "namespace"])
def test_rows_of_one_class_may_have_different_fields(kind):
    def hit(**fields):
        fields |= {"similarity": 1, "created_at": "2001-01-01", "memory_type": "fact"}
        if kind in {"pydantic", "namespace"}:
            return (Loose if kind == "pydantic" else SimpleNamespace)(**fields)
        select = f"SELECT {', '.join(f':{name} AS {name}' for name in fields)}"
        if kind == "sqlite3":
            with closing(sqlite3.connect(":memory:")) as db:
                db.row_factory = sqlite3.Row
                return db.execute(select, fields).fetchone()
        with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as db:
            result = db.execute(sa.text(select), fields)
            return (result if kind == "Row" else result.mappings()).one()

    hits = [hit(other=1), hit(pinned=1), hit(other=1), hit(Pinned=1), hit(evicted_at=1)]
    assert [each.adjusted_similarity for each in ebbing.rerank(hits)] == [1, 1, 0.5, 0.5]


def test_two_respelled_columns_are_not_taken_for_none():
    hits = {"similarity": [1], "created_at": [NOW], "Pinned": [True], "PINNED": [False]}
    with pytest.raises(ValueError, match="any of the columns Pinned, PINNED"):
        ebbing.rerank(hits)


def test_an_id_of_several_places_is_a_tuple():
    columns = Columns(id=("prefix", "meta.key"))
    rows = [memory(0, days_old=400) | {"prefix": "a", "meta": {"key": key}} for key in (1, 2)]
    for table in (rows, pd.DataFrame(rows)):
        assert list(ebbing.plan_sweep(table, now=NOW, columns=columns).evict) == [
            ("a", 1),
            ("a", 2),
        ]
    assert columns.to_dict()["id"] == ["prefix", "meta.key"]
    assert {Columns.from_dict(columns.to_dict())} == {columns}
    for broken in ({"prefix": None}, {"meta": "{"}):
        with pytest.raises(ValueError, match=r"id\[1\].*every row needs an id"):
            ebbing.plan_sweep([rows[0], rows[1] | broken], columns=columns)
    with pytest.raises(ValueError, match="one place or more"):
        Columns(id=())
    with pytest.raises(ValueError, match="over 32 steps"):
        Columns(id="a" + ".a" * 32)


def test_no_column_is_ever_proposed_for_evicted_at():
    row = memory(0) | {"indexed_at": NOW, "evicted": NOW}
    del row["evicted_at"], row["salience"]
    with pytest.raises(ValueError, match="new field of that name") as error:
        ebbing.plan_sweep([row])
    assert "evicted_at=" not in str(error.value)


def test_errors_list_inherited_slots_and_keep_names_harmless():
    base = dataclasses.make_dataclass("Base", ["score"], slots=True)
    child = dataclasses.make_dataclass("Child", ["payload"], bases=(base,), slots=True)
    with pytest.raises(ValueError, match=r"are: score, payload, payload.\\x1b\[2J\."):
        ebbing.rerank([child(1, {"\x1b[2J": 0})])


@pytest.mark.parametrize(
    ("name", "near", "far"),
    [
        ("pinned", ["is_pinned", "isPinned", "Pin", "pined", "meta.pinned"], ["ping", "owner"]),
        ("metadata.type", ["Type", "memory_type", "metadata.typ"], ["file_type", "text", "time"]),
        ("memory_type", ["type", "memoryType", "memory-types"], ["memory", "memory_id"]),
        ("evicted_at", ["evicted", "evictedAt"], ["created_at", "edited_at", "expires_at"]),
        ("last_accessed_at", ["accessed_at", "last_access"], ["access_count", "last_name"]),
        ("access_count", ["accessCount", "acess_count", "access_conut"], ["success_count"]),
        ("salience", ["saliency", "salence"], ["valence", "silence", "science"]),
        ("superseded", ["is_superseded", "superceded", "superseded_by"], ["supersedes"]),
    ],
)
def test_near_misses(name, near, far):
    assert [near_miss(name, [*far, 0, other]) for other in near] == near
    assert near_miss(name, far) is None


def test_a_field_that_no_row_has_is_left_out_unless_it_is_required():
    table = as_table([{"text": "a"}] * 500 + [{"is_pinned": 1}])
    assert find_fields(table, Columns(), ["pinned"]) == {}
    with pytest.raises(ValueError, match="pinned='is_pinned'"):
        find_fields(table, Columns(), ["pinned"], required=["pinned"])


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
def test_each_row_takes_the_first_of_its_places_that_is_not_null(container):
    rows = [
        {"salience": 1.0, "meta": '{"salience": 5}'},
        {"salience": None, "meta": '{"Salience": 2}'},
        {"salience": 3.0, "meta": "{}"},
        {"salience": None, "meta": '{"id": 7}'},
    ]
    found = find_fields(
        as_table(container(rows)), Columns(created_at="meta.at"), ["id", "salience"]
    )
    assert found == {"salience": [1, 2, 3, None]}


def test_a_column_in_utc_keeps_its_zone_when_it_is_filled_from_json():
    frame = pd.DataFrame({"updated_at": [NOW, None], "meta": [{}, {"updated_at": NOW}]})
    found = find_fields(as_table(frame), Columns(created_at="meta.at"), ["updated_at"])
    assert found == {"updated_at": [NOW, NOW]}


def test_only_control_and_bidirectional_characters_are_escaped():
    family = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
    scotland = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    ordinary = f"caf\xe9\xa0\u05e9\u05dc\u05d5\u05dd \u0645\u06cc\u200c\u0631 {family} {scotland}"
    assert printable(ordinary) == ordinary
    assert printable("\x1b[2J\n\x9b\u202e\u2066\ud800\U000e0041") == (
        r"\x1b[2J\n\x9b\u202e\u2066\ud800\U000e0041"
    )
