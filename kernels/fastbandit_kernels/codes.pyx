"""Arm ids, turned into small dense integers."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from fastbandit_kernels.arrays cimport doubles, ints, longs

from collections.abc import Mapping

import numpy as np

cnp.import_array()


cdef object convert_arm(object value):
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, np.integer)) and not isinstance(value, (bool, np.timedelta64)):
        return int(value)
    raise TypeError(f"an arm must be a str or an int, got {type(value).__name__} {value!r:.60}")


cpdef tuple as_arms(object values, str name):
    """Any collection of arm ids as a tuple of plain ones."""
    cdef tuple arms
    if type(values) is not list and type(values) is not tuple:
        if cnp.PyArray_Check(values):
            values = values.tolist()
        if isinstance(values, (str, bytes)) or not np.iterable(values):
            raise TypeError(f"{name} must be a list of arms, got {values!r:.60}")
        if isinstance(values, (set, frozenset)):  # their order changes from process to process
            values = sorted(as_arms(list(values), name), key=arm_order)
    arms = tuple(values)
    for arm in arms:
        if type(arm) is not int and type(arm) is not str:
            return tuple([as_arm(value) for value in arms])
    return arms


cpdef refuse_item_features(object candidates):
    """As a list of arms, a dict of them and their features would be its keys alone."""
    if type(candidates) is list or type(candidates) is tuple:
        return
    if hasattr(candidates, "columns") or isinstance(candidates, Mapping) and any([
        hasattr(features, "__len__") and len(features) for features in candidates.values()
    ]):
        raise TypeError(
            "candidates must be a list of arms, but these come with features, which would be "
            "lost: give those to add_arms({arm: features}), or to a Log as arm_features"
        )


def plain_arm(value):
    return as_arm(value)


def arm_order(arm):
    """A sort key: numbers as numbers, then text."""
    return isinstance(arm, str), arm


def arm_array(arms):
    """Arms as an array: int64 where all fit, else the plain objects."""
    if all([type(arm) is int and arm.bit_length() < 64 for arm in arms]):
        return np.array(arms, np.int64)
    return np.array(arms, object)


def code_values(values):
    """The distinct values in order of first appearance, and each value's place among them."""
    cdef dict index = {}
    cdef tuple items = tuple(values)
    cdef Py_ssize_t row
    codes = np.empty(len(items), np.int32)
    cdef int* out = ints(codes, len(items))
    for row in range(len(items)):
        code = index.get(items[row])
        if code is None:
            code = index[items[row]] = len(index)
        out[row] = code
    return list(index), codes


def code_arms(values, str name):
    """As code_values, for one arm a row."""
    if hasattr(values, "__array__"):
        values = np.asarray(values)
        if values.ndim != 1:
            raise ValueError(f"{name} must hold one arm a row, got shape {values.shape}")
        if values.dtype.kind in "mM":  # as a list, some units would be plain integers
            raise TypeError(f"{name} must hold a str or an int in each row, got {values.dtype}")
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(f"{name}[{np.isnan(values).argmax()}] must be an arm, got a gap")
        if values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64):
            return code_integers(np.require(values, np.int64, ["C", "A"]))
    return code_values(as_arms(values, name))


cdef tuple code_integers(array):
    cdef Py_ssize_t size = len(array), row = 0, misses = 0
    cdef const int64_t* values = <int64_t*>longs(array, size)
    cdef dict index = {}
    # A direct-mapped cache spares the dict, and a Python int, on nearly every row.
    cdef int bits = 0
    cdef int64_t* entries
    cdef int64_t* entry
    codes = np.empty(size, np.int32)
    cdef int* out = ints(codes, size)
    while row < size:
        bits += 4 if bits else 9
        cache = np.full(2 << bits, -1, np.int64)
        entries = <int64_t*>longs(cache, 2 << bits)
        while row < size:
            entry = entries + 2 * ((<uint64_t>values[row] * 0x9E3779B97F4A7C15ULL) >> (64 - bits))
            if entry[0] != values[row] or entry[1] < 0:
                misses += 1
                if bits < 17 and misses > 1 << bits:  # a larger one is now worth filling
                    break
                entry[0] = values[row]
                entry[1] = index.setdefault(entry[0], len(index))
            out[row] = entry[1]
            row += 1
    return list(index), codes


def number_slates(positions, Py_ssize_t position_count, times):
    """Each row's slate. A new one starts when the time changes or a position comes again."""
    cdef Py_ssize_t size = len(positions), row, slate = 0
    cdef const int* position = ints(positions, size)
    cdef const double* time = doubles(times, size)
    slates, filled = np.empty(size, np.int64), np.full(position_count, -1, np.int64)
    cdef cnp.int64_t* out = longs(slates, size)
    cdef cnp.int64_t* filled_in = longs(filled, position_count)
    for row in range(size):
        slate += filled_in[position[row]] == slate or (row > 0 and time[row] != time[row - 1])
        out[row] = filled_in[position[row]] = slate
    return slates
