"""Scores the standard library's docstrings, for `benchmarks.recall`.

A docstring's first line is a question, and its next paragraph is the one memory that it needs.
Ages are random, so this shows only what decay costs. It needs sentence-transformers.
"""

import argparse
import importlib
import inspect

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer

MODULES = (
    "argparse asyncio calendar codecs collections configparser decimal difflib email.message "
    "ftplib functools gzip heapq http.client imaplib inspect ipaddress json logging os pathlib "
    "pickle random re shutil smtplib socket statistics subprocess tarfile tempfile textwrap "
    "threading traceback unittest urllib.parse zipfile"
)
MEMORIES = 300
QUESTIONS = 100
MAX_WORDS = 40
# A cross-encoder is slow, so it scores only the best hits of another model.
CANDIDATES = 30
NOW = 1_800_000_000.0
TWO_YEARS = 730 * 86_400


def functions():
    for name in MODULES.split():
        for _, member in inspect.getmembers(importlib.import_module(name)):
            inside = vars(member).values() if inspect.isclass(member) else [member]
            yield from filter(inspect.isroutine, inside)


def labelled_texts():
    """Return pairs of a question and its memory, in which no text occurs twice."""
    question_of = {}
    for function in functions():
        first, _, rest = inspect.cleandoc(function.__doc__ or "").partition("\n\n")
        words = rest.partition("\n\n")[0].split()
        is_summary = first.endswith(".") and "\n" not in first and first not in question_of.values()
        if is_summary and len(words) >= 15 and ">>>" not in words:
            question_of.setdefault(" ".join(words[:MAX_WORDS]), first)
    return sorted((question, memory) for memory, question in question_of.items())


def cosines(name, questions, memories):
    model = SentenceTransformer(name)
    asked, stored = (
        model.encode(each, normalize_embeddings=True) for each in (questions, memories)
    )
    return asked @ stored.T


def logits(name, questions, memories, first_scores):
    best = np.argsort(-first_scores)[:, :CANDIDATES]
    pairs = [
        (asked, memories[row]) for asked, rows in zip(questions, best, strict=True) for row in rows
    ]
    found = CrossEncoder(name).predict(pairs, activation_fn=lambda logit: logit)
    result = np.full_like(first_scores, np.nan)
    np.put_along_axis(result, best, found.reshape(best.shape), axis=1)
    return result


def history():
    rng = np.random.default_rng(0)
    pairs = rng.permutation(labelled_texts())[:MEMORIES]
    asked = rng.choice(MEMORIES, QUESTIONS, replace=False)
    questions, memories = pairs[asked, 0].tolist(), pairs[:, 1].tolist()
    mpnet = cosines("sentence-transformers/all-mpnet-base-v2", questions, memories)
    return {
        "created_at": np.sort(NOW - rng.uniform(0, TWO_YEARS, MEMORIES)),
        "asked_at": np.full(QUESTIONS, NOW),
        "needed": asked[:, None] == np.arange(MEMORIES),
        "mpnet": mpnet,
        "cross_encoder": logits("cross-encoder/ms-marco-MiniLM-L6-v2", questions, memories, mpnet),
        "e5": cosines(
            "intfloat/e5-small-v2",
            [f"query: {text}" for text in questions],
            [f"passage: {text}" for text in memories],
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the .npz file to write")
    path = parser.parse_args().file
    np.savez(path, **{f"docstrings/0/{field}": value for field, value in history().items()})
