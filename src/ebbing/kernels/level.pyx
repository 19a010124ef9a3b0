# All the kernels. Each CPU level's module includes this file and nothing else.

cdef extern from *:
    """
    /* A loop that still holds a call is not vectorised, so `inline` must not be a mere hint. */
    #undef CYTHON_INLINE
    #ifdef _MSC_VER
    #define CYTHON_INLINE __forceinline
    #else
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """

include "fastmath.pyx"
include "convert.pyx"
include "walk.pyx"
include "reader.pyx"
include "codes.pyx"
include "times.pyx"
include "retention.pyx"
include "decay.pyx"
include "sweep.pyx"
include "best.pyx"
include "vectors.pyx"
include "select.pyx"
include "compact.pyx"
include "scan.pyx"
