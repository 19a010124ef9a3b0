# cython: boundscheck=True
# A caller's list may change under these loops, so indexing stays checked.
"""Takes fields out of records: dicts, other mappings, tuples, objects and JSON text."""

cimport cython
from cpython.dict cimport PyDict_CheckExact, PyDict_Next
from cpython.list cimport PyList_New
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_GET_LENGTH
from libc.stdint cimport uint32_t

from ebbing.inputs._record_class cimport RecordClass
from ebbing.inputs._text cimport PyUnicode_DATA, PyUnicode_IS_COMPACT_ASCII, is_folded, is_same_text

from ebbing.inputs import _record_class, unreadable
from ebbing.inputs.column import fill_nulls
from ebbing.inputs.text import fold_text

cdef object ABSENT = _record_class.ABSENT
cdef object Unreadable = unreadable.Unreadable
cdef object AMBIGUOUS = unreadable.AMBIGUOUS

cdef enum:
    UNWANTED = -2
    RESPELLED = -3
    REMEMBERED = 32
    MAX_NAMES = 48


@cython.final
@cython.internal
@cython.no_gc
cdef class Reading:
    """One pass over records: the row that it has reached, and a column for each wanted name."""

    cdef Py_ssize_t row
    cdef Py_ssize_t rows
    cdef list columns  # None until a name's first value, then a list that has gaps
    cdef PyObject** cells[MAX_NAMES]  # the memory of each of those lists
    # These are the first dict's keys, and the column of each. Most other rows have the same keys
    # in the same order, and so need no lookup.
    cdef PyObject* keys[REMEMBERED]
    cdef Py_ssize_t column_of_key[REMEMBERED]
    cdef Py_ssize_t known
    cdef list held_keys
    cdef set seen  # every key that the records have, or None if nobody asked

    cdef inline int put(self, Py_ssize_t at, value) except -1:
        if self.cells[at] == NULL:
            return self.put_first(at, value)
        cdef PyObject** cell = self.cells[at] + self.row
        cdef PyObject* earlier = cell[0]
        Py_INCREF(value)
        cell[0] = <PyObject*>value
        Py_XDECREF(earlier)
        return 0

    cdef int put_first(self, Py_ssize_t at, value) except -1:
        held = value  # It may be borrowed, and making a list can run the garbage collector.
        column = self.columns[at] = PyList_New(self.rows)
        self.cells[at] = PySequence_Fast_ITEMS(column)
        Py_INCREF(held)
        self.cells[at][self.row] = <PyObject*>held
        return 0

    cdef list column(self, Py_ssize_t at):
        """Return a finished column with None in its gaps, or None if no record has the name."""
        cdef PyObject** cells = self.cells[at]
        cdef Py_ssize_t row
        if cells == NULL:
            return None if self.rows else []
        for row in range(self.rows):
            if cells[row] == NULL:
                Py_INCREF(None)
                cells[row] = <PyObject*>None
        return self.columns[at]


@cython.final
@cython.internal
cdef class Layout:
    """Where one object keeps the wanted names. It serves for others of its class and names."""

    cdef RecordClass kind
    cdef list beside_dict  # the positions of the wanted names that a record's dict may not show
    cdef object token  # from `RecordClass.names_token`
    cdef list keys  # for each wanted name, what to take it by, or None
    cdef dict respellings  # for some of their positions, the keys that spell it in another way

    def __cinit__(self, cls, list wanted):
        self.kind = _record_class.describe(cls)
        self.beside_dict = [
            at for at, name in enumerate(wanted) if self.kind.is_beside_dict(name)
        ]


@cython.final
cdef class Finder:
    cdef StepFinder top
    cdef list fields  # for each path, the field that it may lead to

    def __cinit__(self, paths):
        self.fields = [field for field in paths for _ in paths[field]]
        self.top = StepFinder(dict(enumerate([path for field in paths for path in paths[field]])))

    def find(self, list records, set seen=None, str prefix="", /):
        cdef list by_path = [None] * len(self.fields)
        cdef dict found = {}
        cdef Py_ssize_t number
        self.top.collect(records, by_path, seen, prefix)
        for number in range(len(by_path)):
            if (values := by_path[number]) is not None:
                field = self.fields[number]
                found[field] = fill_nulls(found[field], values) if field in found else values
        return found


@cython.final
@cython.internal
cdef class StepFinder:
    """Takes the first step of some numbered paths, in every record."""

    cdef list names  # the distinct first steps
    cdef list endings  # for each name, the numbers of the paths that end there
    cdef list inner  # for each name, a StepFinder for the paths that go on, or None
    cdef dict exact  # each name's position in `names`
    cdef dict folded  # the same, by the name in lower case without outer spaces
    # For each length, this has a bit for the first letter of each name. Most other keys fail that
    # test, and so are passed over without a lookup.
    cdef uint32_t[64] initials

    def __cinit__(self, dict paths):
        self.names = list(dict.fromkeys([path[0] for path in paths.values()]))
        if len(self.names) > MAX_NAMES:
            raise ValueError(f"a Finder follows at most {MAX_NAMES} names")
        self.endings, self.inner, self.exact, self.folded = [], [], {}, {}
        for at, name in enumerate(self.names):
            rests = {number: path[1:] for number, path in paths.items() if path[0] == name}
            self.endings.append([number for number, rest in rests.items() if not rest])
            onward = {number: rest for number, rest in rests.items() if rest}
            self.inner.append(StepFinder(onward) if onward else None)
            self.exact[name] = at
            if isinstance(name, str):
                self.folded[fold_text(name)] = at
                for spelling in filter(None, (name, fold_text(name))):
                    self.initials[len(spelling) & 63] |= letter_bit(ord(spelling[0]))

    cdef int collect(self, list records, list by_path, set seen, str prefix) except -1:
        cdef Reading reading = Reading.__new__(Reading)
        reading.rows, reading.columns = len(records), [None] * len(self.names)
        reading.held_keys = []
        reading.seen = set() if prefix and seen is not None else seen
        cdef dict broken = {}, layouts = {}
        cdef Layout layout = None
        cdef Py_ssize_t row, at
        for row in range(reading.rows):
            reading.row, record = row, records[row]
            if not PyDict_CheckExact(record) and isinstance(record, (str, bytes)):
                record = unreadable.parse_json(record)
            if PyDict_CheckExact(record):
                self.read_dict(record, reading)
            elif type(record) is Unreadable:
                broken[row] = record
            elif record is not None:
                if layout is None or layout.kind.cls is not type(record):
                    layout = layouts.get(type(record))
                    if layout is None:
                        layout = layouts[type(record)] = Layout(type(record), self.names)
                        if seen is not None:
                            reading.seen.update(layout.kind.properties)
                self.read_object(record, layout, reading)

        if reading.seen is not seen:
            seen.update([prefix + key for key in reading.seen if isinstance(key, str)])
        for at in range(len(self.names)):
            if broken:  # A broken row may hide any field.
                for row, record in broken.items():
                    reading.row = row
                    reading.put(at, record)
            if (values := reading.column(at)) is not None:
                for number in <list>self.endings[at]:
                    by_path[number] = values
                if self.inner[at] is not None:
                    inner_prefix = prefix if seen is None else f"{prefix}{self.names[at]}."
                    (<StepFinder>self.inner[at]).collect(values, by_path, seen, inner_prefix)
        return 0

    cdef inline int read_dict(self, record, Reading reading) except -1:
        cdef bint has_respelled = False
        cdef Py_ssize_t at, position, cursor = 0, known = reading.known
        cdef PyObject* key
        cdef PyObject* borrowed
        with cython.critical_section(record):
            for position in range(len(<dict>record)):
                if not PyDict_Next(record, &cursor, &key, &borrowed):
                    break
                if position < known and (
                    reading.keys[position] == key
                    or is_same_text(<object>key, <object>reading.keys[position])
                ):
                    at = reading.column_of_key[position]
                else:
                    # A key's own methods may run, and empty the dict.
                    held_key, _held_value = <object>key, <object>borrowed
                    at = self.learn_key(reading, position, held_key)
                if at >= 0:
                    reading.put(at, <object>borrowed)
                elif at == RESPELLED:
                    has_respelled = True
        if has_respelled:
            for at, others in self.respellings(list(record)).items():
                if self.names[at] not in record:
                    reading.put(at, AMBIGUOUS if others[1:] else record[others[0]])
        return 0

    cdef inline Py_ssize_t learn_key(self, Reading reading, Py_ssize_t position, key) except -1:
        cdef Py_ssize_t at = self.column_for(key)
        if reading.seen is not None:
            reading.seen.add(key)
        if position == reading.known < REMEMBERED:
            reading.held_keys.append(key)
            reading.keys[position], reading.column_of_key[position] = <PyObject*>key, at
            reading.known += 1
        return at

    cdef inline Py_ssize_t column_for(self, key) except -1:
        if not self.may_want(key):
            return UNWANTED
        at = self.exact.get(key)
        if at is not None:
            return at
        return UNWANTED if self.respelled(key) is None else RESPELLED

    cdef int read_object(self, record, Layout layout, Reading reading) except -1:
        cdef RecordClass kind = layout.kind
        cdef Py_ssize_t at
        if (own := kind.dict_of(record)) is not None:
            self.read_dict(own, reading)
            for at in layout.beside_dict:
                if (value := kind.take(record, self.names[at])) is not ABSENT:
                    reading.put(at, value)
            return 0

        token = kind.names_token(record)
        if layout.keys is None or token is not layout.token and token != layout.token:
            names = kind.names(record)
            if reading.seen is not None:
                reading.seen.update(names)
            layout.token, layout.respellings = token, self.respellings(names)
            layout.keys = [kind.key_for(record, name, names) for name in self.names]
        for at, key in enumerate(layout.keys):
            value = ABSENT if key is None else kind.take(record, key)
            if value is ABSENT and layout.respellings and (others := layout.respellings.get(at)):
                value = AMBIGUOUS if others[1:] else kind.take(record, others[0])
            if value is not ABSENT:
                reading.put(at, value)
        return 0

    cdef dict respellings(self, list keys):
        """Return the keys that spell a name in another way, by that name's position."""
        cdef dict found = {}
        for key in keys:
            if self.may_want(key) and (at := self.respelled(key)) is not None:
                found.setdefault(at, []).append(key)
        return found

    cdef inline bint may_want(self, key) noexcept:
        if type(key) is not str or not PyUnicode_IS_COMPACT_ASCII(key):
            return True
        cdef Py_ssize_t length = PyUnicode_GET_LENGTH(key)
        cdef const char* letters = <const char*>PyUnicode_DATA(key)
        return (
            self.initials[length & 63] & letter_bit(letters[0]) != 0
            or letters[0] <= ord(" ")
            or letters[length - 1] <= ord(" ")
        )

    cdef respelled(self, key):
        """Return the position of the name that a key spells in another way, or None."""
        if not isinstance(key, str) or key in self.exact:
            return None
        return self.folded.get(key if is_folded(key) else fold_text(key))


cdef inline uint32_t letter_bit(uint32_t letter) noexcept:
    return <uint32_t>1 << (letter & 31)  # A capital gets the same bit as its small letter.


def fields_of(record, /):
    cdef RecordClass kind = _record_class.describe(type(record))
    return {
        key: value
        for key, value in kind.values(record).items()
        if kind.has_keys or not str(key).startswith("_")
    }


def own_names(list records, /):
    cdef dict names = {}
    cdef RecordClass kind = None
    for record in records:
        if isinstance(record, (str, bytes)):
            record = unreadable.parse_json(record) if may_hold_fields(record) else None
        if PyDict_CheckExact(record):
            for key, value in (<dict>record).items():
                note(names, key, may_hold_fields(value))
        elif record is not None and type(record) is not Unreadable:
            if kind is None or kind.cls is not type(record):
                kind = _record_class.describe(type(record))
                for key in kind.properties:
                    note(names, key, False)
            if kind.is_sequence:
                for key, value in enumerate(record):
                    note(names, key, not isinstance(value, (list, float)))
            else:
                for key, value in fields_of(record).items():
                    note(names, key, may_hold_fields(value))
    return names


cdef inline int note(dict names, key, bint is_nested) except -1:
    if is_nested or key not in names:
        names[key] = is_nested
    return 0


cdef inline bint may_hold_fields(value) except -1:
    """Whether this is a dict, or text that starts as the JSON of one does."""
    if isinstance(value, bytes):
        value = (<bytes>value)[:64].decode("utf-8", "ignore")
    if not isinstance(value, str):
        return isinstance(value, dict)
    for letter in <str>value:
        if letter not in ' \t\r\n\ufeff"\\':
            return letter == "{"
    return False


def starts_unreadable(column, /):
    if type(column) is list:
        for value in <list>column:
            if value is not None:
                return type(value) is Unreadable
    return False


def transpose(list rows, Py_ssize_t width, /):
    cdef list columns = [[None] * len(rows) for _ in range(width)]
    cdef Py_ssize_t row, at
    cdef tuple values
    for row in range(len(rows)):
        values = tuple(rows[row])
        for at in range(width):
            (<list>columns[at])[row] = values[at]
    return columns
