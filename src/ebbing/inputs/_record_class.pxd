cimport cython


@cython.final
cdef class RecordClass:
    cdef object cls
    cdef bint is_mapping
    cdef bint is_dict  # It is a subclass of dict that does not override `get`.
    cdef bint is_sequence
    cdef bint is_row  # It is a sequence whose positions have names.
    cdef bint is_pydantic
    cdef bint is_sqlalchemy
    cdef bint has_keys
    cdef bint has_items
    cdef bint has_field_names
    cdef bint has_dict
    cdef bint is_closed  # A record has only its listed names and its class's attributes.
    cdef bint is_plain  # A record's names are exactly the keys of its __dict__.
    cdef list slots
    cdef list properties

    cdef dict_of(self, record)
    cdef bint class_has(self, name) noexcept
    cdef bint is_beside_dict(self, name) except -1
    cdef take(self, record, key)
    cdef key_for(self, record, name, list names)
    cdef list names(self, record)
    cdef values(self, record)
    cdef names_token(self, record)
