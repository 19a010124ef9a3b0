import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import ebbing
from ebbing import Blend, DecayTable, Exponential, Linear, adjusted_similarity, reference
from ebbing.ranking.policy import decay_from_dict
from ebbing.settings import Settings
from tests.helpers import NOW, ago


def test_the_default_curves():
    assert [(name, c.rate, c.floor) for name, c in DecayTable().curves.items()] == [
        ("preference", 0.2, 0.8),
        ("decision", 0.3, 0.7),
        ("stakeholder", 0.3, 0.7),
        ("campaign_outcome", 0.5, 0.6),
        ("fact", 1.0, 0.5),
        ("commitment", 2.0, 0.3),
        ("question", 2.0, 0.3),
    ]


def test_overrides_change_only_what_they_name():
    old = DecayTable()
    new = old.with_overrides({" Commitment": {"Floor": 0.5}}).with_overrides(
        {"fact": {"floor": 0.1}}
    )
    assert new.curves == old.curves | {"commitment": Linear(2, 0.5), "fact": Linear(1, 0.1)}
    assert old == DecayTable()
    assert adjusted_similarity(1, 999, "gossip", decay=new) == 0.1
    assert [line.split()[0] for line in str(new).splitlines() if "overridden" in line] == [
        "fact",
        "commitment",
    ]


@pytest.mark.parametrize("config", [None, {}, {"memory_config": None}, {"memory_config": {"x": 1}}])
def test_a_client_with_no_overrides_gets_the_defaults(config):
    assert DecayTable.from_config(config) == DecayTable()


def test_a_client_s_config():
    config = {"name": "acme", "memory_config": {"decay_overrides": {"decision": {"rate": 0.1}}}}
    assert DecayTable.from_config(config).curves["decision"] == Linear(0.1, 0.7)
    with pytest.raises(TypeError, match="mapping"):
        DecayTable.from_config({"memory_config": "{}"})


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"comitment": {"rate": 1}}, "Did you mean 'commitment'.*preference, decision"),
        ({"fact": {"half_life_days": 1}}, "Valid: rate, floor, grace_days"),
        ({"fact": {"floor": 2}}, "override of fact.*floor is 2"),
        ({"fact": 0.5}, "mapping"),
        ({"fact": {}, "FACT": {}}, "twice"),
        ([], "mapping"),
    ],
)
def test_bad_overrides_are_refused(overrides, words):
    with pytest.raises((ValueError, TypeError), match=words):
        DecayTable().with_overrides(overrides)


def test_a_backend_s_own_types():
    table = DecayTable({"Note": Exponential(10, 0)}, fallback="note")
    assert adjusted_similarity(1, 20, "fact", decay=table) == 0.25
    assert table.with_overrides({"note": {"half_life_days": 5}}).curves["note"] == Exponential(5, 0)
    with pytest.raises(ValueError, match="unknown fallback 'fact'"):
        DecayTable({"note": Exponential(10, 0)})
    with pytest.raises(TypeError, match="a curve"):
        DecayTable({"fact": 0.5})


def factors_by_every_path(memory_type, age_days, decay):
    hit = {"similarity": 1.0, "created_at": ago(age_days), "memory_type": memory_type}
    index = ebbing.Index(1)
    index.add([0], [[1.0]], [ago(age_days)], [memory_type])
    found = [
        adjusted_similarity(1.0, age_days, memory_type, decay=decay),
        reference.adjusted_similarity(1.0, age_days, memory_type, decay=decay),
        ebbing.rerank([hit], now=NOW, decay=decay)[0].adjusted_similarity,
        *index.search([1.0], now=NOW, decay=decay).adjusted_similarity,
    ]
    for types in (memory_type, [memory_type], DecayTable().encode([memory_type, "decision"])[:1]):
        found += [
            *adjusted_similarity([1.0], age_days, types, decay=decay),
            *ebbing.top_k([1.0], age_days, types, decay=decay).adjusted_similarity,
            *ebbing.search([[1.0]], [1.0], age_days, types, decay=decay).adjusted_similarity,
        ]
    return found


OWN = {"fact": Linear(1, 0.5), "note": Linear(1, 0.25)}


@pytest.mark.parametrize(
    ("memory_type", "age_days", "decay", "expected"),
    [
        (None, 7.0, DecayTable(), 0.95),
        (None, 693.0, DecayTable(), 0.901),
        (" ", 693.0, DecayTable(), 0.901),
        ("gossip", 693.0, DecayTable(), 0.5),
        ("untyped", 693.0, DecayTable(), 0.5),
        (None, 693.0, DecayTable().with_overrides({"fact": {"floor": 0.1}}), 0.901),
        (None, 693.0, DecayTable().with_overrides({"untyped": {"floor": 0.8}}), 0.802),
        (None, 693.0, DecayTable.from_config({}), 0.901),
        (None, 693.0, Blend(DecayTable(), similarity_weight=1, recency_weight=1), 1.901),
        (None, 693.0, DecayTable(fallback="fact"), 0.901),
        (None, 693.0, DecayTable(fallback="decision"), 0.901),
        (None, 693.0, DecayTable(DecayTable().curves), 0.901),
        (None, 693.0, DecayTable(OWN, "note").with_overrides({"note": {"floor": 0.2}}), 0.901),
        (None, 20.0, DecayTable(OWN, untyped=Exponential(10, 0)), 0.25),
        ("gossip", 365.0, DecayTable(OWN, untyped=Exponential(10, 0)), 0.5),
    ],
)
def test_the_curve_of_a_memory_with_no_type(memory_type, age_days, decay, expected):
    assert factors_by_every_path(memory_type, age_days, decay) == pytest.approx([expected] * 13)


@pytest.mark.parametrize("names", [["fact"], ["fact", "decision"]])
def test_a_few_untyped_rows_among_typed_ones_get_their_own_curve(names):
    types = names * 600
    types[300] = types[599] = None
    expected = [{"fact": 0.5, "decision": 0.7, None: 0.901}[name] for name in types]
    for column in (types, DecayTable().encode(types)):
        assert adjusted_similarity(1.0, 693.0, column) == pytest.approx(expected)
        best = ebbing.top_k(np.linspace(1, 0.9, len(types)), 693.0, column, k=2, baseline=0)
        assert best.ids.tolist() == [300, 599]


TABLES = [
    DecayTable(),
    DecayTable(fallback="decision"),
    DecayTable(untyped=Linear(1, 0.9)),
    DecayTable().with_overrides({"untyped": {"floor": 0.8}}),
    DecayTable(OWN),
    DecayTable(OWN, untyped=Exponential(10, 0)),
]


@pytest.mark.one_level
@pytest.mark.parametrize("table", TABLES, ids=range(len(TABLES)))
def test_the_untyped_curve_survives_saving_and_printing(table):
    assert TABLES.count(table) == 1
    for copy in (
        decay_from_dict(json.loads(json.dumps(table.to_dict()))),
        pickle.loads(pickle.dumps(table)),
    ):
        assert (copy, hash(copy), str(copy)) == (table, hash(table), str(table))
    assert eval(repr(table), vars(ebbing)) == table
    assert table.to_dict()["untyped"] == table.untyped.to_dict()


def test_stating_a_default_changes_nothing():
    assert DecayTable(fallback="fact") == DecayTable(DecayTable().curves) == DecayTable()


def test_tables_saved_by_a_release_keep_their_scores(tmp_path):
    """The file holds what 0.2.0 saved, and the scores that it gave. Never remake it."""
    for saved in json.loads(Path(__file__).with_name("tables_0.2.0.json").read_text()):
        (tmp_path / "saved.toml").write_text(saved["toml"])
        for decay in (
            decay_from_dict(saved["dict"]),
            pickle.loads(saved["pickle"].encode("latin-1")),
            Settings.load(tmp_path / "saved.toml").decay,
        ):
            for copy in (decay, decay_from_dict(decay.to_dict())):
                scores = adjusted_similarity(1.0, 365.0, [None, "gossip", "fact"], decay=copy)
                assert scores == pytest.approx(saved["scores"])


def test_saved_data_may_leave_out_the_curves():
    assert DecayTable.from_dict({"fallback": "decision"}).untyped == Linear(0.3, 0.7)
    assert DecayTable.from_dict({}) == DecayTable()
    gentle = decay_from_dict({"untyped": Linear(1, 0.9).to_dict()})
    assert gentle == DecayTable(untyped=Linear(1, 0.9))


def test_a_type_called_untyped_is_overridden_as_any_other():
    table = DecayTable({"untyped": Linear(1, 0)}, "untyped", untyped=Linear(2, 0))
    changed = table.with_overrides({"untyped": {"floor": 0.5}})
    assert (changed.curves, changed.untyped) == ({"untyped": Linear(1, 0.5)}, Linear(2, 0))
    with pytest.raises(TypeError, match="untyped is 'fact'; it must be a curve"):
        DecayTable(untyped="fact")
