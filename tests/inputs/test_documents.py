"""A document is written under the keys from which it is read, and in the form that it has."""

import copy
import json
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Columns
from ebbing.inputs.documents import changes_for, keys_to, patch_of, patched, value_under
from ebbing.inputs.stamps import time_for, write_time
from ebbing.inputs.tables import Records, find_fields

pytestmark = pytest.mark.one_level

_values = st.one_of(st.none(), st.integers(0, 99))
_inner = st.dictionaries(st.sampled_from(["salience", "Salience", " SALIENCE", "other"]), _values)
_own = st.dictionaries(
    st.sampled_from(["salience", "Salience", "SALIENCE ", "meta.salience", "Meta.Salience"]),
    _values,
    max_size=3,
)
_columns = st.sampled_from(
    [
        Columns(),
        Columns(salience="meta.salience"),
        Columns(created_at="meta.at"),
        Columns(created_at="meta.at", memory_type="extra.type"),
    ]
)


def _documents(inner):
    nested = st.dictionaries(st.sampled_from(["meta", "Meta", "META", "extra"]), inner, max_size=3)
    return st.builds(lambda own, nested: own | nested, _own, nested)


def read(document, columns):
    return find_fields(Records([document]), columns, ["salience"]).get("salience", [None])[0]


def written(document, columns, value):
    changes = changes_for(document, columns, {"salience": value})
    return patched(document, patch_of(document, changes))


@given(_documents(st.one_of(_inner, _inner.map(json.dumps), st.none(), st.just("{"))), _columns)
def test_the_keys_lead_to_the_value_that_a_table_reads(document, columns):
    value = value_under(document, keys_to(document, columns, "salience"))
    assert repr(value) == repr(read(document, columns))


@given(_documents(st.one_of(_inner, st.none())), _columns, st.sampled_from([100, None]))
def test_what_is_written_is_read_back(document, columns, value):
    before = copy.deepcopy(document)
    if "meta" not in document and {"Meta", "META"} <= document.keys():
        return  # Neither dict is known to be the right one; see the next test.
    assert read(written(document, columns, value), columns) == value
    assert document == before


@pytest.mark.parametrize("document", [{"meta": "{}"}, {"meta": 1}, {"Meta": {}, "META": {}}])
def test_only_a_dict_is_written_into(document):
    with pytest.raises(ValueError, match="meta is .*, not a dict"):
        written(document, Columns(salience="meta.salience"), 1)


def test_a_write_keeps_the_spelling_and_the_other_keys():
    document = {"Meta": {"Salience": 1, "text": "a"}, "n": None}
    columns = Columns(created_at="meta.at")
    assert written(document, columns, 2) == {"Meta": {"Salience": 2, "text": "a"}, "n": None}
    assert written(document, columns, None) == {"Meta": {"text": "a"}, "n": None}
    with pytest.raises(ValueError, match="must be a key or a dotted path"):
        written(document, Columns(salience=len), 2)


MOMENT = datetime(2026, 1, 31, 9, 30, 0, 250_000, UTC)
INSTANT = 1_769_851_800_250_000.0
IN_FULL = "2026-01-31T09:30:00.250000+00:00"


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (None, IN_FULL),
        (1, 1_769_851_800),
        (1.0, 1_769_851_800.25),
        ("1700000000", "1769851800"),
        ("1700000000.0", "1769851800.25"),
        ("2020-01-01T00:00:00.000Z", "2026-01-31T09:30:00.250Z"),
        ("2020-01-01 00:00:00-05", "2026-01-31 09:30:00+00:00"),
        ("2020-01-01 00:00:00", "2026-01-31 11:30:00"),
        ("2020-01-01", "2026-02-01"),
        (date(2020, 1, 1), date(2026, 2, 1)),
        (datetime(2020, 1, 1), datetime(2026, 1, 31, 11, 30, 0, 250_000)),
        (datetime(2020, 1, 1, tzinfo=UTC), MOMENT),
    ],
)
def test_a_time_is_written_like_its_example(example, expected):
    assert repr(write_time(INSTANT, example, Columns(tz="+02:00"))) == repr(expected)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({}, IN_FULL),
        ({"Evicted_At": 1_700_000_000, "created_at": IN_FULL}, 1_769_851_800),
        ({"evicted_at": 0, "updated_at": "soon", "created_at": 1.7e9}, 1_769_851_800.25),
        ({"created_at": "2020-01-01"}, IN_FULL),
        ({"created_at": MOMENT}, IN_FULL),
        ({"created_at": True}, IN_FULL),
    ],
)
def test_a_document_gives_its_own_example(document, expected):
    assert repr(time_for(INSTANT, document, Columns(), "evicted_at")) == repr(expected)
