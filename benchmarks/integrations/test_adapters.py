from datetime import timedelta

from langchain_classic.retrievers import TimeWeightedVectorStoreRetriever
from langchain_core.documents import Document
from langchain_core.vectorstores import VectorStore
from llama_index.core.postprocessor import TimeWeightedPostprocessor
from llama_index.core.schema import NodeWithScore, TextNode

from benchmarks import data
from benchmarks.harness import OURS, race
from ebbing.integrations.langchain import DecayRetriever
from ebbing.integrations.llamaindex import DecayPostprocessor

CASES = [{"k": 10}, {"k": 100}]


def scored():
    similarity, age, codes = data.hits(100)
    times = [(data.NOW - timedelta(days)).replace(tzinfo=None) for days in age]
    return zip(
        sorted(similarity.tolist(), reverse=True), times, data.type_names(codes), strict=True
    )


class Ready(VectorStore):
    """Answers at once, so that only the weighting is timed."""

    from_texts = similarity_search = None

    def __init__(self, hits):
        self.hits = hits

    def similarity_search_with_score(self, query, k):
        return self.hits[:k]

    similarity_search_with_relevance_scores = similarity_search_with_score


@race("LangChain retriever, best {k} of 100 hits", {"its own time weighting": 1}, cases=CASES)
def test_langchain(k):
    hits = [
        (
            Document(
                "text",
                metadata={
                    "created_at": at,
                    "last_accessed_at": at,
                    "memory_type": name,
                    "buffer_idx": n,
                },
            ),
            s,
        )
        for n, (s, at, name) in enumerate(scored())
    ]
    ours = DecayRetriever(vectorstore=Ready(hits), k=k, max_fetch=100, now=data.NOW)
    theirs = TimeWeightedVectorStoreRetriever(
        vectorstore=Ready(hits), k=k, memory_stream=[d for d, _ in hits]
    )
    return {
        OURS: lambda: ours.invoke("q"),
        "its own time weighting": lambda: theirs.invoke("q"),
        "answer": len,
    }


@race("LlamaIndex postprocessor, best {k} of 100 hits", {"its own time weighting": 1}, cases=CASES)
def test_llamaindex(k):
    nodes = [
        NodeWithScore(
            node=TextNode(metadata={"created_at": at.timestamp(), "memory_type": name}), score=s
        )
        for s, at, name in scored()
    ]
    ours = DecayPostprocessor(top_k=k, now=data.NOW)
    theirs = TimeWeightedPostprocessor(
        top_k=k, now=data.SECONDS, last_accessed_key="created_at", time_access_refresh=False
    )
    return {
        OURS: lambda: ours.postprocess_nodes(nodes),
        "its own time weighting": lambda: theirs.postprocess_nodes(nodes),
        "answer": len,
    }
