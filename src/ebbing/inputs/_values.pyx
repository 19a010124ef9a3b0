# cython: boundscheck=True
# A caller's list may change under these loops, so indexing stays checked.
"""Reads lists of numbers, flags and times. Unusual values go to a Python function, `clean`."""

cimport numpy as cnp
from cpython cimport datetime as dt
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.unicode cimport PyUnicode_GET_LENGTH, PyUnicode_READ_CHAR
from libc.math cimport NAN
from libc.stdint cimport int64_t

from ebbing.inputs._arrays cimport floats_of, new_floats
from ebbing.inputs._iso cimport Parsed, days_since_1970, parse_usual
from ebbing.inputs._lists cimport holds
from ebbing.inputs._text cimport PyUnicode_DATA, PyUnicode_IS_COMPACT_ASCII

import datetime

from ebbing.kernels import interface

cnp.import_array()
dt.import_datetime()

cdef object UTC = datetime.UTC
cdef object parse_iso = datetime.datetime.fromisoformat
cdef object parse_iso_date = datetime.date.fromisoformat
cdef object ONE_DAY = datetime.timedelta(days=1)
# These dates are not moved to the end of their day. The first two stand for a missing time, and the
# last has no day after it.
cdef object NOT_EXTENDED = {datetime.date(1970, 1, 1), datetime.date.min, datetime.date.max}
cdef double UNREADABLE = interface.UNREADABLE
cdef int64_t YEAR_1 = -62135596800000000


cdef inline bint read_number(value, double* out) except -1:
    cdef int overflow = 0
    if PyFloat_Check(value):
        out[0] = PyFloat_AS_DOUBLE(value)
    elif value is None:
        out[0] = NAN
    elif PyLong_Check(value):
        out[0] = <double>PyLong_AsLongLongAndOverflow(value, &overflow)
    else:
        return False
    return not overflow


def numbers(list values, clean, /):
    cdef Py_ssize_t row, rows = len(values)
    cdef cnp.ndarray result = new_floats(rows)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    for row in range(rows):
        value = values[row]
        if not read_number(value, out + row):
            out[row] = clean(value, row)
    return result


cdef inline int64_t micros_of(delta) except? -1:
    cdef int64_t seconds = dt.timedelta_days(delta) * <int64_t>86400 + dt.timedelta_seconds(delta)
    return seconds * 1000000 + dt.timedelta_microseconds(delta)


cdef inline bint is_zero_time(int64_t micros) noexcept:
    return micros == 0 or micros == YEAR_1  # pandas' NaT reads as the year 1.


cdef inline double in_utc(int64_t wall, int64_t offset) noexcept:
    if is_zero_time(wall) or is_zero_time(wall - offset):
        return NAN
    return wall - offset


cdef inline bint read_usual_text(value, tz, double* out) noexcept:
    cdef Parsed parsed
    if not (
        type(value) is str
        and PyUnicode_IS_COMPACT_ASCII(value)
        and parse_usual(<const char*>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), &parsed)
        and (parsed.has_offset or tz is UTC)
    ):
        return False
    out[0] = in_utc(parsed.wall, parsed.offset)
    return True


cdef inline double instant_of(moment, tz) except? -1:
    cdef int64_t days = days_since_1970(
        dt.datetime_year(moment), dt.datetime_month(moment), dt.datetime_day(moment)
    )
    cdef int64_t wall = dt.datetime_microsecond(moment) + 1000000 * (
        ((days * 24 + dt.datetime_hour(moment)) * 60 + dt.datetime_minute(moment)) * 60
        + dt.datetime_second(moment)
    )
    if is_zero_time(wall):
        return NAN
    zone = dt.datetime_tzinfo(moment)
    if zone is None:
        zone = tz
    if zone is UTC:
        return wall
    offset = zone.utcoffset(moment)
    if offset is None:
        offset = tz.utcoffset(moment.replace(tzinfo=None))
    return in_utc(wall, micros_of(<dt.timedelta?>offset))


def instant(moment, tz, /):
    return instant_of(<dt.datetime?>moment, tz)


cdef inline bint looks_iso(str text) noexcept:
    # The parser takes any character after the date, and would read 2026-01-01+02:00 as 2 a.m.
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(text)
    if length < 10 or PyUnicode_READ_CHAR(text, 4) != "-":
        return False
    return length == 10 or PyUnicode_READ_CHAR(text, 10) in "T "


def flags(list values, clean, /):
    cdef Py_ssize_t row, rows = len(values)
    cdef cnp.ndarray result = new_floats(rows)
    cdef double* out = <double*>cnp.PyArray_DATA(result)
    cdef dict words = {}
    cdef list others = []
    cdef double flag = NAN
    for row in range(rows):
        if holds(values, row, None):
            out[row] = NAN
            continue
        if holds(values, row, False):
            out[row] = 0.0
            continue
        value = values[row]
        if read_number(value, &flag):
            pass
        elif dt.PyDate_Check(value) and value == value:  # pandas' NaT is a null
            flag = UNREADABLE
        elif type(value) is not str:
            flag = clean(value)
        elif looks_iso(<str>value):
            flag = UNREADABLE
        else:
            if value not in words:
                words[value] = clean(value)
            flag = words[value]
        if flag == flag and flag != 0 and flag != 1:
            flag = UNREADABLE
            others.append(value)
        out[row] = flag
    return result, others or None


def flags_to_instants(flag_array, time_array, /):
    cdef Py_ssize_t row, taken = 0, rows = len(flag_array)
    cdef Py_ssize_t count = 0 if time_array is None else len(time_array)
    cdef double* values = floats_of(flag_array, rows)
    cdef const double* times = floats_of(time_array, count) if count else NULL
    for row in range(rows):
        if values[row] != UNREADABLE:
            values[row] = YEAR_1 if values[row] == 1.0 else NAN
        elif taken < count:
            values[row] = times[taken]
            taken += 1


cdef midnight(day, bint end_of_day):
    if end_of_day and day not in NOT_EXTENDED:
        day += ONE_DAY
    return dt.datetime_new(
        dt.date_year(day), dt.date_month(day), dt.date_day(day), 0, 0, 0, 0, None
    )


def instants(list values, tz, clean, bint end_of_day, /):
    cdef Py_ssize_t row, earlier, rows = len(values)
    cdef cnp.ndarray moments = new_floats(rows), epochs = None
    cdef double* out = <double*>cnp.PyArray_DATA(moments)
    cdef double* epoch = NULL
    cdef bint is_date, has_moments = False
    cdef double number = NAN
    for row in range(rows):
        if row & 0xFFFF == 0xFFFF:
            PyErr_CheckSignals()
        if epoch == NULL and holds(values, row, None):
            out[row] = NAN
            continue
        value = values[row]
        if epoch == NULL:  # Until a bare number is met, the usual values take a shortcut.
            if dt.PyDateTime_CheckExact(value):
                out[row], has_moments = instant_of(value, tz), True
                continue
            if read_usual_text(value, tz, out + row):
                has_moments = True
                continue
        if type(value) is str and looks_iso(<str>value):
            try:
                value = parse_iso_date(value) if len(<str>value) == 10 else parse_iso(value)
            except ValueError:
                pass
        is_date = False
        if type(value) is bool or not read_number(value, &number):
            if not dt.PyDate_Check(value):
                value = clean(value)
            is_date = dt.PyDate_Check(value)
            if not is_date:
                number = value

        if is_date:
            if not dt.PyDateTime_Check(value):
                value = midnight(value, end_of_day)
            out[row] = instant_of(value, tz)
            has_moments = True
            number = NAN
        else:
            out[row] = NAN
        if epoch == NULL and number == number:
            epochs = new_floats(rows)
            epoch = <double*>cnp.PyArray_DATA(epochs)
            for earlier in range(row):
                epoch[earlier] = NAN
        if epoch != NULL:
            epoch[row] = number
    return moments if has_moments or epochs is None else None, epochs
