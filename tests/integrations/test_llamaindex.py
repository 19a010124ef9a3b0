import asyncio

import pytest
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

from ebbing import Columns
from ebbing.integrations.llamaindex import DecayPostprocessor
from tests.helpers import NOW, ago

pytestmark = pytest.mark.one_level


def node(text, embedding, days, tenant="a"):
    metadata = {"at": ago(days).isoformat(), "memory_type": "fact", "tenant": tenant}
    return TextNode(text=text, embedding=embedding, metadata=metadata)


NODES = [node("old", [1, 1], 365), node("new", [1, 0], 0), node("other's", [1, 1], 0, "b")]
POSTPROCESSOR = DecayPostprocessor(now=NOW.isoformat(), columns=Columns(created_at="at"))


def test_in_a_query_engine_with_filters_sync_and_async():
    engine = VectorStoreIndex(NODES, embed_model=MockEmbedding(embed_dim=2)).as_query_engine(
        llm=MockLLM(),
        similarity_top_k=3,
        filters=MetadataFilters(filters=[MetadataFilter(key="tenant", value="a")]),
        node_postprocessors=[POSTPROCESSOR],
    )
    for response in (engine.query("q"), asyncio.run(engine.aquery("q"))):
        assert {each.text: each.score for each in response.source_nodes} == pytest.approx(
            {"new": 0.5**0.5, "old": 0.5}
        )
        assert response.source_nodes[0].text == "new"


def test_it_changes_nothing_and_survives_a_restart():
    scored = [NodeWithScore(node=each, score=0.5) for each in NODES]
    before = [each.model_dump() for each in scored]
    restarted = DecayPostprocessor.from_json(POSTPROCESSOR.to_json())
    assert restarted.postprocess_nodes(scored) == POSTPROCESSOR.postprocess_nodes(scored)
    assert [each.model_dump() for each in scored] == before


def test_a_node_with_no_score_is_refused():
    with pytest.raises(ValueError, match=r"similarity\[0\] is None"):
        POSTPROCESSOR.postprocess_nodes([NodeWithScore(node=NODES[0])])


def test_metadata_that_cannot_be_read_fails_no_query_and_is_logged_by_id(caplog):
    odd = TextNode(text="odd", metadata={"at": ago(365).isoformat(), "pinned": "msg-17"})
    scored = [NodeWithScore(node=each, score=0.5) for each in (odd, NODES[1])]
    assert [each.text for each in POSTPROCESSOR.postprocess_nodes(scored)] == ["new", "odd"]
    assert odd.node_id in caplog.text


def test_an_unknown_option_is_refused():
    with pytest.raises(ValueError, match="top_n"):
        DecayPostprocessor(top_n=2)
