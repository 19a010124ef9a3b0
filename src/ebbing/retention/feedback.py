"""How a rating changes a memory's salience."""

from enum import StrEnum
from typing import Any, overload

import numpy as np

from ebbing.inputs.column import Coded, shared_length, to_floats
from ebbing.inputs.errors import bad_value
from ebbing.inputs.hints import Many, Number
from ebbing.inputs.names import normalize_name, read_names
from ebbing.inputs.numbers import read_numbers
from ebbing.inputs.parameters import read_choice
from ebbing.kernels.interface import Floats
from ebbing.retention.params import DecayParams, weights_of

SALIENCE_STEP = 0.25
SALIENCE_MIN = 0.25
SALIENCE_MAX = 2.0


class Feedback(StrEnum):
    """A rating of a memory that was surfaced."""

    HELPFUL = "helpful"
    NOT_HELPFUL = "not_helpful"
    STALE = "stale"
    WRONG = "wrong"

    @classmethod
    def _missing_(cls, value: object) -> "Feedback":
        spelled = (
            normalize_name(value).replace(" ", "_").replace("-", "_")
            if isinstance(value, str)
            else value
        )
        return cls(read_choice(spelled, "feedback", [member.value for member in cls]))


# A step of minus infinity ends at SALIENCE_MIN, because the result is clipped.
_STEPS: dict[object, float] = {
    Feedback.HELPFUL: SALIENCE_STEP,
    Feedback.NOT_HELPFUL: -SALIENCE_STEP,
    Feedback.STALE: -np.inf,
    Feedback.WRONG: -np.inf,
}


@overload
def salience_after_feedback(  # type: ignore[overload-overlap]
    salience: Number | None, feedback: str, *, params: DecayParams = ...
) -> float: ...
@overload
def salience_after_feedback(
    salience: Number | Many | None, feedback: str | Many, *, params: DecayParams = ...
) -> Floats: ...
def salience_after_feedback(
    salience: Any, feedback: Any, *, params: DecayParams = DecayParams()
) -> float | Floats:
    """Return the new salience.

    ``helpful`` adds `SALIENCE_STEP` and ``not_helpful`` takes it away; ``stale`` and ``wrong`` go
    straight to the minimum. The result is held between `SALIENCE_MIN` and `SALIENCE_MAX`, except
    that a good rating never lowers a salience, and a bad one never raises it. A null salience
    starts from ``params.salience_default``. Either argument may be a column.
    """
    default = weights_of(params).salience_default
    source = read_numbers(salience, "salience")
    step = _steps(feedback)
    if isinstance(step, float) and (source is None or isinstance(source, float)):
        start = default if source is None or source != source else source
        if not 0 <= start < np.inf:
            raise bad_value("salience", None, start)
        moved = min(max(start + step, SALIENCE_MIN), SALIENCE_MAX)
        return max(moved, start) if step > 0 else min(moved, start)

    values = to_floats(source, shared_length(salience=source, feedback=step) or 0)
    np.copyto(values, default, where=np.isnan(values))
    low, high = values.min(initial=SALIENCE_MIN), values.max(initial=SALIENCE_MAX)
    if low < 0 or high == np.inf:
        row = int(np.argmax((values < 0) | (values == np.inf)))
        raise bad_value("salience", row, values[row])
    lowest = np.minimum(values, SALIENCE_MIN) if low < SALIENCE_MIN else SALIENCE_MIN
    highest = (
        np.where(step > 0, np.maximum(values, SALIENCE_MAX), SALIENCE_MAX)
        if high > SALIENCE_MAX
        else SALIENCE_MAX
    )
    values += step
    return values.clip(lowest, highest, out=values)


def _steps(feedback: Any) -> float | Floats:
    if isinstance(feedback, str) or not np.iterable(feedback):
        return _STEPS.get(feedback) or _STEPS[Feedback(feedback)]
    codes, names = read_names(feedback, "feedback")
    coded = Coded(to_floats(codes), list(names))
    # A categorical may list names that no row has.
    per_name = [np.nan if coded.first_row(name) is None else _steps(name) for name in names]
    steps = coded.map_labels(per_name, np.nan)
    if np.isnan(steps).any():
        raise ValueError(f"feedback[{np.argmax(np.isnan(steps))}] is missing")
    return steps
