# Calendar arithmetic, and the one spelling of a time that programs write. Parsing that in place is
# several times as fast as making a datetime of it. The standard library reads every other spelling.

from libc.stdint cimport int64_t

cdef struct Parsed:
    int64_t wall  # microseconds since 1970, on the clock that the text shows
    int64_t offset  # microseconds ahead of UTC
    bint has_offset


cdef inline int64_t days_since_1970(unsigned year, unsigned month, unsigned day) noexcept:
    # In years that start in March, the leap day comes last and the months repeat a pattern.
    cdef unsigned is_early = month <= 2
    cdef unsigned years = year - is_early, months = month - 3 + 12 * is_early
    cdef unsigned centuries = years // 100
    cdef unsigned before_year = (years * 1461 >> 2) - centuries + (centuries >> 2)
    cdef unsigned before_month = (979 * months + 15) >> 5
    return <int64_t>(before_year + before_month + day) - 719469  # what 1970-01-01 comes to


cdef inline unsigned two_digits(const char* text) noexcept:
    """Their value, or one that is out of every range if either is no digit."""
    cdef unsigned tens = text[0] - ord("0"), ones = text[1] - ord("0")
    return tens * 10 + ones if tens < 10 and ones < 10 else 10000


cdef inline bint parse_usual(const char* text, Py_ssize_t size, Parsed* out) noexcept:
    """Read YYYY-MM-DD[T ]HH:MM:SS[.fraction][Z|+HH:MM], which ends in a NUL, or return false."""
    if size < 19 or not (
        text[4] == text[7] == ord("-")
        and (text[10] == ord("T") or text[10] == ord(" "))
        and text[13] == text[16] == ord(":")
    ):
        return False
    cdef unsigned year = two_digits(text) * 100 + two_digits(text + 2)
    cdef unsigned month = two_digits(text + 5), day = two_digits(text + 8)
    cdef unsigned hour = two_digits(text + 11), minute = two_digits(text + 14)
    cdef unsigned second = two_digits(text + 17)
    if not (1 <= year <= 9999 and 1 <= month <= 12 and hour < 24 and minute < 60 and second < 60):
        return False
    cdef int64_t days = days_since_1970(year, month, day)
    if day == 0 or day > 28 and days >= days_since_1970(year + month // 12, month % 12 + 1, 1):
        return False
    out.wall = (((days * 24 + hour) * 60 + minute) * 60 + second) * 1000000

    cdef Py_ssize_t at = 19
    cdef int micros = 100000
    if text[at] == ord(".") and ord("0") <= text[at + 1] <= ord("9"):
        at += 1
        while ord("0") <= text[at] <= ord("9"):
            out.wall += (text[at] - ord("0")) * micros
            micros //= 10
            at += 1

    out.offset, out.has_offset = 0, at < size
    if size - at == 6 and text[at + 3] == ord(":"):
        hour, minute = two_digits(text + at + 1), two_digits(text + at + 4)
        out.offset = <int64_t>(hour * 60 + minute) * 60000000
        if text[at] == ord("-"):
            out.offset = -out.offset
        return hour < 24 and minute < 60 and (text[at] == ord("+") or text[at] == ord("-"))
    return at == size or at + 1 == size and text[at] == ord("Z")
