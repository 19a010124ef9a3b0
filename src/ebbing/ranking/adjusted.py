"""Similarity, adjusted for age."""

from functools import partial
from typing import Any, overload

import numpy as np

from ebbing import kernels
from ebbing.inputs.column import shared_length
from ebbing.inputs.errors import refusal
from ebbing.inputs.hints import Days, Many, Number
from ebbing.inputs.names import TypeCodes, read_names
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.parameters import read_number
from ebbing.kernels import threads
from ebbing.kernels.interface import BadRow, Floats, Policy, Source
from ebbing.ranking.baseline import BASELINE_RANGE
from ebbing.ranking.curves import HasPolicy
from ebbing.ranking.policy import Decay, needs_importance, policy_of
from ebbing.ranking.table import DecayTable


@overload
def adjusted_similarity(  # type: ignore[overload-overlap]
    similarity: Number,
    age_days: Days,
    memory_type: str | None = ...,
    *,
    decay: Decay = ...,
    importance: Number | None = ...,
    baseline: Number = ...,
    workers: int = ...,
) -> float: ...
@overload
def adjusted_similarity(
    similarity: Number | Many,
    age_days: Days | Many,
    memory_type: str | Many | TypeCodes | None = ...,
    *,
    decay: Decay = ...,
    importance: Number | Many | None = ...,
    baseline: Number = ...,
    workers: int = ...,
) -> Floats: ...
def adjusted_similarity(
    similarity: Any,
    age_days: Any,
    memory_type: Any = None,
    *,
    decay: Any = DecayTable(),
    importance: Any = None,
    baseline: Any = 0.0,
    workers: int = 1,
) -> float | Floats:
    """Return ``baseline + (similarity - baseline) * max(floor, curve(age_days))``.

    A similarity at or under the baseline is left as it is.

    Parameters
    ----------
    similarity : number or column
    age_days : days or column
        Since the memory was created. A negative age counts as 0.
    memory_type : name, column of names or TypeCodes, optional
        Chooses the curve from a `DecayTable`. A null, or none at all, means untyped.
    decay : curve, DecayTable, Blend or None
    importance : number or column, optional
        Between 0 and 1. Only a `Blend` with an `importance_weight` reads it.
    baseline : float
        What an unrelated memory scores. A `Blend` ignores it.
    workers : int
        Threads to use, or -1 for all cores. Small inputs use one.

    Returns
    -------
    float or ndarray
        A float if every argument is a single value.
    """
    # A call to `policy_of` would add a third to the time of a scalar call.
    policy = decay.policy if isinstance(decay, HasPolicy) else policy_of(decay)
    if type(baseline) is not float or baseline:
        baseline = read_number(baseline, "baseline", BASELINE_RANGE)
    result = kernels.active.adjusted_fast_path(
        similarity, age_days, memory_type, importance, policy, baseline, workers
    )
    if result is not None:
        return result
    types = read_names(memory_type, "memory_type")
    result = kernels.active.adjusted_fast_path(
        similarity, age_days, types, importance, policy, baseline, workers
    )
    if result is not None:
        return result

    raw = read_numbers(similarity, "similarity")
    age = read_numbers(age_days, "age_days", days=True)
    weight = read_importance(importance, policy)
    rows = shared_length(similarity=raw, age_days=age, memory_type=types.codes, importance=weight)
    out = np.empty(1 if rows is None else rows)
    kernel = partial(kernels.active.adjusted, raw, age, types, weight, policy, baseline, out)
    try:
        threads.run(kernel, len(out) // 2, workers)
    except BadRow as bad:
        raise refusal(bad, similarity=raw, age_days=age, importance=weight) from None
    return float(out[0]) if rows is None else out


def read_importance(importance: Any, policy: Policy) -> Source:
    if importance is None and needs_importance(policy):
        raise ValueError("this Blend has an importance_weight, so it needs importance")
    return read_numbers(importance, "importance")
