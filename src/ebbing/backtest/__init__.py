"""Fit a decay policy to your history, and see what it gains and costs before you turn it on."""

from ebbing.backtest.log import Log
from ebbing.backtest.ranking_backtest import ranking
from ebbing.backtest.ranking_report import RankingReport
from ebbing.backtest.retention_backtest import retention
from ebbing.backtest.retention_report import RetentionReport

__all__ = ["Log", "RankingReport", "RetentionReport", "ranking", "retention"]
