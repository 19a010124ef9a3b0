# All the kernels. Each CPU level's module includes this file and nothing else.
#
# Classes, module state and functions too large to inline must be compiled once for each level, so
# they are included rather than cimported. Each included file cimports what it uses, and names the
# other included files that it uses on a `# Needs:` line. A test checks both.

cimport numpy as cnp

from ebbing.kernels._hits import judge_hits  # no-cython-lint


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

cnp.import_array()

include "convert.pxi"
include "reader.pxi"
include "codes.pxi"
include "times.pxi"
include "retention.pxi"
include "decay.pxi"
include "sweep.pxi"
include "best.pxi"
include "vectors.pxi"
include "select.pxi"
include "compact.pxi"
include "sketch.pxi"
include "stored_decay.pxi"
include "queries.pxi"
include "refine.pxi"
include "scan.pxi"
include "bounds.pxi"
