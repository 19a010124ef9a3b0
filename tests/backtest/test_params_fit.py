import numpy as np
import pytest

from ebbing import DecayParams, backtest
from tests.backtest.workloads import DAY, START, access_log

pytestmark = pytest.mark.one_level


def lasting_favourites(*, days=1000, seed=0):
    """Memories whose popularity differs widely and lasts, so counts say more than recency."""
    rng = np.random.default_rng(seed)
    created, popularity = rng.uniform(0, days, 2000), rng.lognormal(0, 2, 2000).clip(max=100)
    rows = rng.choice(2000, 30_000, p=popularity / popularity.sum())
    times = rng.uniform(0, days, len(rows))
    is_later = times > created[rows]
    return START + created * DAY, rows[is_later], START + times[is_later] * DAY


def row_of(report):
    return report.to_dict()["candidates"][report.candidates.index(report.recommended)]


@pytest.mark.parametrize("max_stored", [0.25, 0.5])
def test_the_fit_fills_its_budget_and_beats_lru_on_a_new_log(max_stored):
    report = backtest.retention(*lasting_favourites(), max_stored=max_stored)
    best = report.recommended
    assert 0.98 * max_stored < report.stored(best) <= max_stored
    assert "times as many needs as the better LRU" in str(report)
    row = row_of(backtest.retention(*lasting_favourites(seed=1), candidates=[best], max_stored=0.9))
    assert row["all"]["stored"] == pytest.approx(max_stored, abs=0.03)
    assert row["all"]["lost"] < 0.9 * min(row["lru"]["lost"], row["idle"]["lost"])


def test_the_fit_stores_less_than_the_grid_within_the_same_loss():
    log = access_log(2000, 20_000)
    fit, grid = (backtest.retention(*log, max_loss=0.05, fit=each) for each in (True, False))
    assert fit.recommended is fit.fitted
    assert 0.045 < max(fit.lost(fit.fitted, part) for part in ("earlier", "later")) <= 0.05
    assert fit.stored(fit.recommended) < grid.stored(grid.recommended)
    assert fit.to_dict() == backtest.retention(*log, max_loss=0.05).to_dict()


@pytest.mark.parametrize("scale", [1e-4, 30])
def test_it_fits_at_any_time_scale(scale):
    usual = backtest.retention(*lasting_favourites(), max_stored=0.25).recommended
    options = {"sweep_every_days": scale, "protect_days": 7 * scale, "idle_days": 7 * scale}
    log = lasting_favourites(days=1000 * scale)
    best = backtest.retention(*log, max_stored=0.25, **options).recommended
    assert (best.lambda_ * scale, best.mu * scale, best.sigma) == pytest.approx(
        (usual.lambda_, usual.mu, usual.sigma), rel=0.02
    )


def test_the_shape_is_chosen_without_the_later_half():
    created, rows, times = lasting_favourites()
    is_later = times > np.sort(times)[len(times) // 2]
    newest = np.argsort(created)[np.searchsorted(np.sort(created), times) - 1]
    first, second = (
        backtest.retention(created, each, times, max_stored=0.25).fitted
        for each in (rows, np.where(is_later, newest, rows))
    )
    assert first.lambda_ != second.lambda_
    assert (first.sigma, first.mu / first.lambda_) == pytest.approx(
        (second.sigma, second.mu / second.lambda_), rel=0.01
    )


@pytest.mark.parametrize("saliences", [[0.01], [100], [0.25, 1, 1]])
def test_it_fits_whatever_the_saliences_are(saliences):
    salience = np.resize(saliences, 2000)
    report = backtest.retention(*access_log(2000, 20_000), salience=salience, max_loss=0.02)
    assert report.stored(report.fitted) < 0.8
    assert report.lost(report.fitted) <= 0.02


def test_breadth_is_fitted_where_memories_that_many_read_come_back():
    # Each memory is read five times on its first day. Only those read by five actors return.
    created, rows = START + np.arange(1000) * DAY, np.arange(1000).repeat(5)
    returning = np.arange(0, 900, 4)
    actors = np.append(np.where(rows % 4, 0, np.arange(5000) % 5), 0 * returning)
    times = np.append(created[rows], created[returning] + 100 * DAY)
    report = backtest.retention(created, np.append(rows, returning), times, actor=actors)
    assert report.recommended.breadth_weight > 0


def test_the_report_says_where_lru_wins():
    by_age_alone = DecayParams(sigma=0)
    report = backtest.retention(*lasting_favourites(), candidates=[by_age_alone], max_stored=0.5)
    assert "LRU wins on this log" in str(report)
    assert report.to_dict()["lru_wins"]
    assert "DecayParams(sigma=0)" in report.details()


def test_a_budget_that_cannot_be_met_is_said_to_be_so():
    report = backtest.retention(*access_log(200, 2000), max_stored=0.001)
    assert (report.recommended, report.fitted) == (None, None)
    assert "budget is not met" in str(report)
    assert backtest.retention(*access_log(200, 2000), max_stored=1).recommended is None


def test_too_few_needs_to_show_a_loss_that_small_get_no_fit():
    assert backtest.retention(*access_log(200, 150), max_loss=0.01).fitted is None
    assert backtest.retention([START], [0], [START], max_stored=0.5).fitted is None
