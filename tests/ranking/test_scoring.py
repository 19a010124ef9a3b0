"""`around`, `as_of`, weights and stability, and the words that explain a result."""

import copy
import dataclasses
import pickle
from datetime import date

import numpy as np
import pytest

from ebbing import Blend, Columns, Linear, briefing, rerank
from tests.helpers import NOW, ago


def hit(text, created_at=NOW, similarity=0.8, **fields):
    return {"text": text, "similarity": similarity, "created_at": created_at, **fields}


def scores(hits, **options):
    ranked = rerank(hits, **{"now": NOW} | options)
    assert [each.adjusted_similarity for each in ranked] == sorted(
        (each.adjusted_similarity for each in ranked), reverse=True
    )
    return {each.item["text"]: pytest.approx(each.adjusted_similarity) for each in ranked}


SPRING = [
    hit("before", "2025-04-28", memory_type="fact"),
    hit("last evening", "2025-05-31T23:00", memory_type="commitment"),
    hit("after", "2025-06-07"),
    hit("far and pinned", "2024-01-01", pinned=True),
]


@pytest.mark.parametrize(
    "period", [("2025-05-01", "2025-05-31"), [date(2025, 5, 1), date(2025, 5, 31)]]
)
@pytest.mark.parametrize("decay", [{}, {"decay": None}])
def test_around_fades_a_hit_with_its_distance_from_the_period(period, decay):
    expected = {"last evening": 0.8, "before": 0.4, "after": 0.2, "far and pinned": 0.08}
    assert scores(SPRING, around=period, **decay) == expected
    assert scores(SPRING, around=period, baseline=0.6, **decay)["before"] == 0.7


def test_around_takes_one_day_or_an_open_end_and_keeps_true_ages():
    assert scores(SPRING, around="2025-05-31")["last evening"] == 0.8
    assert scores(SPRING, around=(None, "2025-05-31"))["far and pinned"] == 0.8
    assert rerank([hit("a", ago(40))], now=NOW, around=ago(40))[0].age_days == 40


def test_around_is_the_recency_of_a_blend_and_reaches_undated_hits():
    blend = Blend(Linear(1, 0), similarity_weight=1, recency_weight=2)
    assert scores([hit("a", ago(3))], around=NOW, decay=blend) == {"a": 1.8}
    undated = [hit("a", None), hit("b", ago(10))]
    assert scores(undated, around=ago(10), missing_age_days=13) == {"b": 0.8, "a": 0.4}


@pytest.mark.parametrize("period", [("2025-06-01", "2025-05-01"), (None, None), (1, 2, 3), "soon"])
def test_a_bad_period_is_refused(period):
    with pytest.raises(ValueError, match="around"):
        rerank(SPRING, around=period)


HISTORY = [
    hit("old home", ago(173), subject="home", memory_type="fact"),
    hit("new home", ago(50), subject="home"),
    hit("superseded since", ago(100), superseded=ago(99)),
    hit("expired since", ago(100), expires_at=ago(99)),
    hit("evicted since", ago(100), evicted_at=ago(99)),
    hit("superseded by then", ago(200), superseded=ago(100)),
    hit("expired by then", ago(200), expires_at=ago(100)),
    hit("evicted by then", ago(200), evicted_at=ago(100)),
]
STATE = Columns(subject="subject", superseded="superseded", expires_at="expires_at")


@pytest.mark.usefixtures("level")
def test_as_of_answers_with_what_was_true_then():
    assert scores(HISTORY, columns=STATE, as_of=ago(100)) == {
        "superseded since": 0.8,
        "expired since": 0.8,
        "evicted since": 0.8,
        "old home": 0.8 * 0.8,
    }
    assert list(scores(HISTORY, columns=STATE)) == ["new home"]


def test_a_bare_date_as_as_of_is_its_whole_day():
    hits = [hit("evening", "2025-05-31T23:00"), hit("next day", "2025-06-01")]
    assert list(scores(hits, as_of="2025-05-31")) == ["evening"]


def test_a_promise_that_was_kept_later_was_open_then():
    promise = hit("Send it", ago(30), memory_type="commitment", completed_at=ago(5))
    assert briefing([promise], now=NOW).completed
    then = briefing([promise], as_of=ago(10))
    assert (len(then.action_items), then.completed) == (1, [])


FACTORS = Columns(weight="weight", stability="stability")


def test_a_weight_multiplies_the_score_above_the_baseline():
    hits = [
        hit("doubtful", ago(73), 0.9, weight=0.5, memory_type="fact"),
        hit("null", weight=None),
        hit("text", weight=" 0.25"),
        hit("unrelated", similarity=0.3, weight=0),
    ]
    expected = {"null": 0.8, "doubtful": 0.6, "text": 0.5, "unrelated": 0.3}
    assert scores(hits, columns=FACTORS, baseline=0.4) == expected
    assert scores(hits, columns=FACTORS, baseline=0.4, k=1) == {"null": 0.8}
    assert scores(hits, columns=FACTORS, baseline=0.4, decay=None)["doubtful"] == 0.65


def test_stability_divides_the_age():
    hits = [hit(str(each), ago(146), memory_type="fact", stability=each) for each in (2, None)]
    assert scores(hits, columns=FACTORS) == {"2": 0.8 * 0.8, "None": 0.8 * 0.6}
    assert rerank(hits, now=NOW, columns=FACTORS)[0].age_days == 146


@pytest.mark.parametrize(
    "bad", [{"weight": 1.5}, {"weight": -1}, {"weight": "high"}, {"stability": 0}]
)
def test_a_bad_factor_is_refused_unless_its_hit_is_dropped_anyway(bad):
    with pytest.raises(ValueError, match=rf"{min(bad)}\[1\] is .*must be"):
        rerank([hit("a"), hit("b", **bad)], columns=FACTORS)
    assert scores([hit("a"), hit("b", evicted_at=NOW, **bad)], columns=FACTORS) == {"a": 0.8}


def test_dropped_gives_each_reason_and_survives_copying():
    hits = [*HISTORY[:5], hit("weak", similarity=0.1), hit("late", ago(-5)), hit("cut", ago(60))]
    columns = dataclasses.replace(STATE, subject=lambda row: row.get("subject"))
    ranked = rerank(hits, k=1, now=NOW, columns=columns, min_similarity=0.2, until=NOW)
    assert [(item["text"], reason) for item, reason in ranked.dropped] == [
        ("old home", "replaced"),
        ("superseded since", "superseded"),
        ("expired since", "expired"),
        ("evicted since", "evicted"),
        ("weak", "low_similarity"),
        ("late", "outside_window"),
    ]
    assert ranked.dropped[0].item is hits[0]
    for copied in (pickle.loads(pickle.dumps(ranked)), copy.deepcopy(ranked)):
        assert (copied, copied.dropped) == (ranked, ranked.dropped)
        assert copied[0].explain().startswith("Similarity 0.8, 50.0 days old.")


@pytest.mark.parametrize(
    ("fields", "options", "words"),
    [
        ({"memory_type": " Fact"}, {}, "fact curve, Linear(rate=1.0, floor=0.5, grace_days=0.0), "),
        ({"memory_type": "fact"}, {}, "a factor of 0.8. Adjusted similarity 0.64."),
        ({"memory_type": "rumour"}, {}, "'rumour' has no curve, so the fact curve"),
        ({"memory_type": "episodic"}, {}, "The untyped curve, PowerLaw("),
        ({"pinned": True}, {}, "It is pinned"),
        ({"weight": 0.5, "stability": 2}, {}, "stability is 2, so that is 36.5 days"),
        ({"weight": 0.5}, {"decay": None}, "no decay. Its weight is 0.5."),
        ({}, {"around": ago(70)}, "3.0 days outside"),
        ({}, {"baseline": 0.5}, "above the baseline, 0.5, is multiplied"),
        ({}, {"baseline": 0.9}, "left as it is"),
        ({}, {"decay": Blend(Linear(1, 0), similarity_weight=1, recency_weight=2)}, "2 of that"),
    ],
)
def test_explain_names_what_moved_the_score(fields, options, words):
    hits = [hit("gone", evicted_at=NOW), hit("a", ago(73), **fields)]
    assert words in rerank(hits, now=NOW, columns=FACTORS, **options)[0].explain()


def test_a_briefing_prints_dates_in_the_zone_of_its_columns():
    late = hit("1. Use *Rust*", "2025-05-31T23:00Z", memory_type="decision")
    brief = briefing([late], now=NOW, columns=Columns(tz="Asia/Tokyo"))
    assert brief.to_markdown(dates=True) == "## Key decisions\n- 2025-06-01: 1\\. Use \\*Rust\\*"
    assert "decision curve" in brief.key_decisions[0].explain()
    assert pickle.loads(pickle.dumps(brief)).to_markdown(dates=True).count("2025-06-01") == 1


def test_a_numpy_month_lasts_to_its_end():
    hits = [{"similarity": 0.8, "created_at": day} for day in ("2026-05-31T23:00", "2026-06-04")]
    ranked = rerank(hits, around=np.datetime64("2026-05"), now="2026-12-01")
    assert [hit.adjusted_similarity for hit in ranked] == pytest.approx([0.8, 0.4])
