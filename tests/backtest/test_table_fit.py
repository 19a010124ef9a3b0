import json

import numpy as np
import pytest

import ebbing
from ebbing import DecayTable, adjusted_similarity, backtest
from ebbing.backtest import table_fit
from ebbing.settings import Settings
from tests.backtest.workloads import DAY, START, logged_hits, mixed_memories

pytestmark = pytest.mark.one_level


def kept(decay, memory_type, age_days):
    return adjusted_similarity(1.0, age_days, memory_type, decay=decay)


def gain_on(history, decay):
    report = backtest.ranking(**history, candidates=[decay])
    return report.recall(decay) - report.recall(None)


@pytest.mark.parametrize(("owners", "folds_by"), [(1, "time"), (2, "time"), (7, "owner")])
def test_the_fitted_table_beats_every_single_curve_on_a_new_history(owners, folds_by):
    report = backtest.ranking(**mixed_memories(owners=owners))
    assert isinstance(report.recommended, DecayTable)
    assert report.to_dict()["folds_by"] == folds_by
    new = mixed_memories(owners=owners, queries=1000, seed=1)
    fixed = backtest.ranking(**new, fit=False)
    best_fixed = max(map(fixed.recall, fixed.candidates)) - fixed.recall(None)
    assert gain_on(new, report.recommended) > best_fixed + 0.05
    assert report.expected_gain == pytest.approx(gain_on(new, report.recommended), abs=0.07)


@pytest.mark.parametrize("days", [0.05, 20_000])
def test_it_fits_at_any_time_scale(days):
    report = backtest.ranking(**mixed_memories(days=days))
    assert gain_on(mixed_memories(days=days, seed=1), report.recommended) > 0.25


@pytest.mark.parametrize("rescale", [lambda s: 0.8 + s / 20, lambda s: s * np.float64(1e200)])
def test_it_fits_scores_of_any_size_and_spread(rescale):
    hits = logged_hits(mixed_memories(), 40)
    assert backtest.ranking(hits | {"score": rescale(hits["score"])}).expected_gain > 0.25


def test_the_fit_works_above_the_baseline():
    hits = logged_hits(mixed_memories(), 120)
    plain = backtest.ranking(hits, baseline=0)
    squeezed = hits | {"score": 0.75 + hits["score"] / 8}
    assert backtest.ranking(squeezed, baseline=0.75).fitted == plain.fitted
    assert backtest.ranking(squeezed).expected_gain > plain.expected_gain - 0.05


def test_a_fitted_table_spares_a_framework_s_type_that_the_history_lacks():
    history = mixed_memories()
    history["memory_type"][history["memory_type"] == "status"] = None
    history["memory_type"][0:32:4] = [*DecayTable().curves, "message"]
    report = backtest.ranking(**history)
    assert kept(report.fitted, None, 200) < kept(report.fitted, "episodic", 200) == 1
    [row] = [row for row in report.to_dict()["types"] if "message" in row["names"]]
    assert row["curve"] == report.fitted.curves["message"].to_dict()


def test_noise_is_not_recommended_and_its_held_out_gain_is_not_the_fitted_one():
    fitted, held_out = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        history = mixed_memories(queries=60, owners=5, seed=seed)
        history["created_at"] = START - rng.uniform(0, 700, 800) * DAY
        history["memory_type"] = rng.choice(list("abcdefg"), 800)
        report = backtest.ranking(**history)
        assert (report.recommended, report.expected_gain) == (None, 0)
        fitted.append(report.recall(report.fitted) - report.recall(None))
        held_out.append(report.to_dict()["held_out"]["fitted"]["recall_gain"]["mean"])
    assert np.mean(fitted) > 0.02
    assert np.mean(held_out) < 0.01


def test_a_gain_for_one_owner_among_several_is_not_recommended():
    history = mixed_memories(owners=5, queries=1000)
    history["created_at"][history["owner"] > 0] = START  # for these, no curve changes anything
    history["memory_type"] = None
    report = backtest.ranking(**history)
    assert report.recall(report.fitted) > report.recall(None) + 0.02
    assert report.recommended is None


@pytest.mark.parametrize(("asking", "least_kept"), [(0, 1), (2, 0.75)])
def test_a_type_that_few_queries_needed_is_not_buried(asking, least_kept):
    history = mixed_memories()
    needed = history["needed"][:, 0]
    # These compete with every query's need, so burying them would raise recall.
    is_note = ~np.isin(np.arange(800), needed) & (np.arange(800) % 3 == 0)
    is_note[np.flatnonzero(np.bincount(needed) == 1)[:asking]] = True
    history["memory_type"][is_note] = "note"
    table = backtest.ranking(**history).recommended
    assert kept(table, "note", 1e4) >= least_kept
    assert kept(table, "never seen", 1e4) == 1
    assert kept(table, "status", 1e4) < kept(table, "note", 1e4)


def test_memories_with_no_type_are_fitted_as_one_more_type(tmp_path):
    history = mixed_memories()
    typed = backtest.ranking(**history).recommended
    history["memory_type"] = [
        None if each == "status" else " Other" for each in history["memory_type"]
    ]
    report = backtest.ranking(**history)
    (tmp_path / "pasted.toml").write_text(report.to_toml())
    table = report.recommended
    assert Settings.load(tmp_path / "pasted.toml").decay == eval(repr(table), vars(ebbing)) == table
    assert kept(typed, None, 200) == 1  # no query of that history needed a memory without a type
    assert kept(table, None, 200) == kept(typed, "status", 200) < 1
    assert kept(table, "other", 200) == kept(typed, "biography", 200)


def test_the_report_fits_a_screen_however_many_types_there_are(tmp_path):
    history = mixed_memories(queries=1000)
    kinds = enumerate(history["memory_type"])
    history["memory_type"] = [f"{name} \x1b[2J {row // 40} {'long ' * 9}" for row, name in kinds]
    report = backtest.ranking(**history)
    assert report.recommended is report.fitted
    lines = str(report).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert all(map(str.isprintable, lines))
    assert f"{report.expected_gain:+.3f}" in lines[1]
    assert "Exponential(7, floor=0.5)" in report.details()
    (tmp_path / "pasted.toml").write_text(report.to_toml())
    assert Settings.load(tmp_path / "pasted.toml").decay == report.recommended


def test_each_type_s_evidence_is_counted_from_the_history():
    history = mixed_memories()
    data = json.loads(json.dumps(backtest.ranking(**history).to_dict(), allow_nan=False))
    needed = history["needed"][:, 0]
    is_status = history["memory_type"][needed] == "status"
    ages = (history["asked_at"] - history["created_at"][needed]) / DAY
    status = data["types"][0]
    assert (status["names"], status["queries"]) == (["status"], is_status.sum())
    assert status["median_age_days"] == pytest.approx(np.median(ages[is_status]))
    assert status["found_held_out"] > status["found_with_no_decay"] + 0.3


def test_a_large_history_is_fitted_on_a_sample_and_in_batches(monkeypatch):
    history = mixed_memories(queries=600, owners=3)
    whole = backtest.ranking(**history)
    monkeypatch.setattr("ebbing.backtest.vector_history.BATCH_HITS", 5000)
    assert backtest.ranking(**history).to_dict() == whole.to_dict()
    monkeypatch.setattr(table_fit, "_MAX_BYTES", 2**22)
    assert backtest.ranking(**history).expected_gain == pytest.approx(whole.expected_gain, abs=0.05)


def test_too_few_queries_get_no_fit():
    report = backtest.ranking(**mixed_memories(queries=19))
    assert (report.recommended, report.fitted) == (None, None)
    assert "cannot tell: it takes 20 distinct questions, and it has 19" in str(report)
