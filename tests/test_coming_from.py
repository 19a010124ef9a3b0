"""Each line of the page, as it is written there, against the system that it stands for."""

import math
import re
from datetime import timedelta
from pathlib import Path

import fsrs
import pytest
from langchain_classic.retrievers import TimeWeightedVectorStoreRetriever
from langchain_core.documents import Document
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core.postprocessor import TimeWeightedPostprocessor
from llama_index.core.schema import NodeWithScore, TextNode
from qdrant_client import models
from qdrant_client.hybrid.formula import evaluate_expression

import ebbing
from tests.helpers import NOW, ago

PAGE = (Path(__file__).parents[1] / "docs/coming-from.md").read_text(encoding="utf-8")
DAYS = [0, 0.01, 0.5, 1, 9, 100, 400]


def ours(system, similarity, days, **variables):
    (line,) = re.findall(rf"(?m)^\| {system}.*\| `(.*)` \|$", PAGE)
    decay = eval(line, vars(ebbing) | {"log": math.log, "sqrt": math.sqrt} | variables)
    return ebbing.adjusted_similarity(similarity, days, decay=decay, importance=0.5)


def test_langchain():
    theirs = TimeWeightedVectorStoreRetriever(
        vectorstore=InMemoryVectorStore(FakeEmbeddings(size=1))
    )
    documents = [Document("", metadata={"last_accessed_at": ago(days)}) for days in DAYS]
    expected = [theirs._get_combined_score(document, 0.5, NOW) for document in documents]
    assert ours("LangChain", 0.5, DAYS) == pytest.approx(expected, rel=1e-12)
    assert ours("LangChain", 0.5, 1) == pytest.approx(1.2856781408072187, rel=1e-12)


def test_llamaindex():
    theirs = TimeWeightedPostprocessor(now=NOW.timestamp(), time_access_refresh=False, top_k=9)
    nodes = [TextNode(metadata={"__last_accessed__": ago(days).timestamp()}) for days in DAYS]
    expected = theirs.postprocess_nodes([NodeWithScore(node=node, score=0.5) for node in nodes])
    assert ours("LlamaIndex", 0.5, DAYS) == pytest.approx(
        [each.score for each in expected], rel=1e-12
    )


@pytest.mark.parametrize("m", [0.5, 0.2])
@pytest.mark.parametrize("kind", ["exp", "gauss", "lin"])
def test_qdrant(kind, m):
    def theirs(days):
        params = models.DecayParamsExpression(x=float(days), scale=6.0, midpoint=m)
        expression = getattr(models, f"{kind.title()}DecayExpression")(**{f"{kind}_decay": params})
        return evaluate_expression(expression, 1, [], {}, {}, {})

    assert ours(f"Qdrant `{kind}", 1, DAYS, scale=6, m=m) == pytest.approx(
        list(map(theirs, DAYS)), abs=1e-7
    )


def test_fsrs():
    card = fsrs.Card(card_id=1, stability=10, last_review=NOW)
    whole_days = [0, 1, 100, 4000]
    expected = [
        fsrs.Scheduler().get_card_retrievability(card, NOW + timedelta(days)) for days in whole_days
    ]
    assert ours("FSRS", 1, whole_days, S=10) == pytest.approx(expected, rel=1e-6)


def test_published_values():
    assert ours("CrewAI", 0.8, 30) == pytest.approx(0.65)
    assert ours("Elasticsearch", 1, 8, scale=6, m=0.25, offset=1) == pytest.approx(0.15154076)
    assert ours("OpenClaw", 0.8, DAYS) == pytest.approx([0.8 * 0.5 ** (days / 30) for days in DAYS])
    hindsight = [0.8 * (0.9 + 0.2 * min(max(1 - days / 365, 0.1), 1)) for days in DAYS]
    assert 1.1 * ours("Hindsight", 0.8, DAYS) == pytest.approx(hindsight)
