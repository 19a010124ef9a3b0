"""Logs in which a need is recorded only if its hit was shown, and logs that repeat questions."""

import json

import numpy as np
import pytest

from ebbing import (
    Columns,
    DecayTable,
    Exponential,
    Linear,
    PowerLaw,
    adjusted_similarity,
    backtest,
    rerank,
)
from tests.backtest.test_logged_hits import SHARP, hit
from tests.backtest.workloads import DAY, START

pytestmark = pytest.mark.one_level

FACT = DecayTable().curves["fact"]
EXPLORED = [None, Exponential(30, 0.7), PowerLaw(14, 1, 0)]
HITS = 40


class Questions:
    """Each has 40 hits, and needs the one that best combines similarity, youth and luck."""

    def __init__(self, count, *, youth, luck=0.05, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.score, self.age = (
            rng.uniform(0.3, 0.7, (count, HITS)),
            rng.uniform(0, 300, (count, HITS)),
        )
        appeal = self.score - youth * self.age / 300 + rng.normal(0, luck, self.score.shape)
        self.is_needed = appeal == appeal.max(axis=1, keepdims=True)

    def top(self, decay):
        scores = adjusted_similarity(self.score.ravel(), self.age.ravel(), decay=decay)
        return (-scores.reshape(-1, HITS)).argsort().argsort() < 10

    def recall(self, decay):
        return (self.top(decay) & self.is_needed).sum(axis=1).mean()

    def table(self, asked):
        asked_at = START + 60.0 * np.arange(len(asked)).repeat(HITS)
        return {
            "query": asked.repeat(HITS),
            "asked_at": asked_at,
            "score": self.score[asked].ravel(),
            "created_at": asked_at - self.age[asked].ravel() * DAY,
            "needed": self.is_needed[asked].ravel(),
        }

    def citations(self, served, explore, explored=EXPLORED):
        """Ask each question once. An answer can cite only what it was shown."""
        others = [each for each in explored if each != served]
        tops = np.array([self.top(each) for each in [served, *others]])
        shares = [1 - explore, *[explore / len(others)] * len(others)]
        asked = np.arange(len(self.score))
        shown = tops[self.rng.choice(len(tops), len(asked), p=shares), asked].ravel()
        chance = np.tensordot(shares, tops, 1).ravel().round(12)
        table = self.table(asked)
        return table | {"needed": table["needed"] & shown, "shown": shown, "chance": chance}

    def serve(self, log, **options):
        """Ask each question once through a real log."""
        for number, is_needed in enumerate(self.is_needed):
            ids = number * HITS + np.arange(HITS)
            created_at = START - self.age[number] * DAY
            found = {"id": ids, "similarity": self.score[number], "created_at": created_at}
            hits = rerank(found, now=START, log=log, **options)
            log.needed(hits, {hit.item["id"] for hit in hits} & {*ids[is_needed].tolist()})


def test_each_need_weighs_one_over_its_chance():
    def search(query, wanted, shown):
        return [
            hit(query, score, age, age == wanted, shown=age == shown, chance=chance)
            for score, age, chance in ((0.9, 100, 0.8), (0.7, 1, 0.2))
        ]

    hits = [*search("a", 100, 100), *search("b", 1, 1), *search("need not shown", 1, 100)]
    report = backtest.ranking(hits, candidates=[SHARP], k=1)
    assert report.served is None
    assert report.recall(None) == report.mrr(None) == pytest.approx(1.25 / (1.25 + 5))
    assert report.recall(SHARP) == pytest.approx(5 / (1.25 + 5))


@pytest.mark.parametrize(("served", "youth"), [(FACT, 0), (None, 0.4)])
@pytest.mark.parametrize("fields", [("shown", "chance"), ("shown",), ("chance",)])
def test_without_exploration_the_log_cannot_tell(served, youth, fields):
    log = Questions(600, youth=youth).citations(served, explore=0)
    for name in {"shown", "chance"} - {*fields}:
        del log[name]
    report = backtest.ranking(log)
    assert (report.verdict, report.recommended, report.expected_gain) == ("cannot tell", served, 0)
    assert "This log cannot tell: too few searches could show other hits" in str(report)
    assert "1.000" not in str(report)


@pytest.mark.parametrize("seed", range(3))
def test_citations_under_a_harmful_curve_lead_away_from_it(seed):
    questions = Questions(2000, youth=0, seed=seed)
    report = backtest.ranking(questions.citations(FACT, explore=0.1))
    assert (report.served, report.verdict) == (FACT, "change")
    assert questions.recall(report.recommended) > questions.recall(None) - 0.02
    assert questions.recall(None) > questions.recall(FACT) + 0.2


@pytest.mark.parametrize("seed", range(3))
def test_citations_under_no_decay_show_a_gain_that_is_there(seed):
    questions = Questions(2000, youth=0.4, seed=seed)
    report = backtest.ranking(questions.citations(None, explore=0.1))
    gain = questions.recall(report.recommended) - questions.recall(None)
    assert gain > 0.1
    assert 0 < report.expected_gain < gain + 0.03  # some of the gain could not be shown


def test_a_log_gives_its_k_its_baseline_and_the_decay_that_it_served_last(tmp_path):
    log = backtest.Log(tmp_path / "log.sqlite3", explore=0.2, seed=0)
    questions = Questions(600, youth=0)
    questions.serve(log, k=5, decay=FACT, baseline=0.1)
    first = backtest.ranking(log)
    assert (first.verdict, first.served, first.k, first.baseline) == ("change", FACT, 5, 0.1)
    assert first.to_dict()["left_out"] == 0
    assert questions.recall(first.recommended) > questions.recall(None) - 0.02

    Questions(100, youth=0, seed=1).serve(log, k=5, decay=first.recommended, baseline=0.1)
    second = backtest.ranking(log)
    assert second.served == second.recommended == first.recommended
    with pytest.raises(TypeError, match="columns= does not go with a Log"):
        backtest.ranking(log, columns=Columns())


def test_a_log_that_does_not_explore_cannot_tell(tmp_path):
    log = backtest.Log(tmp_path / "log.sqlite3", explore=0)
    Questions(300, youth=0.4).serve(log, k=10, decay=None)
    report = backtest.ranking(log)
    assert (report.verdict, report.recommended, report.baseline) == ("cannot tell", None, "auto")


def test_a_served_decay_that_nothing_beats_is_kept():
    report = backtest.ranking(Questions(3000, youth=0).citations(None, explore=0.5))
    assert (report.verdict, report.recommended) == ("keep", None)
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (data["verdict"], data["labels_are_complete"]) == ("keep", False)


def test_needs_among_hits_that_could_not_be_shown_earn_nothing():
    questions = Questions(600, youth=2)
    log = questions.citations(None, explore=0.2, explored=[Exponential(365, 0.99)])
    log["needed"] = questions.is_needed.ravel()
    assert questions.recall(SHARP) > questions.recall(None) + 0.3
    assert backtest.ranking(log, candidates=[SHARP]).recommended is None


def test_searches_that_could_not_show_the_served_hits_do_not_count_against_it():
    before, after = Questions(1500, youth=0), Questions(300, youth=0, seed=1)
    old, new = before.citations(FACT, explore=0), after.citations(None, explore=0.1)
    new |= {"query": new["query"] + 1500}
    log = {name: np.concatenate([old[name], new[name]]) for name in old}
    report = backtest.ranking(log, served=None)
    assert report.recommended is None
    assert f"Left out: {report.to_dict()['left_out']:,} searches" in str(report)


def test_an_unknown_served_decay_is_asked_for():
    served = Linear(3, 0.1, grace_days=100)
    log = Questions(100, youth=0).citations(served, explore=0.1)
    with pytest.raises(ValueError, match="cannot tell which decay was served.*pass served="):
        backtest.ranking(log)
    assert backtest.ranking(log, served=served, fit=False).served == served
    with pytest.raises(
        ValueError, match="none of its searches could show the served decay's top 30"
    ):
        backtest.ranking(log, served=served, k=30)


def test_complete_labels_are_measured_from_the_served_decay():
    questions = Questions(300, youth=0)
    report = backtest.ranking(questions.table(np.arange(300)), served=FACT, candidates=[])
    assert (report.verdict, report.recommended) == ("change", None)
    assert report.expected_gain == pytest.approx(questions.recall(None) - questions.recall(FACT))


def test_few_questions_asked_often_are_not_mistaken_for_many():
    for seed in range(12):
        questions = Questions(25, youth=0, luck=0.2, seed=seed)
        report = backtest.ranking(questions.table(questions.rng.permutation(1000) % 25))
        assert (report.recommended, report.to_dict()["questions"]) == (None, 25)


@pytest.mark.parametrize("key", ["query", "question"])
def test_repeats_change_neither_the_fit_nor_the_intervals(key):
    questions = Questions(60, youth=0.4)
    once = backtest.ranking(questions.table(np.arange(60)))
    log = questions.table(np.arange(600) % 60)
    search = np.arange(600).repeat(HITS)
    often = backtest.ranking(log | {"query": search, key: log["query"], "asked_by": search // 60})
    for name, trial in once.to_dict()["held_out"].items():
        gain = often.to_dict()["held_out"][name]["recall_gain"]
        assert gain == pytest.approx(trial["recall_gain"], abs=0.02)


def test_the_same_words_put_to_another_owner_s_memories_are_another_question():
    log = Questions(2, youth=0).table(np.arange(6) % 2)
    log["owner"] = np.array(["ann", "ann", "bob", "bob", "ann", "ann"]).repeat(HITS)
    assert backtest.ranking(log).to_dict()["questions"] == 4


def test_equal_query_vectors_are_one_question():
    rng = np.random.default_rng(0)
    asked = np.arange(90) % 3
    report = backtest.ranking(
        rng.normal(size=(50, 4)), [START] * 50, np.eye(4)[asked], START + DAY, asked[:, None]
    )
    assert (report.verdict, report.to_dict()["questions"]) == ("cannot tell", 3)


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"chance": 0}, {}, r"chance\[0\] is 0, but that hit was shown"),
        ({"chance": 90}, {}, r"chance\[0\] is 90; it must be"),
        ({"chance": None}, {}, r"chance\[0\] is None"),
        ({"shown": "first"}, {}, r"shown\[0\] is 'first'; it must be true or false"),
        ({"shown": False}, {}, "no needed hit was shown"),
        ({"baseline": "auto"}, {}, r"baseline\[0\] is 'auto'"),
        ({}, {"chance": "p"}, "no hit has the field 'p'.*with chance="),
        ({}, {"served": "fact"}, "unknown served 'fact'"),
    ],
)
def test_bad_chances_are_refused(changes, options, words):
    good = hit("rent", 0.9, 1, True, shown=True, chance=1)
    with pytest.raises(ValueError, match=words):
        backtest.ranking([good | changes, good | {"needed": False}], **options)
