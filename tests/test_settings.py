import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbing import Blend, Columns, DecayParams, DecayTable, Exponential, adjusted_similarity
from ebbing.settings import Settings

pytestmark = pytest.mark.one_level

TEXT = """\
[database]
url = "sqlite:///memories.db"
match = { tenant = 7 }

[decay]
lambda = 0.01
cold_threshold = 0.2

[sweep]
max_live = 100

[columns]
pinned = "is_pinned"
tier = false
tz = "Europe/Paris"

[ranking]
curve = "exponential"
half_life_days = 90
floor = 0.7
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "ebbing.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Settings.load(path)

    return load


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " \r"),
        TEXT.replace("[decay]", "[ Decay ]")
        .replace("lambda", "LAMBDA_")
        .replace("exponential", " Exponential"),
    ],
)
def test_a_file_as_people_save_it(load, text):
    assert load(text) == Settings(
        params=DecayParams(lambda_=0.01, cold_threshold=0.2),
        columns=Columns(pinned="is_pinned", tier=None, tz="Europe/Paris"),
        decay=Exponential(90, 0.7),
        sweep={"max_live": 100},
        database={"url": "sqlite:///memories.db", "match": {"tenant": 7}},
    )


def test_tiers_start_from_the_decay_section(load):
    assert load("[decay]\nmu = 1\n[tiers.episodic]\n[tiers.Working]\nsigma = 2").params == {
        "episodic": DecayParams(mu=1),
        "working": DecayParams(mu=1, sigma=2),
    }


@pytest.mark.parametrize(
    "decay",
    [
        None,
        Exponential(90, 0.7, soft_floor=True),
        DecayTable(),
        DecayTable(untyped_names=[]),
        DecayTable(untyped_names=["note"]).with_overrides({"untyped": {"soft_floor": False}}),
        Blend(
            DecayTable({'a "b".c': Exponential(1e-7, 0)}, 'a "b".c'),
            similarity_weight=1,
            recency_weight=2,
        ),
    ],
)
def test_what_is_printed_loads_back(load, decay):
    settings = Settings(
        params={"a b": DecayParams(mu=1)}, columns=Columns(tz="-03:00"), decay=decay
    )
    loaded = load(str(settings))
    assert (loaded.params, loaded.columns, loaded.decay) == (
        settings.params,
        settings.columns,
        decay,
    )


def test_the_calendar_an_endless_wait_and_a_baseline_load_back(load):
    settings = load(
        "[decay]\nhard_delete_after_days = inf\n[ranking]\nBaseline = 0.75\n"
        "[sweep]\nidle_days = false\nmax_live = false\nmax_live_per_owner = 5\nmax_age_days = 90"
    )
    for each in (settings, load(str(settings))):
        assert each.params.hard_delete_after_days == math.inf
        assert (each.baseline, each.decay) == (0.75, DecayTable())
        assert each.sweep.get("max_live") is each.sweep["idle_days"] is None
        assert (each.sweep["max_live_per_owner"], each.sweep["max_age_days"]) == (5, 90)


def test_untyped_names_alone_change_the_default_table(load):
    assert load("[ranking]\nuntyped_names = [' Note']").decay == DecayTable(untyped_names=["note"])


def test_a_whole_table_that_0_2_printed_keeps_its_scores(load):
    table = load(
        "[ranking]\nfallback = 'fact'\n"
        "[ranking.curves.fact]\ncurve = 'linear'\nrate = 1.0\nfloor = 0.5\n"
        "[ranking.untyped]\ncurve = 'exponential'\nhalf_life_days = 90.0\nfloor = 0.9"
    ).decay
    assert adjusted_similarity(1, 365, ["episodic", None], decay=table).tolist() == [0.5, 0.9]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[decay]\ncold_treshold = 1", "Did you mean 'cold_threshold'"),
        ("[decya]", "Did you mean 'decay'"),
        ("[columns]\npined = 'x'", "Did you mean 'pinned'"),
        ("[decay]\nlambda = 1\nlambda_ = 2", "twice"),
        ("[decay]\nmu = '0,04'", "mu is '0,04'"),
        ("[decay]\nmu = 0,04", "line 2"),
        ("[sweep]\nmax_evict_fraction = 50", "between 0 and 1"),
        ("[ranking]\ncurve = 'linear'\nrate = 1", "floor"),
        (TEXT + "soft_floor = 'yes'", "soft_floor is 'yes'"),
        ("[ranking]\nuntyped_names = [1]", "untyped_names is"),
        ("[decay]\nmu = inf", "mu is inf"),
        ("[sweep]\nidle_days = true", "idle_days is True"),
        ("[ranking]\nbaseline = 'high'", "baseline is 'high'"),
        ("decay = 1", r"headed \[decay\]"),
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_name_the_file_and_the_cause(load, text, words):
    with pytest.raises(ValueError, match=f"ebbing.toml.*{words}"):
        load(text)


VALUES = [
    "1",
    "-1",
    "nan",
    "1e999",
    "'x'",
    "''",
    "true",
    "[]",
    "[[1]]",
    "{}",
    "{a = {b = 1}}",
    "2026-01-01",
    "9" * 400,
]
KEYS = {
    "": ["decay", "tiers", "ranking"],
    "[decay]": ["mu", "lambda", "''"],
    "[tiers]": ["a", "''", "a.mu"],
    "[sweep]": ["max_live", "protect_days", "idle_days", "max_age_days"],
    "[columns]": ["id", "tz", "unit"],
    "[ranking]": [
        *["curve", "curves", "fallback", "overridden", "curve_or_table", "recency_weight"],
        *["untyped", "untyped_names", "soft_floor", "baseline"],
    ],
    "[database]": ["url", "match"],
}


@st.composite
def sections(draw):
    header = draw(st.sampled_from(list(KEYS)))
    values = draw(st.dictionaries(st.sampled_from(KEYS[header]), st.sampled_from(VALUES)))
    return "\n".join([header, *[f"{key} = {value}" for key, value in values.items()]]).encode()


@given(
    sections()
    | st.builds(
        lambda at, junk: TEXT[:at].encode() + junk + TEXT[at + 1 :].encode(),
        st.integers(0, len(TEXT)),
        st.binary(max_size=3),
    )
)
def test_a_fuzzed_file_loads_or_is_refused_by_name(load, text):
    try:
        outcome = "[columns]" in str(load(text))
    except ValueError as error:
        outcome = "ebbing.toml" in str(error)
    assert outcome
