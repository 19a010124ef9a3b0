"""Ebbing tells AI memory backends what to surface and what to forget."""

from ebbing.inputs.fields import Columns
from ebbing.inputs.names import TypeCodes
from ebbing.inputs.times import days_since
from ebbing.kernels import show_config
from ebbing.ranking._hits import Hit
from ebbing.ranking.adjusted import adjusted_similarity
from ebbing.ranking.curves import Exponential, Gaussian, Linear, PowerLaw
from ebbing.ranking.index import Index
from ebbing.ranking.policy import Blend
from ebbing.ranking.rerank import Reranked, rerank
from ebbing.ranking.table import DecayTable
from ebbing.ranking.top import Ranking, search, top_k
from ebbing.retention.feedback import (
    SALIENCE_MAX,
    SALIENCE_MIN,
    SALIENCE_STEP,
    Feedback,
    salience_after_feedback,
)
from ebbing.retention.params import DecayParams
from ebbing.retention.score import days_until_cold, retention_score
