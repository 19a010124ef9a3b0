"""Searches an index by scoring every row in full."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbing.kernels import interface
from ebbing.kernels.interface import BadRow, Booleans, Integers, Names, Request, Selection
from ebbing.kernels.python.best import selection_of
from ebbing.kernels.python.decay import score_rows
from ebbing.kernels.python.reader import part_rows
from ebbing.kernels.python.times import days_since
from ebbing.kernels.python.vectors import read_vector, similarity_of
from ebbing.kernels.stored import ScanOptions, Stored


def search_stored(
    stored: Stored,
    size: int,
    rows: Integers | Booleans | None,
    queries: NDArray[Any],
    baselines: list[float],
    options: ScanOptions,
    part: int,
    parts: int,
    /,
) -> list[Selection]:
    arrays = stored.arrays
    chosen = np.arange(size) if rows is None else np.arange(size)[rows]
    chosen = chosen[part_rows(len(chosen), part, parts)]
    chosen = chosen[
        (options.since <= arrays.created[chosen]) & (arrays.created[chosen] <= options.until)
    ]
    if arrays.expires is not None:
        chosen = chosen[~(arrays.expires[chosen] <= options.now)]

    age_days = np.array([days_since(instant, options.now) for instant in arrays.created[chosen]])
    request = Request(
        age_days=age_days
        if arrays.pinned is None
        else np.where(arrays.pinned[chosen], 0, age_days),
        types=Names(arrays.type_codes[chosen], tuple(stored.code_of_type.copy())),
        importance=arrays.importance[chosen],
        policy=options.policy,
        k=options.k,
        min_similarity=options.min_similarity,
    )
    vectors = [(arrays.vectors[row].tolist(), arrays.gain[row]) for row in chosen]
    selections = []
    for number, query in enumerate(np.atleast_2d(queries)):
        request.baseline = baselines[number]
        asked = read_vector(query, stored.cosine, interface.QUERY, number)
        similarities = [similarity_of(vector, asked, stored.cosine) for vector in vectors]
        try:
            selection = selection_of(
                score_rows(similarities, len(chosen), range(len(chosen)), request)
            )
        except BadRow as bad:
            raise BadRow(bad.constraint, int(chosen[bad.row]), bad.value) from None
        selection["age_days"] = age_days[selection["row"]]  # a pinned row reports its true age
        selection["row"] = chosen[selection["row"]]
        selections.append(selection)
    return selections
