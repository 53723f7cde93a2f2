"""Lists of candidates, end to end: list `p` has members from `offsets[p]` to the next offset."""

cimport numpy as cnp
from cpython.array cimport array
from cpython.object cimport Py_SIZE

from fastbandit_kernels.arrays cimport ints, longs
from fastbandit_kernels.codes cimport as_arms, refuse_item_features
from fastbandit_kernels.growing cimport push_int, push_long
from fastbandit_kernels.spellings cimport READ_AHEAD, Spellings, find

import numpy as np

cnp.import_array()


def runs_of(tuple rows not None, str name, codes, bint needs_features):
    """Yields the arms of each run of equal rows, and meanwhile puts each row's run in `codes`."""
    cdef tuple arms, before = None
    cdef Py_ssize_t row
    cdef int run = -1
    cdef int* out = ints(codes, len(rows))
    for row in range(len(rows)):
        if not row or rows[row] is not rows[row - 1]:
            if needs_features:
                refuse_item_features(rows[row])
            arms = as_arms(rows[row], name)
            if arms != before:
                run, before = run + 1, arms
                yield arms
        out[row] = run


def distinct_lists(members, offsets):
    """The members and offsets with each list once, and the new number of each list."""
    cdef Spellings seen = Spellings()
    cdef array kept = array("q", [0])
    cdef Py_ssize_t count = len(offsets) - 1, at, size
    cdef const cnp.int64_t* start = longs(offsets, count + 1)
    padded, codes = np.pad(members, (0, READ_AHEAD // 4)), np.empty(count, np.int32)
    cdef const int* member = ints(padded, len(padded))
    cdef int* out = ints(codes, count)
    for at in range(count):
        size = 4 * (start[at + 1] - start[at])
        if size >> 31:
            raise ValueError(f"a list may hold {(1 << 29) - 1:,} arms, got {size // 4:,}")
        out[at] = find(seen, 0, <char*>(member + start[at]), size)
        if out[at] < 0:
            out[at] = seen.add(0, <char*>(member + start[at]), size, Py_SIZE(kept) - 1)
            push_long(kept, Py_SIZE(seen.text) // 4)
    return np.frombuffer(seen.text, np.int32), np.asarray(kept), codes


def code_members(lists):
    """The distinct items of all the lists, each item's place among them, and the lists' offsets.

    What can't be a dict's key counts as None.
    """
    cdef dict index = {}
    cdef array codes = array("i"), offsets = array("q", [0])
    for listed in lists:
        for item in listed:
            try:
                code = index.get(item)
            except TypeError:
                item, code = None, index.get(None)
            if code is None:
                code = index[item] = len(index)
            push_int(codes, code)
        push_long(offsets, Py_SIZE(codes))
    return list(index), np.asarray(codes), np.asarray(offsets)


def first_repeat(offsets, members, Py_ssize_t arm_count):
    """Where a pool first lists an arm again, among all the members, or -1."""
    cdef Py_ssize_t pool, at
    cdef const cnp.int64_t* start = longs(offsets, len(offsets))
    cdef const int* member = ints(members, len(members))
    seen = np.full(arm_count, -1, np.int64)
    cdef cnp.int64_t* seen_in = longs(seen, arm_count)
    for pool in range(len(offsets) - 1):
        for at in range(start[pool], start[pool + 1]):
            if seen_in[member[at]] == pool:
                return at
            seen_in[member[at]] = pool
    return -1


def find_places(codes, pools, offsets, members, Py_ssize_t arm_count):
    """Where each row's arm stands in that row's pool, or -1."""
    cdef Py_ssize_t size = len(codes), row, at, first, end
    cdef const int* arm = ints(codes, size)
    cdef const int* pool = ints(pools, size)
    cdef const cnp.int64_t* start = longs(offsets, len(offsets))
    cdef const int* member = ints(members, len(members))
    places, seen = np.empty(size, np.int32), np.full(arm_count, -1, np.int64)
    cdef int* out = ints(places, size)
    cdef cnp.int64_t* seen_at = longs(seen, arm_count)
    with nogil:
        for row in range(size):
            first, end = start[pool[row]], start[pool[row] + 1]
            if not first <= seen_at[arm[row]] < end:
                for at in range(first, end):
                    seen_at[member[at]] = at
            at = seen_at[arm[row]]
            out[row] = at - first if first <= at < end else -1
    return places
