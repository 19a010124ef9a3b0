# New NumPy arrays, and checked pointers into them.

cimport numpy as cnp


cdef inline void* data_of(cnp.ndarray array, int dtype, Py_ssize_t size) except NULL:
    if not (
        array is not None
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) == size
    ):
        raise ValueError("a compiled loop was given an array of the wrong type, layout or size")
    return cnp.PyArray_DATA(array)


cdef inline double* floats_of(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <double*>data_of(array, cnp.NPY_FLOAT64, size)


cdef inline cnp.ndarray new_floats(cnp.npy_intp rows):
    return cnp.PyArray_EMPTY(1, &rows, cnp.NPY_FLOAT64, 0)
