# Parameters as the kernels hold them. Each struct is filled by name from a record of interface.py.

cpdef enum CurveKind:
    LINEAR
    EXPONENTIAL
    GAUSSIAN
    POWER_LAW
    HYPERBOLIC  # a power law of exponent 1, which needs no logarithm

cdef struct Weights:
    double lambda_
    double sigma
    double mu
    double salience_default
    double cold_threshold
    double hard_delete_after_days
    double breadth_weight

cdef struct Shape:
    CurveKind kind
    double scale
    double floor
    double grace_days
    double exponent
    double stretch
    double lift

cdef struct Blend:
    bint is_on
    double similarity
    double recency
    double importance
    double baseline  # of the product, which is the score when the blend is not on


cdef class UnpackedWeights:
    cdef Weights values


cdef class UnpackedShape:
    cdef Shape values


cdef class UnpackedPolicy:
    cdef dict shape_by_name
    cdef Shape fallback_shape
    cdef Shape untyped_shape
    cdef Blend blend
