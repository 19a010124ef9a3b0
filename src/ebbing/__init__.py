"""Ebbing tells AI memory backends what to surface and what to forget."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

# NumPy loads more slowly from deep within other imports.
import numpy as _  # noqa: F401

from ebbing.inputs.fields import Columns
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.times import days_since
from ebbing.kernels import show_config
from ebbing.kernels.interface import Ranking
from ebbing.ranking._hits import Hit
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.curves import Exponential, Gaussian, Linear, PowerLaw
from ebbing.ranking.fusion import fuse
from ebbing.ranking.policy import Blend
from ebbing.ranking.rerank import Reranked, rerank
from ebbing.ranking.retrieve import aretrieve, retrieve
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import search, top_k
from ebbing.retention.feedback import (
    SALIENCE_MAX,
    SALIENCE_MIN,
    SALIENCE_STEP,
    Feedback,
    salience_after_feedback,
)
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, retention_score

if TYPE_CHECKING:
    from ebbing.index.index import Index
    from ebbing.ranking.briefing import Briefing, briefing
    from ebbing.retention.explain import Explanation, explain
    from ebbing.sweep.decision import Decision
    from ebbing.sweep.plan import SweepBraked, SweepPlan
    from ebbing.sweep.planning import plan_sweep

__all__ = [
    "SALIENCE_MAX",
    "SALIENCE_MIN",
    "SALIENCE_STEP",
    "Blend",
    "Briefing",
    "Columns",
    "DecayParams",
    "DecayTable",
    "Decision",
    "Explanation",
    "Exponential",
    "Feedback",
    "Gaussian",
    "Hit",
    "Index",
    "Linear",
    "PowerLaw",
    "Ranking",
    "Reranked",
    "SweepBraked",
    "SweepPlan",
    "TypeCodes",
    "adjusted_similarity",
    "aretrieve",
    "briefing",
    "days_since",
    "days_until_cold",
    "explain",
    "fuse",
    "plan_sweep",
    "rerank",
    "retention_score",
    "retrieve",
    "salience_after_feedback",
    "search",
    "show_config",
    "top_k",
]

if not TYPE_CHECKING:
    _HOMES = {
        "Briefing": "ranking.briefing",
        "briefing": "ranking.briefing",
        "Decision": "sweep.decision",
        "Explanation": "retention.explain",
        "explain": "retention.explain",
        "Index": "index.index",
        "plan_sweep": "sweep.planning",
        "SweepBraked": "sweep.plan",
        "SweepPlan": "sweep.plan",
    }

    def __dir__():
        return sorted({*globals(), *__all__})

    def __getattr__(name):
        """Load the larger parts on first use, so that ``import ebbing`` stays quick."""
        if name in {"backend", "backtest", "reference", "settings", "sql", "store"}:
            return _import_module(f"ebbing.{name}")
        if name in _HOMES:
            globals()[name] = getattr(_import_module(f"ebbing.{_HOMES[name]}"), name)
            return globals()[name]
        raise AttributeError(f"module 'ebbing' has no attribute {name!r}")
