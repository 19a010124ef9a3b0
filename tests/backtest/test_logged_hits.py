import csv
import io
from itertools import zip_longest

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbing import Blend, Columns, DecayTable, Exponential, backtest, rerank
from ebbing.settings import Settings
from tests.backtest.workloads import logged_hits, mixed_memories
from tests.helpers import ago, rngs

SHARP = Exponential(10, floor=0)
FACTORS = ["weight", "stability"]


def hit(query, score, age_days, needed, asked=0, **more):
    times = {"asked_at": ago(asked), "created_at": ago(asked + age_days)}
    return {"query": query, "score": score, "needed": needed, **times, **more}


HITS = [
    hit("rent", 0.9, 100, False),
    hit("pets", 0.8, 50, True, asked=3),
    hit("rent", 0.7, 1, True),
    hit("pets", 0.6, 0, None, asked=3),
    hit("pets", None, 9, True, asked=3),  # needed, but the search missed it
    hit("idle chat", 0.5, 0, False),
]


def recalls(hits, **options):
    report = backtest.ranking(hits, candidates=[SHARP], k=1, **options)
    return [report.recall(decay, part) for decay in (None, SHARP) for part in ("earlier", "later")]


def test_a_worked_example():
    assert recalls(HITS) == [0.5, 0, 0, 1]


def as_csv(hits):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(hits[0]))
    writer.writeheader()
    writer.writerows(hits)
    text = (
        file.getvalue().replace("score", " Score").replace("True", "YES").replace("query", "Query")
    )
    return csv.DictReader(io.StringIO(text))


@pytest.mark.one_level
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, as_csv, iter])
def test_any_table_will_do(table):
    assert recalls(table(HITS)) == recalls(HITS)


def test_fields_can_have_other_names_and_scores_can_be_distances():
    hits = [
        {
            "q": {"id": each["query"]},
            "at": each["asked_at"],
            "d": each["score"] and 1 - each["score"],
            "written": each["created_at"],
            "cited": int(bool(each["needed"])),
        }
        for each in HITS
    ]
    names = {"queries": "q.id", "asked_at": "at", "needed": lambda row: row["cited"]}
    columns = Columns(similarity="d", created_at="written")
    assert recalls(hits, **names, columns=columns, distance="cosine") == recalls(HITS)


def test_scores_are_normalized_for_each_query():
    logits = [each | {"score": each["score"] and each["score"] - 5} for each in HITS]
    assert recalls(logits) == [0.5, 0, 0.5, 0]  # decay leaves a negative score as it is
    assert recalls(logits, normalize="sigmoid") == recalls(HITS)
    blend = Blend(SHARP, similarity_weight=1, recency_weight=0.5)
    hits = [
        hit(top, top * share, age, not age) for top in (1, 90) for share, age in ((1, 99), (0.8, 0))
    ]
    assert backtest.ranking(hits, candidates=[blend], normalize="max").mrr(blend) == 1


def test_distances_that_are_not_declared_are_refused():
    hits = [hit(query, rank / 10, 1, rank == 0) for query in range(5) for rank in range(4)]
    with pytest.raises(ValueError, match="so they are distances"):
        backtest.ranking(hits)
    assert backtest.ranking(hits, distance="l2").mrr(None) == 1


def test_a_pinned_hit_does_not_decay():
    assert recalls([each | {"pinned": each["score"] == 0.8} for each in HITS]) == [0.5, 0, 0.5, 1]


@pytest.mark.parametrize("options", [{"unit": "ms"}, {"columns": Columns(unit="ms")}])
def test_epochs_are_read_in_the_unit_given(options):
    hits = [
        each | {name: each[name].timestamp() * 1000 for name in ("asked_at", "created_at")}
        for each in HITS
    ]
    assert recalls(hits, **options) == recalls(HITS)


@pytest.mark.parametrize(
    ("second", "options", "queries"),
    [
        ({"asked": 0.5 / 86_400}, {}, 1),
        ({"asked": 1}, {}, 2),
        ({"owner": "b"}, {}, 2),
        ({"user": "b"}, {"asked_by": "user"}, 2),
        ({"user": "b"}, {"columns": Columns(owner="user")}, 2),
    ],
)
def test_the_same_words_at_another_time_or_from_another_owner_are_another_query(
    second, options, queries
):
    owners = {"owner": "a", "user": "a"}
    hits = [hit("rent", 0.9, 1, True, **owners), hit("rent", 0.8, 1, True, **owners | second)]
    assert backtest.ranking(hits, **options).to_dict()["queries"] == queries


def test_a_blend_reads_each_hit_s_importance():
    blend = Blend(SHARP, similarity_weight=1, recency_weight=0, importance_weight=1)
    hits = [hit("rent", 0.9, 1, False, weight=0), hit("rent", 0.7, 1, True, weight=0.3)]
    report = backtest.ranking(hits, columns=Columns(importance="weight"), candidates=[blend])
    assert (report.mrr(None), report.mrr(blend)) == (0.5, 1)


@pytest.mark.one_level
def test_a_shuffled_log_of_every_hit_gives_what_the_vectors_give(monkeypatch):
    history = mixed_memories(owners=4)
    hits = logged_hits(history, 800)
    order = np.random.default_rng(0).permutation(len(hits["query"]))
    monkeypatch.setattr("ebbing.backtest.logged_history.BATCH_HITS", 5000)
    logged = backtest.ranking({name: column[order] for name, column in hits.items()}, baseline=0.1)
    exact = backtest.ranking(**history, baseline=0.1)
    assert logged.recommended == exact.recommended is not None
    assert list(map(logged.mrr, logged.candidates)) == list(map(exact.mrr, exact.candidates))


@pytest.mark.parametrize("score", [None, 0.0, -3.0])
def test_scores_that_no_decay_can_move_get_none(score):
    hits = [hit(query, score, 5, True) for query in range(20)]
    report = backtest.ranking(hits)
    assert (report.recommended, report.recall(report.fitted)) == (None, score is not None)


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"score": None}, {}, r"similarity\[0\] is None"),
        ({"score": "high", "needed": True}, {}, r"similarity\[0\] is 'high'"),
        ({"needed": "perhaps"}, {}, r"needed\[0\] is 'perhaps'; it must be true or false"),
        ({"needed": 2}, {}, r"needed\[0\] is 2"),
        ({"query": None}, {}, r"query\[0\] is None"),
        ({"asked_at": None}, {}, r"asked_at\[0\]"),
        ({"created_at": "soon"}, {}, r"created_at\[0\]"),
        ({"memory_type": 3}, {}, r"memory_type\[0\]"),
        ({"pinned": "msg-17"}, {}, r"pinned\[0\] is 'msg-17'"),
        ({"created_at": None, "evicted_at": ago(0), "needed": True}, {}, r"created_at\[0\]"),
        ({}, {"needed": "cited"}, "no hit has the field 'cited'.*with needed="),
        ({}, {"asked_by": "user"}, "no hit has the field 'user'"),
        ({}, {"needed": lambda row: False}, "no hit was needed"),
        ({}, {"columns": Columns(memory_type="kind")}, "no row has: memory_type"),
        ({}, {"baseline": "mean"}, '"auto" or a number'),
        ({}, {"columns": Columns(importance="score")}, "only in a Blend; pass candidates="),
        ({}, {"memory_type": ["fact"] * 6}, "goes with vectors"),
    ],
)
def test_bad_logs_are_refused(changes, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        backtest.ranking([HITS[0] | changes, *HITS[1:]], **options)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ({}, {"superseded": True}, {"superseded": "metadata.superseded"}),
        ({}, {"expires_at": ago(0.5)}, {"expires_at": "metadata.expires_at"}),
        ({}, {"evicted_at": ago(0.5)}, {}),
        ({"pinned": True}, {}, {}),
    ],
)
def test_decay_gets_no_blame_for_a_pinned_need_or_a_rival_that_rerank_drops(old, new, named):
    hits = [
        hit(query, score, age, score == 0.9, metadata={"created_at": ago(age), **more})
        for query in range(20)
        for score, age, more in ((0.9, 100, old), (0.8, 1, new))
    ]
    columns = Columns(created_at="metadata.created_at", **named)
    assert recalls(hits, columns=columns) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("stale", "named"), [({"gone": True}, {"superseded": "gone"}), ({}, {"subject": "about"})]
)
def test_decay_gets_no_credit_for_burying_a_hit_that_rerank_drops(stale, named):
    hits = [
        hit(query, score, age, age == 1, about="address", **more)
        for query in range(20)
        for score, age, more in ((0.9, 100, stale), (0.8, 1, {}))
    ]
    assert backtest.ranking(hits, k=1).expected_gain == 1
    report = backtest.ranking(hits, k=1, columns=Columns(**named))
    assert (report.recommended, report.expected_gain, report.recall(None)) == (None, 0, 1)


def test_the_report_states_the_baselines_that_rerank_would_use():
    searches = [
        [hit(query, score, 1, True) for score in np.linspace(0.85, last, 30)]
        for query, last in enumerate([0.1, 0.78, 0.8, 0.82])
    ]
    used = [rerank(hits, columns=Columns(similarity="score")).baseline for hits in searches]
    log = [each for hits in searches for each in hits]
    report, median = backtest.ranking(log), np.median(used)
    assert report.to_dict()["baseline"] == {
        "given": "auto",
        "median": median,
        "share_of_zeros": 0.25,
    }
    assert f"median was {median:.3g}, and it was 0 for 25%" in str(report)
    report = backtest.ranking(log, baseline=0.7)
    assert report.baseline == report.to_dict()["baseline"]["median"] == 0.7
    assert "baseline=0.7;" in str(report)


@pytest.mark.parametrize(
    ("logged", "options", "baseline"),
    [({}, {}, "auto"), ({}, {"baseline": 0.7}, 0.7), ({"baseline": 0.6}, {}, 0.6)],
)
def test_a_fixed_baseline_goes_into_the_settings(logged, options, baseline, tmp_path):
    report = backtest.ranking([each | logged for each in HITS], **options)
    (tmp_path / "pasted.toml").write_text(report.to_toml())
    assert Settings.load(tmp_path / "pasted.toml").baseline == report.baseline == baseline


def awkward_search(rng, query, undated, is_crowded):
    """One search's hits, with many ties, and times at, before and after that of the search."""

    def any_of(*values):
        return values[rng.integers(len(values))]

    def near_now():
        return ago(query + any_of(-1, 0, 1))

    lowest, spread = (any_of(0.1, 0.7), 0.1) if is_crowded else (0, 1)
    return [
        {
            "query": query,
            "asked_at": ago(query),
            "asked_by": "team",
            "needed": row == 0 or rng.random() < 0.3,
            "similarity": lowest + spread * any_of(0.2, 0.5, 0.5, 0.9, rng.random()),
            "metadata": {
                "created_at": any_of(ago(3), ago(20), ago(400), near_now(), *[None] * undated),
                "memory_type": any_of("fact", " Question", "unknown", "Episodic", None),
                "pinned": any_of(None, None, False, True, "yes"),
                "evicted_at": any_of(*[None] * 8, near_now()),
                "superseded": any_of(*[None] * 6, False, True, near_now()),
                "expires_at": any_of(*[None] * 5, near_now(), near_now().date()),
                "subject": any_of(None, None, "", "home", " Home", "job", 7),
                "owner": any_of("ann", "ann", "bob", None),
                "importance": rng.random(),
                "weight": any_of(None, 1, 0.5, rng.random()),
                "stability": any_of(None, 0.5, 30),
            },
        }
        for row in range(any_of(9, 10, 25, 70) if is_crowded else rng.integers(1, 10))
    ]


@given(
    rngs,
    st.sets(st.sampled_from(["superseded", "expires_at", "subject", "owner", *FACTORS])),
    st.fixed_dictionaries(
        {},
        optional={
            "distance": st.sampled_from(["cosine", "l2"]),
            "normalize": st.sampled_from(["max", "sigmoid", "rank"]),
            "baseline": st.sampled_from([0.4, -1]),
            "min_similarity": st.just(0.5),
            "missing_age_days": st.just(20),
        },
    ),
    st.sampled_from([1, 3]),
)
@settings(max_examples=30)
def test_each_search_is_ranked_as_rerank_ranks_it(rng, named, options, k):
    fields = {name: f"metadata.{name}" for name in [*named, "created_at"]}
    plain, weighed = Columns(**fields), Columns(**fields, importance="metadata.importance")
    options |= {"k": k}
    undated = "missing_age_days" in options
    searches = [awkward_search(rng, query, undated, query % 2) for query in range(8)]
    # Each search also missed a needed memory, which is new but must replace none of the hits.
    missed = [
        hits[0] | {"similarity": None, "metadata": {"created_at": ago(-9), "subject": "home"}}
        for hits in searches
    ]
    log = [each for rows in zip_longest(missed, *searches) for each in rows if each]
    blend = Blend(DecayTable(), similarity_weight=1, recency_weight=1, importance_weight=1)
    report = backtest.ranking(
        log, candidates=[SHARP, DecayTable(), blend], columns=weighed, **options
    )
    for decay in report.candidates:
        recall, mrr = [], []
        for hits in searches:
            columns = weighed if decay is blend else plain
            best = rerank(hits, now=hits[0]["asked_at"], decay=decay, columns=columns, **options)
            ranks = [rank for rank, each in enumerate(best, 1) if each.item["needed"]]
            recall.append(len(ranks) / (1 + sum(each["needed"] for each in hits)))
            mrr.append(1 / ranks[0] if ranks else 0)
        expected = pytest.approx((np.mean(recall), np.mean(mrr)))
        assert (report.recall(decay), report.mrr(decay)) == expected
