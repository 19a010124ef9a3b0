"""A LlamaIndex node postprocessor that applies decay."""

from operator import attrgetter

from ebbing.extras import needs

with needs("llamaindex"):
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import NodeWithScore, QueryBundle
    from pydantic import ConfigDict, TypeAdapter

from ebbing.integrations._rerank_fields import RerankFields
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.options import Options
from ebbing.ranking.rerank import rank_table
from ebbing.ranking.top import read_k

__all__ = ["DecayPostprocessor"]

# Validating a whole list takes half as long as making each node.
_NODES = TypeAdapter(list[NodeWithScore])


class DecayPostprocessor(BaseNodePostprocessor, RerankFields):
    """Orders nodes by adjusted similarity, which becomes their score. It keeps no state.

    The nodes that it is given are not changed. It sees only those, so retrieve generously.

    Parameters
    ----------
    top_k : int, optional
        How many to keep; by default, all.
    columns : Columns
        Where the fields are in a node's metadata.
    **options
        The other keywords of `rerank`, such as `decay`, `baseline` and `distance`.
    """

    model_config = ConfigDict(extra="forbid")

    top_k: int | None = None

    @classmethod
    def class_name(cls) -> str:
        return "DecayPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        metadatas, scores = [each.node.metadata for each in nodes], [each.score for each in nodes]
        fetched = Fetched(nodes, metadatas, scores, id_of=attrgetter("node_id"))
        k = None if self.top_k is None else read_k(self.top_k)
        hits = rank_table(fetched, k, Options(**self._keywords()))
        scored = [{"node": hit.item.node, "score": hit.adjusted_similarity} for hit in hits]
        return _NODES.validate_python(scored)

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        # Handing microseconds of work to a thread, as the base class does, would only slow it.
        return self._postprocess_nodes(nodes, query_bundle)
