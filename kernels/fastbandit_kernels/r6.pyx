"""Parses the text of Yahoo's R6A and R6B logs.

A line is `time shown click |user ... |article ... |article ...`. Nearly all of it, the articles,
repeats the line before, so those bytes are compared and only parsed when they differ.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcmp, memcpy

from fastbandit_kernels.arrays cimport data, doubles, ints
from fastbandit_kernels.checks cimport is_usable
from fastbandit_kernels.tokens cimport (
    ends_token, expected, is_digit, quoted, skip_spaces, token_end
)

import numpy as np

cnp.import_array()

cdef enum:
    CACHED = 4096
    R6A_WIDTH = 5
    R6B_WIDTH = 135

SLACK = 96  # bytes past a buffer's last line that may be read, though never used


@cython.final
cdef class Lookup:
    """A dict from bytes to codes, behind a cache that spares making a bytes object for the key."""

    cdef object make
    cdef dict known
    cdef list keys
    cdef int codes[CACHED]

    def __cinit__(self, make):
        self.make, self.known, self.keys = make, {}, [None] * CACHED

    cdef inline int find(self, const char* start, Py_ssize_t size) except -1:
        cdef uint64_t head, tail = 0
        memcpy(&head, start, 8)
        if size < 8:
            head &= (1ULL << 8 * size) - 1
        else:
            memcpy(&tail, start + size - 8, 8)
        cdef Py_ssize_t spot = (head + 31 * tail) * 0x9E3779B97F4A7C15ULL >> 52
        cdef bytes key = <bytes>self.keys[spot]
        if key is None or len(key) != size or memcmp(<char*>key, start, size):
            key = PyBytes_FromStringAndSize(start, size)
            if key not in self.known:
                if len(self.known) > 1_000_000:  # articles whose features change on every line
                    self.known.clear()
                self.known[key] = self.make(key)
            self.keys[spot], self.codes[spot] = key, self.known[key]
        return self.codes[spot]


@cython.final
cdef class Parser:
    """Appends events to its arrays until they are taken. Bad lines raise ValueError; see `line`."""

    cdef bint binary, ordered
    cdef Lookup tokens, articles
    cdef double last_time
    cdef public Py_ssize_t line  # the number of the line being read
    cdef readonly Py_ssize_t size, capacity
    cdef tuple arrays

    cdef dict pools  # from each distinct pool's codes, as bytes, to its number
    cdef bytes pool_text  # the last line's articles, with its line end
    cdef int pool_number
    cdef object members, places  # that pool's codes, and each code's place if it is one of them
    cdef int* member
    cdef int* place_of
    cdef int pool_size, code_room

    def __init__(self, bint binary, bint ordered, code_of_id, code_of_article):
        """binary: R6B. ordered: refuse a step back in time. The callbacks take bytes."""
        self.binary, self.ordered, self.last_time = binary, ordered, -1
        self.tokens, self.articles = Lookup(code_of_id), Lookup(code_of_article)
        self.members, self.places = np.empty(0, np.int32), np.empty(0, np.int32)
        self.restart()

    cdef restart(self):
        self.size = self.capacity = 0
        self.pools, self.pool_text = {}, None
        self.arrays = (
            np.zeros(0), np.zeros(0), np.zeros(0, np.int32), np.zeros(0, np.int32),
            np.zeros((0, R6B_WIDTH), np.uint8) if self.binary else np.zeros((0, R6A_WIDTH)),
        )

    def reserve(self, Py_ssize_t capacity):
        """Makes room for this many events in all. Room that is never written costs no memory."""
        grown = [np.zeros((capacity, *array.shape[1:]), array.dtype) for array in self.arrays]
        for new, old in zip(grown, self.arrays):
            new[:self.size] = old[:self.size]
        self.arrays, self.capacity = tuple(grown), capacity

    def take(self):
        """Times, rewards, pool numbers, places and contexts so far, and the pools' codes."""
        arrays = [array[:self.size] for array in self.arrays]
        pools = list(self.pools)
        self.restart()
        return *arrays, pools

    def feed(self, bytearray buffer not None, Py_ssize_t start, Py_ssize_t stop):
        """Parses whole lines until `stop`, or until the arrays are full. Returns how far it got."""
        if not (0 <= start < stop <= len(buffer) - SLACK and buffer[stop - 1] == 10):
            raise ValueError("the parser needs whole lines, with slack after them")
        cdef const char* base = buffer
        cdef const char* at = base + start
        cdef const char* end = base + stop
        cdef Py_ssize_t room = self.capacity, row
        cdef double* times = doubles(self.arrays[0], room)
        cdef double* rewards = doubles(self.arrays[1], room)
        cdef int* pools = ints(self.arrays[2], room)
        cdef int* places = ints(self.arrays[3], room)
        cdef void* contexts = data(
            self.arrays[4],
            cnp.NPY_UINT8 if self.binary else cnp.NPY_FLOAT64,
            room * (R6B_WIDTH if self.binary else R6A_WIDTH),
        )
        cdef const char* shown
        cdef Py_ssize_t shown_size
        cdef int code, place
        while at < end and self.size < room:
            self.line += 1
            at, row = skip_spaces(at), self.size
            if at[0] == b"\n":
                at += 1
                continue
            times[row] = self.read_time(&at)
            shown = skip_spaces(at)
            at = token_end(shown)
            shown_size = at - shown
            at = skip_spaces(at)
            if (at[0] != b"0" and at[0] != b"1") or not ends_token(at[1]):
                raise expected("a click of 0 or 1", at)
            rewards[row] = at[0] == b"1"
            at = skip_spaces(at + 1)
            if memcmp(at, b"|user", 5) or not ends_token(at[5]):
                raise expected("'|user'", at)
            if self.binary:
                at = read_flags(at + 5, <unsigned char*>contexts + row * R6B_WIDTH)
            else:
                at = read_memberships(at + 5, <double*>contexts + row * R6A_WIDTH)

            if (
                self.pool_text is None
                or end - at < len(self.pool_text)
                or memcmp(at, <char*>self.pool_text, len(self.pool_text))
            ):
                self.read_pool(at, <char*>memchr(at, b"\n", end - at))
            at += len(self.pool_text)
            code = self.tokens.find(shown, shown_size)
            place = self.place_of[code] if code < self.code_room else self.pool_size
            if place >= self.pool_size or self.member[place] != code:
                raise ValueError(f"the shown article {quoted(shown)} is not in the line's pool")
            pools[row], places[row] = self.pool_number, place
            self.size += 1
        return at - base

    cdef inline double read_time(self, const char** cursor) except -1:
        cdef const char* at = cursor[0]
        cdef uint64_t time = 0
        while is_digit(at[0]):
            time = 10 * time + (at[0] - c"0")
            at += 1
        if not 0 < at - cursor[0] <= 15 or not ends_token(at[0]):
            raise expected("a timestamp in whole seconds", cursor[0])
        if self.ordered and time < self.last_time:
            raise ValueError(
                f"time {time} comes after {self.last_time:.0f}, and a streamed log must be in time "
                "order: list the files oldest first, or load them with read_log"
            )
        cursor[0], self.last_time = at, time
        return self.last_time

    cdef int read_pool(self, const char* start, const char* line_end) except -1:
        if start[0] != b"|":
            raise expected("articles after the user", start)
        if len(self.members) < line_end - start:
            self.members = np.empty(2 * (line_end - start), np.int32)
            self.member = ints(self.members, len(self.members))
        cdef const char* at = start
        cdef const char* stop
        cdef int code, count = 0
        while at < line_end:
            stop = <char*>memchr(at + 1, b"|", line_end - at - 1) or line_end
            code = self.articles.find(at + 1, stop - at - 1)
            if code >= self.code_room:
                self.code_room = 2 * code + 64
                self.places = np.pad(self.places, (0, self.code_room - len(self.places)))
                self.place_of = ints(self.places, self.code_room)
            if self.place_of[code] < count and self.member[self.place_of[code]] == code:
                raise ValueError(f"article {quoted(skip_spaces(at + 1))} is in the pool twice")
            self.member[count], self.place_of[code] = code, count
            at, count = stop, count + 1
        codes = PyBytes_FromStringAndSize(<char*>self.member, count * sizeof(int))
        self.pool_number, self.pool_size = self.pools.setdefault(codes, len(self.pools)), count
        self.pool_text = PyBytes_FromStringAndSize(start, line_end + 1 - start)
        return 0


cdef inline const char* read_memberships(const char* at, double* out) except NULL:
    """R6A's user: index:value pairs. Index 1 is the constant, which is left out."""
    cdef int index, seen = 0
    cdef double value
    if read_usual_layout(at, out):
        return at + 67
    at = skip_spaces(at)
    while at[0] != b"|" and at[0] != b"\n":
        index = at[0] - c"1"
        if not 0 <= index <= R6A_WIDTH or at[1] != b":" or seen >> index & 1:
            raise expected("user features index:value, each of 1 to 6 once", at)
        seen |= 1 << index
        if ends_token(at[10]) and read_six_decimals(at + 2, &value):
            at += 10
        else:
            value = read_number(at + 2)
            at = token_end(at)
        if index:
            out[index - 1] = value
        at = skip_spaces(at)
    if seen | 1 != 63:
        raise ValueError("expected user features 2 to 6, but some are missing")
    return at


cdef inline bint read_usual_layout(const char* at, double* out) noexcept:
    """Yahoo's own order and widths. At fixed offsets, no number has to wait for the one before."""
    cdef int i
    for i in range(R6A_WIDTH):
        if at[0] != b" " or at[1] != c"2" + i or at[2] != b":":
            return False
        if not read_six_decimals(at + 3, out + i):
            return False
        at += 11
    return not memcmp(at, b" 1:1.000000 |", 13)


cdef inline bint read_six_decimals(const char* at, double* value) noexcept:
    """Reads d.dddddd, all eight bytes at once. One division rounds it exactly as float() does."""
    cdef uint64_t word
    memcpy(&word, at, 8)
    if at[1] != b".":
        return False
    word = ((word & 0xFFFFFFFFFFFF0000ULL) | (word & 0xFF) << 8 | 0x30) ^ 0x3030303030303030ULL
    if (word | (word + 0x0606060606060606ULL)) & 0xF0F0F0F0F0F0F0F0ULL:
        return False
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
    value[0] = <int>(word * 10000 + (word >> 32)) / 1e6
    return True


cdef double read_number(const char* at) except? -1:
    cdef double value
    try:
        value = float(at[:token_end(at) - at].replace(b"_", b"?"))  # float() would skip these
    except ValueError:
        raise expected("a number", at) from None
    if not is_usable(value):
        raise expected("a finite number", at)
    return value


cdef inline const char* read_flags(const char* at, unsigned char* out) except NULL:
    """R6B's user: the indices of the features that are 1. Index 1 is the constant."""
    cdef const char* start
    cdef int index
    at = skip_spaces(at)
    while at[0] != b"|" and at[0] != b"\n":
        start, index = at, 0
        while is_digit(at[0]) and index < 1000:
            index = 10 * index + (at[0] - c"0")
            at += 1
        if not 1 <= index <= R6B_WIDTH + 1 or not ends_token(at[0]):
            raise expected("a user feature from 1 to 136", start)
        if index > 1:
            out[index - 2] = 1
        at = skip_spaces(at)
    return at
