import io

import pytest

from ebbing import DecayParams, adjusted_similarity, backtest, retention_score
from ebbing.backtest import plot
from tests.backtest.workloads import DAY, access_log, mixed_memories

pytestmark = pytest.mark.one_level


def lines(figure):
    figure.savefig(io.BytesIO(), format="png")
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_curves_by_type():
    drawn = lines(plot.curves(days=3650))
    assert drawn["commitment, question"][-1] == [3650, 0.3]
    assert drawn["no type"][-1] == pytest.approx([3650, 0.9 + 0.1 / (1 + 3650 / 7)])
    assert len(drawn) == 6


def test_a_report_s_fitted_curves_reach_the_oldest_need():
    history = mixed_memories()
    report = backtest.ranking(**history)
    oldest = (history["asked_at"] - history["created_at"][history["needed"][:, 0]]).max() / DAY
    kept = adjusted_similarity(1.0, oldest, "status", decay=report.fitted)
    assert lines(plot.curves(report))["status"][-1] == pytest.approx([oldest, kept])
    with pytest.raises(ValueError, match="no fit"):
        plot.curves(backtest.ranking(**history, fit=False))


def test_a_score_over_time_with_its_threshold():
    drawn = lines(plot.score([30, 10], days=100))
    assert drawn["access"] == [[10, retention_score(10, 1, 0)], [30, retention_score(30, 2, 0)]]
    assert drawn["score"][-1] == [100, retention_score(100, 2, 70)]
    assert drawn["cold threshold"][0][1] == 0.5


def test_the_frontier():
    report = backtest.retention(*access_log(200, 2000))
    assert [report.stored(DecayParams()), report.lost(DecayParams())] in lines(
        plot.frontier(report)
    )["retention score"]
