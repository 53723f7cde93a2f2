"""Hashes of an event's parts. Saved files hold them, so they are the same in every release."""

from cpython.long cimport PyLong_AsUnsignedLongLongMask
from libc.math cimport floor
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastbandit_kernels.draws cimport scramble

cdef enum:
    HASH_BITS = 52  # so that a double holds one exactly
    REWARD_BITS = 20
    # A label's two low bits say what kind it is. An event without one has 0.
    LABEL_KINDS = 3
    FINE_BITS = 12  # those two, and a time's milliseconds
    TIME_LABEL = 1
    ID_LABEL = 2
    ROW_LABEL = 3  # not hashed: a row's number in the Log that it was taken from


cdef struct Fingerprint:
    int64_t context
    int64_t outcome  # the arm's hash, then the reward's; that is 0 for a reward not yet known
    int64_t label  # what tells like events apart: a decision's id, a time or a row's number


cdef inline int64_t finished(uint64_t state) noexcept nogil:
    return scramble(state) >> (64 - HASH_BITS)


cdef inline uint32_t single_bits(double value) noexcept nogil:
    """In single precision, since the same number may come back as a float32; -0 is 0."""
    cdef float single = <float>value + <float>0
    cdef uint32_t bits
    memcpy(&bits, &single, 4)
    return bits


cdef inline int64_t hash_context(const double* context, Py_ssize_t width) noexcept nogil:
    cdef uint64_t state = 0, term
    cdef Py_ssize_t i
    for i in range(width):  # a sum of independent terms, so that they overlap in the CPU
        term = (single_bits(context[i]) + (<uint64_t>i << 32)) * 0x9E3779B97F4A7C15ULL
        state += (term ^ (term >> 32)) * 0xD1B54A32D192ED03ULL
    return finished(state)


cdef inline int64_t hash_id(object id) except -1:
    """Of a str or an int."""
    if not isinstance(id, str):
        return finished(PyLong_AsUnsignedLongLongMask(id))
    cdef uint64_t state = 0xCBF29CE484222325ULL
    cdef Py_UCS4 letter
    for letter in <str>id:
        state = (state ^ <uint32_t>letter) * 0x100000001B3ULL
    return finished(state)


cdef inline int64_t open_outcome(int64_t arm) noexcept nogil:
    """Of an impression whose reward may yet come."""
    return arm >> REWARD_BITS << REWARD_BITS


cdef inline int64_t hash_outcome(int64_t arm, double reward) noexcept nogil:
    return open_outcome(arm) | finished(single_bits(reward)) >> (HASH_BITS - REWARD_BITS) | 1


cdef inline int64_t id_label(object id) except -1:
    return hash_id(id) >> 2 << 2 | ID_LABEL


cdef inline int64_t time_label(double time) noexcept nogil:
    """A hash of the second, then the millisecond, which not every copy of a log keeps."""
    cdef double second = floor(min(max(time, -1e18), 1e18))
    cdef int64_t millisecond = <int64_t>min(max(1000 * (time - second), 0.0), 999.0)
    return finished(<int64_t>second) >> FINE_BITS << FINE_BITS | millisecond << 2 | TIME_LABEL
