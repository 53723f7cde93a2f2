"""Reads a decimal number from text, rounding as float() does but several times as fast."""

from libc.float cimport LDBL_MANT_DIG
from libc.stdint cimport uint64_t

from fastbandit_kernels.tokens cimport is_digit


cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow) except? -1


cdef inline const char* read_decimal(const char* start, double* value) except NULL:
    """Returns where the number ends, which is `start` if there is none."""
    cdef const char* first = start + (start[0] == b"-" or start[0] == b"+")
    cdef const char* at = first
    cdef uint64_t digits = 0, divisor = 1
    if not is_digit(at[at[0] == b"."]):
        return start
    while is_digit(at[0]):
        digits = 10 * digits + (at[0] - c"0")
        at += 1
    if at[0] == b".":
        at += 1
        while is_digit(at[0]):
            digits, divisor = 10 * digits + (at[0] - c"0"), 10 * divisor
            at += 1
    # Neither integer can have overflowed in 19 digits, or in "0." and 19 more.
    cdef bint fits = at - first <= 19 + (divisor > 1) + (first[0] == b"0" and first[1] == b".")
    if not fits or at[0] == b"e" or at[0] == b"E" or not divide(digits, divisor, value):
        value[0] = PyOS_string_to_double(start, <char**>&at, NULL)
    elif start[0] == b"-":
        value[0] = -value[0]
    return at


cdef inline bint divide(uint64_t digits, uint64_t divisor, double* value) noexcept:
    """False if the quotient might not be the nearest double."""
    if digits < 1ULL << 53:
        value[0] = <double>digits / <double>divisor
        return True
    cdef long double wide = <long double>digits / <long double>divisor
    value[0] = <double>wide
    # Rounding twice is harmless unless the first lands halfway between two doubles.
    cdef long double mirrored = 2 * wide - value[0]
    return LDBL_MANT_DIG >= 64 and (wide == value[0] or mirrored != <double>mirrored)
