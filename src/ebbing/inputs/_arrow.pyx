"""Opens Arrow's C data interface, so that no Arrow library is needed to read a column."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

cnp.import_array()

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    const char* (*get_last_error)(ArrowArrayStream*) noexcept
    void (*release)(ArrowArrayStream*) noexcept
    void* private_data


@cython.final
@cython.no_gc_clear
cdef class Chunk:
    cdef ArrowArray* array
    cdef ArrowArray owned  # An array that came from a stream is ours to release.
    cdef object owner
    cdef readonly int64_t rows, first_row, null_count, buffer_count

    def __dealloc__(self):
        if self.owned.release != NULL:
            self.owned.release(&self.owned)

    cdef Chunk describe(self, ArrowArray* array):
        self.array, self.rows, self.first_row = array, array.length, array.offset
        self.null_count, self.buffer_count = array.null_count, array.n_buffers
        return self

    @property
    def dictionary(self):
        return borrowed(self.array.dictionary, self)

    def buffer(self, Py_ssize_t number, cnp.npy_intp size, /):
        if not self.has_buffer(number):
            return cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0)
        cdef cnp.ndarray view = cnp.PyArray_SimpleNewFromData(
            1, &size, cnp.NPY_UINT8, <void*>self.array.buffers[number]
        )
        cnp.set_array_base(view, self)
        cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
        return view

    def has_buffer(self, Py_ssize_t number, /):
        return number < self.array.n_buffers and self.array.buffers[number] != NULL


cdef Chunk borrowed(ArrowArray* array, owner):
    if array == NULL:
        raise ValueError("an Arrow column lacks the dictionary that its type promises")
    cdef Chunk chunk = Chunk.__new__(Chunk)
    chunk.owner = owner
    return chunk.describe(array)


cdef tuple formats(ArrowSchema* schema):
    if schema.dictionary == NULL:
        return schema.format.decode(), None
    return schema.format.decode(), schema.dictionary.format.decode()


cdef int check(ArrowArrayStream* stream, int status) except -1:
    cdef const char* message
    if status:
        message = stream.get_last_error(stream)
        cause = message.decode() if message else f"error {status}"
        raise ValueError(f"an Arrow column could not be read: {cause}")
    return 0


def open_column(column, /):
    if hasattr(column, "__arrow_c_array__"):
        schema_capsule, capsule = column.__arrow_c_array__()
        return (
            *formats(<ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")),
            [borrowed(<ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array"), capsule)],
        )

    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream"
    )
    cdef ArrowSchema schema
    cdef Chunk chunk
    check(stream, stream.get_schema(stream, &schema))
    try:
        kinds = formats(&schema)
    finally:
        schema.release(&schema)
    chunks = []
    while True:
        chunk = Chunk.__new__(Chunk)
        check(stream, stream.get_next(stream, &chunk.owned))
        if chunk.owned.release == NULL:
            return (*kinds, chunks)
        chunks.append(chunk.describe(&chunk.owned))
