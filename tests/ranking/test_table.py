import pytest

from ebbing import DecayTable, Exponential, Linear, adjusted_similarity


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
