"""A LlamaIndex node postprocessor that applies decay."""

from datetime import timedelta
from typing import Any

from ebbing.extras import needs

with needs("llamaindex"):
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import NodeWithScore, QueryBundle
    from pydantic import ConfigDict

from ebbing.inputs.fields import Columns
from ebbing.integrations._shared import ColumnsField, DecayField, Scored
from ebbing.ranking.rerank import rerank
from ebbing.ranking.table import DecayTable

__all__ = ["DecayPostprocessor"]


class DecayPostprocessor(BaseNodePostprocessor):
    """Orders nodes by adjusted similarity, which becomes their score. It keeps no state.

    The nodes that it is given are not changed. It sees only those, so retrieve generously.

    Parameters
    ----------
    top_k : int, optional
        How many to keep; by default, all.
    columns : Columns
        Where the fields are in a node's metadata.
    decay, distance, min_similarity, missing_age_days, now
        As in `rerank`.
    """

    model_config = ConfigDict(extra="forbid")

    top_k: int | None = None
    decay: DecayField = DecayTable()
    columns: ColumnsField = Columns()
    distance: str | None = None
    min_similarity: float | None = None
    missing_age_days: float | timedelta | None = None
    now: Any = None

    @classmethod
    def class_name(cls) -> str:
        return "DecayPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        hits = rerank(
            Scored([each.node for each in nodes], [each.score for each in nodes], self.columns),
            columns=self.columns,
            k=self.top_k,
            now=self.now,
            decay=self.decay,
            distance=self.distance,
            min_similarity=self.min_similarity,
            missing_age_days=self.missing_age_days,
        )
        return [NodeWithScore(node=hit.item, score=hit.adjusted_similarity) for hit in hits]

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        # Handing microseconds of work to a thread, as the base class does, would only slow it.
        return self._postprocess_nodes(nodes, query_bundle)
