import io

import pytest

from ebbing import DecayParams, backtest, retention_score
from ebbing.backtest import plot
from tests.backtest.workloads import access_log

pytestmark = pytest.mark.one_level


def lines(figure):
    figure.savefig(io.BytesIO(), format="png")
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_curves_by_type():
    drawn = lines(plot.curves(days=3650))
    assert drawn["commitment, question"][-1] == [3650, 0.3]
    assert len(drawn) == 5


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
