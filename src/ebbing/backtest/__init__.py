"""Replay history under a decay policy, to see what it costs before you turn it on."""

from ebbing.backtest.recall import ranking
from ebbing.backtest.recall_report import RankingReport
from ebbing.backtest.replay import retention
from ebbing.backtest.replay_report import RetentionReport

__all__ = ["RankingReport", "RetentionReport", "ranking", "retention"]
