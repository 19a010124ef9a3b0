"""What decay costs on LoCoMo: python -m benchmarks.locomo FILE.npz

The file holds `turn_vectors`, `turn_timestamps`, `turn_conversation`, `question_vectors`,
`question_conversation`, and each question's turns as `evidence` cut at `evidence_offsets`.
"""

import sys

import numpy as np

import ebbing
from ebbing import Exponential, Linear, backtest

DECAYS = [None, Linear(0.3, 0.7), Linear(1.0, 0.5), Linear(2.0, 0.3), Exponential(30, 0)]


def main(path):
    with np.load(path) as saved:
        data = dict(saved)
    vectors, created, owner = (
        data[f"turn_{name}"] for name in ("vectors", "timestamps", "conversation")
    )
    questions, asked_by = data["question_vectors"], data["question_conversation"]
    needed = np.split(data["evidence"], data["evidence_offsets"][1:-1])
    now = np.array([created[owner == each].max() + 86_400 for each in range(owner.max() + 1)])
    ages = (now[owner] - created) / 86_400

    ebbing.show_config()
    for decay in DECAYS:
        recalls = [
            np.isin(
                rows, ebbing.top_k(vectors @ question, ages, decay=decay, where=owner == by).ids
            ).mean()
            for question, by, rows in zip(questions, asked_by, needed, strict=True)
        ]
        print(f"recall@10 {np.mean(recalls):.3f}  {decay}")
    for decay in (DECAYS[2], DECAYS[4]):
        wrong = 0
        for question, by in zip(questions, asked_by, strict=True):
            fetched = ebbing.search(vectors, question, ages, k=30, decay=None, where=owner == by)
            usual = fetched.ids[ebbing.top_k(fetched.similarity, fetched.age_days, decay=decay).ids]
            exact = ebbing.search(vectors, question, ages, decay=decay, where=owner == by).ids
            wrong += set(usual) != set(exact)
        print(f"reranking the top 30 misses the true top 10: {wrong / len(questions):.0%}  {decay}")
    scores = ebbing.retention_score(ages)
    print(
        f"cold at 0.5: {np.sum(scores < 0.5):,}; at 0.2: {np.sum(scores < 0.2):,} of {len(ages):,}"
    )
    print(f"needed turns that are cold: {np.mean(scores[data['evidence']] < 0.5):.0%}\n")

    history = vectors, created, questions, now[asked_by], needed
    for candidates in (DECAYS, None):
        print(
            backtest.ranking(*history, owner=owner, asked_by=asked_by, candidates=candidates), "\n"
        )
    # Each conversation is moved in time, so that all end together.
    ending = created - now[owner] + now.max()
    print(backtest.retention(ending, data["evidence"], np.full(len(data["evidence"]), now.max())))


if __name__ == "__main__":
    main(sys.argv[1])
