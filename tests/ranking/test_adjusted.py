import math

import numpy as np
import pytest

import ebbing
from ebbing import Blend, DecayTable, Exponential, Gaussian, Linear, PowerLaw, adjusted_similarity

BLEND = Blend(Exponential(30, 0), similarity_weight=0.5, recency_weight=0.3, importance_weight=0.2)


@pytest.mark.parametrize("module", [ebbing, ebbing.reference])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((1.0, 180, "decision"), 0.852054794520548),
        ((1.0, 180, "commitment"), 0.3),
        ((0.87, 45, "decision"), 0.8378219178082191),
        ((1.0, 1825, "decision"), 0.7),
        ((1.0, 180, "gossip"), 0.5068493150684932),
        ((1.0, 693, None), 0.901),
        ((1.0, 180, " Decision "), 0.852054794520548),
    ],
)
def test_published_values(module, arguments, expected):
    assert module.adjusted_similarity(*arguments) == expected


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (Linear(3.65, 0.1, grace_days=5), [1, 1, 0.7, 0.4, 0.1]),
        (Exponential(30, 0.1, grace_days=5), [1, 1, 0.5, 0.25, 0.1]),
        (Gaussian(30, 0, grace_days=5), [1, 1, 0.5, 0.0625, 0]),
        (PowerLaw(30, 1, 0, grace_days=5), [1, 1, 0.5, 1 / 3, 0]),
        (None, [1, 1, 1, 1, 1]),
    ],
)
def test_each_curve_with_its_grace_and_floor(curve, expected):
    ages = [-math.inf, 5, 35, 65, math.inf]
    assert adjusted_similarity(1, ages, decay=curve) == pytest.approx(expected, abs=1e-15)
    assert adjusted_similarity(-0.5, ages, decay=curve).tolist() == [-0.5] * 5


def test_a_blend_is_a_weighted_sum():
    assert adjusted_similarity(0.8, 30, decay=BLEND, importance=0.5) == pytest.approx(0.65)
    assert adjusted_similarity(-1, 0, decay=BLEND, importance=[0, 1]) == pytest.approx([-0.2, 0])


def test_type_codes_work_with_any_table_and_slice_like_arrays():
    codes = DecayTable().encode(["note", None, "Decision", "NOTE"])
    own = DecayTable({"note": Linear(9, 0.1), "other": Linear(9, 0.2)}, fallback="other")
    assert adjusted_similarity(1, 693, codes) == pytest.approx([0.5, 0.901, 0.7, 0.5])
    assert adjusted_similarity(1, 693, codes[::-1], decay=own) == pytest.approx(
        [0.1, 0.2, 0.901, 0.1]
    )
    assert list(codes) == ["note", None, "decision", "note"]
    assert len(DecayTable().encode([])) == 0


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        (([0.2, math.nan, 0.9], 1), {}, ValueError, r"similarity\[1\] is nan"),
        ((math.inf, 1), {}, ValueError, "similarity is inf"),
        ((1, [1, None]), {}, ValueError, r"age_days\[1\]"),
        ((1, 1, 2), {}, TypeError, "enum"),
        ((1, 1, np.array([0, 1])), {}, TypeError, "enum"),
        ((1, 1, ["fact", 1]), {}, TypeError, r"memory_type\[1\] is 1"),
        (([1, 1], 1, ["fact"]), {}, ValueError, "memory_type has 1 rows"),
        ((1, 1), {"decay": "linear"}, TypeError, "decay is 'linear'"),
        ((1, 1), {"decay": BLEND}, ValueError, "needs importance"),
        ((1, 1), {"decay": BLEND, "importance": [0, 7]}, ValueError, r"importance\[1\] is 7"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, options, error, words):
    for function in (adjusted_similarity, ebbing.top_k):
        with pytest.raises(error, match=words):
            function(*arguments, **options)
