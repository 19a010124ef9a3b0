"""A year of one client's memories: search, a briefing, a sweep preview and an explanation."""

import tempfile
from datetime import UTC, datetime, timedelta

from ebbing.store import Store

NOW = datetime(2026, 12, 1, tzinfo=UTC)
# Days ago, key, type, text, and a toy embedding: how much it is about launch, budget and people.
# Ten memories or fewer age by the calendar. More would age only while searches are being made.
MEMORIES = [
    (360, "channel", "decision", "Launch by email first, ads later", (9, 3, 0)),
    (330, "march", "fact", "The launch is set for March", (10, 0, 1)),
    (300, "press", "commitment", "Draft the launch press kit", (9, 0, 2)),
    (240, "spring", "campaign_outcome", "Spring ads: 3% clicked", (5, 6, 0)),
    (150, "hello", "chat", "Small talk about the weather", (0, 0, 3)),
    (90, "lunch", "chat", "Dana prefers lunch meetings", (0, 1, 9)),
    (20, "quote", "commitment", "Send the launch quote", (6, 6, 0)),
    (12, "january", "fact", "The launch has moved to January", (9, 1, 2)),
    (5, "signoff", "question", "Who signs off the budget?", (2, 8, 5)),
    (2, "venue", "commitment", "Book the launch venue", (7, 3, 3)),
]
LAUNCH = (1, 0, 0)

with tempfile.TemporaryDirectory() as folder, Store.open(folder) as store:
    for days, key, kind, text, embedding in MEMORIES:
        tier = "episodic" if kind == "chat" else "semantic"
        store.write(key, text, embedding, memory_type=kind, tier=tier, now=NOW - timedelta(days))
    store.complete("quote", now=NOW - timedelta(3))
    for days in (40, 25, 10):
        store.record_access("lunch", now=NOW - timedelta(days))

    print(f"{'When is the launch? With no decay':<40}With decay")
    plain, decayed = (
        store.search(LAUNCH, k=3, now=NOW, decay=None),
        store.search(LAUNCH, k=3, now=NOW),
    )
    for left, right in zip(plain, decayed, strict=True):
        print(
            f"  {left.similarity:.2f} {left.text:<33}{right.adjusted_similarity:.2f} {right.text}"
        )
    print("\n" + str(store.briefing(LAUNCH, k=1, now=NOW)).replace("\n\n", "\n"))
    print("\n" + str(store.run_forget_sweep(now=NOW)))
    print(store.explain("lunch", now=NOW))
