import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ebbing import briefing
from tests.helpers import NOW, ago


def hit(text, memory_type, similarity=0.8, days=0, done=None):
    return {
        "text": text,
        "memory_type": memory_type,
        "similarity": similarity,
        "created_at": ago(days),
        "completed_at": None if done is None else ago(done),
    }


HITS = [
    hit("stale promise", "commitment", 0.99, days=200),
    hit("send the deck", "Commitment", days=2),
    hit("book the room", "commitment", 0.7),
    hit("sign", "commitment", 0.9, days=300, done=3),
    hit("pay", "commitment", 0.1, days=9, done=1),
    hit("long done", "commitment", done=15),
    hit("use Postgres", "decision", days=700),
    hit("who approves?", "question"),
    hit("a plain fact", "fact"),
    hit("no type", None),
]


def test_stale_commitments_drop_off_and_completed_ones_follow_undecayed():
    found = briefing(HITS, k=2, now=NOW)
    assert str(found).splitlines() == [
        "## Key decisions",
        "- use Postgres",
        "",
        "## Action items",
        "- [ ] send the deck",
        "- [ ] book the room",
        "- [x] pay",
        "- [x] sign",
        "",
        "## Open questions",
        "- who approves?",
    ]
    assert found.key_decisions[0].item is HITS[6]
    data = json.loads(json.dumps(found.to_dict()))
    assert data["completed"][1] == {
        "text": "sign",
        "similarity": 0.9,
        "adjusted_similarity": 0.9,
        "age_days": 300,
    }
    assert str(briefing([])) == ""


def test_its_own_fields_are_checked():
    with pytest.raises(ValueError, match="no row has 'body'.*Pass text="):
        briefing(HITS, text="body")
    with pytest.raises(ValueError, match=r"completed_at\[0\] is 'soon'"):
        briefing([HITS[0] | {"completed_at": "soon"}])
    assert len(briefing(HITS, k=9, completed_at=None, text=lambda row: "x").action_items) == 6


@pytest.mark.one_level
@given(
    st.lists(
        st.sampled_from(
            [*"#-+*_`~[]()<>!&\\|=.\n\r\t 1a", "<b>", "&lt;", "](x)", "1. ", "    ", "http://a.b"]
        )
    )
)
def test_a_memory_s_text_stays_text(pieces):
    text = "".join(pieces) + "end"
    markdown = briefing([hit(text, "decision")], now=NOW).to_markdown()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    assert [token.tag for token in tokens if token.nesting == 1] == ["h2", "ul", "li", "p"]
    words = [token for token in tokens if token.type == "inline"][1].children
    assert [(word.type, word.content) for word in words] == [("text", " ".join(text.split()))]


def test_hits_may_happen_to_hold_nothing_completed():
    hit = {"memory_type": "commitment", "text": "a", "similarity": 1, "created_at": "2026-01-01"}
    assert len(briefing([hit]).action_items) == 1
    assert len(briefing([hit | {"status": "open"}]).action_items) == 1
