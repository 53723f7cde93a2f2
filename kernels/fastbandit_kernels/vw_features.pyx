"""Gathers Vowpal Wabbit's features into sparse rows, and reads those of its text.

A feature's name is `namespace^name`, with `=level` after it for a category.
"""

cimport cython
from cpython.array cimport array, resize_smart
from cpython.object cimport Py_SIZE
from libc.math cimport NAN, isnan
from libc.stdint cimport uint64_t

from fastbandit_kernels.checks cimport is_usable
from fastbandit_kernels.decimals cimport read_decimal
from fastbandit_kernels.growing cimport push_double, push_int, push_long
from fastbandit_kernels.spellings cimport TOP_BIT, Spellings, find, word_at
from fastbandit_kernels.tokens cimport (
    ends_token,
    expected,
    is_space,
    line_end,
    skip_spaces,
    token_end,
)

import re

SLACK = 32  # bytes past a buffer's last line that may be read, though never used

cdef enum:
    NAMESPACES = -1  # the space in which namespaces' own names are looked up

cdef extern from *:
    unsigned int lowest_bit "__builtin_ctzll"(uint64_t word) noexcept
    const uint64_t ONES "0x0101010101010101ULL"

cdef bint ENDS_NAME[256]
ENDS_NAME[:] = [byte in b" \t\r\n|:" for byte in range(256)]
cdef object NOT_FINITE = re.compile(rb"[-+]?(nan|inf|infinity)", re.IGNORECASE)
cdef object NEXT_FEATURE = re.compile(rb"[:=|]")  # which an empty value takes for its level
cdef object HEXADECIMAL = re.compile(rb"[-+]?0x[\da-f]{1,64}", re.IGNORECASE)


@cython.final
cdef class Rows:
    """Row `i` has `values[j]` for `names[codes[j]]`, for `j` from `bounds[i]` to the next one."""

    def __cinit__(self):
        self.codes, self.values, self.bounds = array("i"), array("d"), array("q", [0])
        self.names, self.vocabulary, self.prefixes, self.spellings = [], {}, [], Spellings()
        self.next_code = 0

    def add_text(self, bytes text not None):
        """Adds the features of a line from its first '|' on."""
        cdef bytes line = text + b"\n" * (SLACK + 1)
        self.read_text(line)

    def pop_row(self):
        """Takes back the features added since the last row ended, as sums by name."""
        cdef dict sums = {}
        cdef Py_ssize_t at
        for at in range(self.bounds[len(self.bounds) - 1], len(self.codes)):
            name = self.names[self.codes.data.as_ints[at]]
            sums[name] = sums.get(name, 0.0) + self.values.data.as_doubles[at]
        self.drop_row()
        return sums

    cdef const char* read_text(self, const char* at) except NULL:
        """Reads from a '|' to the line feed, and returns where that is.

        As in Vowpal Wabbit, a malformed number ends the line's features. It sets `fault`.
        """
        cdef const char* start
        cdef const char* stop
        cdef double scale
        cdef int space
        self.fault = None
        while at[0] == b"|":
            start, at, scale = at + 1, name_end(at + 1), 1
            space = find(self.spellings, NAMESPACES, start, at - start)
            if space < 0:
                space = self.spellings.add(NAMESPACES, start, at - start, len(self.prefixes))
                self.prefixes.append(prefix_of(start[:at - start].decode()))
            if at[0] == b":":
                stop = skip_spaces(at + 1)
                at = read_number(stop, &scale)
                if at == stop or not ends_token(at[0]):
                    self.fault = expected("a number as the namespace's scale", start)
                    return line_end(at)
                if isnan(scale):
                    scale, self.missing = 1, self.missing + 1
            at = self.read_features(skip_spaces(at), space, scale)
        return at

    cdef inline const char* read_features(
        self, const char* at, int space, double scale
    ) except NULL:
        cdef const char* start
        cdef const char* stop
        cdef double value
        cdef int code
        cdef uint64_t[2] unnamed = [0, 0]  # a count, and room for the hash to read past it
        while at[0] != b"|" and at[0] != b"\n":
            start, value = at, scale
            at = stop = name_end(at)
            if stop[0] == b":":
                at = read_decimal(stop + 1, &value)
                if at != stop + 1 and ends_token(at[0]):
                    value *= scale
                else:
                    at = self.read_other_value(start, &stop, &value)
                    if at != stop:  # no scale applies to a category
                        value *= scale
            if not is_usable(value):
                raise expected("a value no larger than 1e30", start)
            if stop > start:
                code = find(self.spellings, 2 * space, start, stop - start)
                if code < 0:
                    code = self.code_of(self.prefixes[space] + name_of(start, stop))
                    self.spellings.add(2 * space, start, stop - start, code)
            else:
                code = find(self.spellings, 2 * space + 1, <char*>unnamed, 4)
                if code < 0:
                    code = self.code_of(f"{self.prefixes[space]}{unnamed[0]}")
                    self.spellings.add(2 * space + 1, <char*>unnamed, 4, code)
                unnamed[0] += 1
            self.add(code, value)
            at = skip_spaces(at)
        return at

    cdef const char* read_other_value(
        self, const char* name, const char** stop, double* value
    ) except NULL:
        """What follows the ':' at `stop`. For a category, `stop` moves to the level's end."""
        cdef const char* start = skip_spaces(stop[0] + 1)
        cdef const char* at = read_number(start, value)
        if at != start:
            if not ends_token(at[0]):
                self.fault = expected("name:number, or name=level", name)
                at = line_end(at)
        elif at[0] == b"\n":
            value[0] = NAN
        else:
            at = level_end(at)
            if start != stop[0] + 1 and NEXT_FEATURE.search(start[:at - start]):
                self.fault = expected("a value after the ':'", name)
            stop[0], value[0] = at, 1
        if isnan(value[0]):
            value[0], self.missing = 0, self.missing + 1
        return at

    cdef int code_of(self, str name) except -1:
        cdef int code = self.vocabulary.setdefault(name, self.next_code)
        if code == len(self.names):
            self.names.append(name)
            self.next_code = code + 1
        return code

    cdef inline int add(self, int code, double value) except -1:
        push_int(self.codes, code)
        return push_double(self.values, value)

    cdef int end_row(self) except -1:
        return push_long(self.bounds, Py_SIZE(self.codes))

    cdef int drop_row(self) except -1:
        cdef Py_ssize_t kept = self.bounds.data.as_longlongs[Py_SIZE(self.bounds) - 1]
        resize_smart(self.codes, kept)
        return resize_smart(self.values, kept)


cdef inline const char* name_end(const char* at) noexcept:
    """Looks at 16 bytes at once, since a branch on each would be mispredicted once a name."""
    cdef uint64_t first, second
    while True:
        first, second = marks(word_at(at)), marks(word_at(at + 8))
        at += (lowest_bit(first | TOP_BIT) + 1 + (not first) * 8) // 8 - 1
        at += (not first) * (lowest_bit(second | TOP_BIT) // 8)
        if ENDS_NAME[<unsigned char>at[0]]:
            return at
        at += 1


cdef inline uint64_t marks(uint64_t word) noexcept:
    """Its lowest set bit is in the first byte that is ':', '|', a space or a control."""
    cdef uint64_t colons = word ^ ONES * c":", bars = word ^ ONES * c"|"
    return ((word - ONES * 33) | (colons - ONES) | (bars - ONES)) & ~word & ONES * 128


cdef inline const char* read_number(const char* start, double* value) except NULL:
    """As `read_decimal`, with C's other spellings. A word such as 'nantes' is no number."""
    cdef const char* at = read_decimal(start, value)
    cdef const char* stop = token_end(at)
    if at == start:
        if stop - start <= 9 and may_be_not_finite(start + (start[0] in b"+-")):
            if NOT_FINITE.fullmatch(start[:stop - start]):
                value[0], at = float(start[:stop - start]), stop
    elif at[0] in b"xX":
        if found := HEXADECIMAL.match(start[:stop - start]):
            value[0], at = float.fromhex(found[0].decode()), start + <int>found.end()
    elif at[0] in b"eE" and stop == at + 1 + (at[1] == b"-") and stop[0] != b"|":
        at = stop  # an exponent without digits
    return at


cdef inline bint may_be_not_finite(const char* at) noexcept:
    return (at[0] in b"nN" and at[2] in b"nN") or (at[0] in b"iI" and at[2] in b"fF")


cdef inline const char* level_end(const char* at) noexcept:
    """Unlike a name, a level may hold a '|'."""
    while not is_space(at[0]) and at[0] != b"\n":
        at += 1
    return at


cdef str name_of(const char* start, const char* stop):
    cdef str token = start[:stop - start].decode()
    if ":" not in token:
        return token
    name, _, level = token.partition(":")
    return name + "=" + level.lstrip(" \t\r")
