"""A LlamaIndex node postprocessor that applies decay."""

import asyncio
from operator import attrgetter
from typing import Unpack

from ebbing.extras import needs

with needs("llamaindex"):
    from llama_index.core import Settings
    from llama_index.core.base.embeddings.base import BaseEmbedding
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle
    from pydantic import ConfigDict, Field, TypeAdapter

from ebbing.backend.search import VectorFinder, with_search_id
from ebbing.integrations._rerank_fields import RerankFields
from ebbing.ranking.fetched import Fetched
from ebbing.ranking.options import Keywords, Options
from ebbing.ranking.rerank import Reranked, rank_table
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
    embed_model : BaseEmbedding, optional
        Under `max_overlap`, embeds the nodes that have no vector. By default it is the one that
        was set in ``Settings``. It is not serialised.
    columns : Columns
        Where the fields are in a node's metadata.
    **options
        The other keywords of `rerank`, such as `decay`, `baseline` and `distance`.
    """

    model_config = ConfigDict(extra="forbid")

    top_k: int | None = None
    embed_model: BaseEmbedding | None = Field(None, exclude=True)

    @classmethod
    def class_name(cls) -> str:
        return "DecayPostprocessor"

    def hits(self, nodes: list[NodeWithScore], **options: Unpack[Keywords]) -> Reranked:
        """Return hits whose items are the nodes, for their `dropped` and `explain()`.

        The options replace the postprocessor's for this call.
        """
        checked = Options(**self._keywords() | options)
        metadatas, scores = [each.node.metadata for each in nodes], [each.score for each in nodes]
        fetched = Fetched(nodes, metadatas, scores, id_of=attrgetter("node_id"))
        k = None if self.top_k is None else read_k(self.top_k)
        return rank_table(VectorFinder(checked, self._vectors).attach(fetched), k, checked)

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        hits = self.hits(nodes)
        scored = [{"node": hit.item.node, "score": hit.adjusted_similarity} for hit in hits]
        return with_search_id(_NODES.validate_python(scored), hits, self.log)

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if self.max_overlap is not None:  # it may have to wait for the embedding model
            return await asyncio.to_thread(self._postprocess_nodes, nodes, query_bundle)
        # Handing microseconds of work to a thread, as the base class does, would only slow it.
        return self._postprocess_nodes(nodes, query_bundle)

    def _vectors(self, scored: list[NodeWithScore]) -> list[list[float]]:
        nodes = [each.node for each in scored]
        texts = [node.get_content(MetadataMode.EMBED) for node in nodes if node.embedding is None]
        made = iter(self._embed_model().get_text_embedding_batch(texts) if texts else [])
        return [next(made) if node.embedding is None else node.embedding for node in nodes]

    def _embed_model(self) -> BaseEmbedding:
        # If none was set, `Settings.embed_model` would pick OpenAI's, and send the texts there.
        model = self.embed_model or vars(Settings).get("_embed_model")
        if model is None:
            raise ValueError(
                "max_overlap needs each node's vector, and some have none; pass embed_model=, "
                "or set Settings.embed_model"
            )
        return model
