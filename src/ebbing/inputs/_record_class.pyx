# cython: boundscheck=True
"""How each class of record, other than dict, hands over its fields."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.unicode cimport PyUnicode_GET_LENGTH, PyUnicode_READ_CHAR

from collections.abc import Mapping, Sequence
from functools import lru_cache


cdef extern from "Python.h":
    PyObject* class_attribute "_PyType_Lookup"(PyTypeObject* cls, object name)
    void* PyType_GetSlot(PyTypeObject* cls, int slot)
    int Py_tp_getattro


cdef object absent = object()
ABSENT = absent


@cython.final
cdef class RecordClass:
    def __cinit__(self, cls):
        slots, properties = [], []
        for base in reversed(cls.__mro__):
            own = vars(base).get("__slots__", ())
            slots += [own] if isinstance(own, str) else own
            if not base.__module__.startswith("pydantic"):
                properties += [k for k, v in vars(base).items() if isinstance(v, property)]
        self.slots = [name for name in slots if not name.startswith("_")]
        self.properties = [name for name in properties if not name.startswith("_")]

        self.cls = cls
        self.is_mapping = issubclass(cls, Mapping)
        self.is_dict = issubclass(cls, dict) and cls.get is dict.get
        self.is_sequence = cls is tuple or cls is list
        self.has_items = hasattr(cls, "__getitem__")
        self.has_keys = self.has_items and hasattr(cls, "keys")
        self.has_field_names = self.has_items and hasattr(cls, "_fields")
        self.has_dict = cls.__dictoffset__ != 0
        fallback = getattr(cls, "__getattr__", None)
        self.is_pydantic = getattr(fallback, "__module__", None) == "pydantic.main"
        self.is_sqlalchemy = cls.__module__ == "sqlalchemy.engine.row" and hasattr(cls, "_parent")

        if self.is_pydantic:
            is_usual = cls.__getattribute__ is object.__getattribute__
        else:  # A class with the usual getter makes up no attributes.
            is_usual = attribute_getter(cls) == attribute_getter(object)
        has_named_items = self.has_keys or self.has_field_names
        self.is_closed = self.is_mapping or self.is_sqlalchemy or is_usual and (
            not self.has_dict if has_named_items else not self.has_items
        )
        self.is_plain = is_usual and self.has_dict and not self.has_items and not self.slots
        self.is_row = self.is_closed and has_named_items and issubclass(cls, Sequence)

    cdef dict_of(self, record):
        """Return the dict that holds all of a record's own values, or None if there is none."""
        if self.is_dict:
            return record
        if not self.is_plain or self.is_pydantic and record.__pydantic_extra__:
            return None
        return <dict?>record.__dict__

    cdef bint class_has(self, name) noexcept:
        # hasattr would ask the metaclass too, which costs a microsecond with pydantic.
        return class_attribute(<PyTypeObject*>self.cls, name) != NULL

    cdef bint is_beside_dict(self, name) except -1:
        """Whether a record may have a name that is not in its dict, such as a property."""
        return self.is_plain and isinstance(name, str) and (
            self.class_has(name) or self.is_pydantic and name.startswith("_")
        )

    cdef take(self, record, key):
        """Return the value under a name or at a position, or ABSENT."""
        if self.is_mapping:
            if not self.is_sqlalchemy:  # Its `get` is several times as slow as indexing.
                return record.get(key, absent)
        elif is_position(key):
            key = int(key)
        elif isinstance(key, str):
            value = getattr(record, key, absent)
            if value is not absent:
                return value
        if not self.has_items:
            return absent
        try:
            return record[key]
        except (LookupError, TypeError, ValueError):
            return absent

    cdef key_for(self, record, name, list names):
        """Return the quickest key to `take` a name by, or None if the record lacks the name."""
        if not self.is_mapping:
            if not isinstance(name, str) or is_position(name):
                return int(name)
            if self.is_sequence:
                return None
            if self.class_has(name):
                return name
            if self.is_row and names.count(name) == 1:
                return names.index(name)
        return None if self.is_closed and self.take(record, name) is absent else name

    cdef list names(self, record):
        """Return the names of the values that a record stores. Properties are left out."""
        if self.has_keys:
            keys = record.keys()
            return keys if type(keys) is list and self.is_row else list(keys)
        if self.is_sequence:
            return []
        if self.has_field_names:
            return list(record._fields)
        cdef list names = list(record.__dict__) if self.has_dict else []
        if self.is_pydantic and record.__pydantic_extra__:
            names += record.__pydantic_extra__
        return self.slots + names if self.slots else names

    cdef values(self, record):
        """Return the values that a record stores, by name."""
        values = self.dict_of(record)
        if values is None:
            return {name: self.take(record, name) for name in self.names(record)}
        return values

    cdef names_token(self, record):
        """Return something that is equal for two records only if they have the same names."""
        if self.is_sqlalchemy:
            return record._parent  # Asking a row for its names takes microseconds.
        if self.has_field_names and not self.has_keys:
            return record._fields
        return self.names(record) if self.has_keys or self.has_dict else None


cdef inline void* attribute_getter(cls) noexcept:
    return PyType_GetSlot(<PyTypeObject*>cls, Py_tp_getattro)


cdef inline bint is_position(key) except -1:
    return (
        isinstance(key, str)
        and PyUnicode_GET_LENGTH(key) > 0
        and PyUnicode_READ_CHAR(key, 0).isdecimal()
        and key.isdecimal()
    )


describe = lru_cache(256)(RecordClass)
