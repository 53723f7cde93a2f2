"""One context, in any form that users pass, copied out as checked doubles."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy, memset

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.checks cimport as_number, as_numbers, check_category, is_usable

import re

cnp.import_array()

cdef object WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0)?")
cdef dict TRUTHS = {0: ("False", "false", "FALSE"), 1: ("True", "true", "TRUE")}


@cython.final
cdef class Encoder:
    def __init__(self, int width, dict fields not None):
        """fields maps each name to its first column and its levels' offsets, or None."""
        self.width = width
        self.fields = tuple([(name, start, levels) for name, (start, levels) in fields.items()])

    def fill(self, x, row):
        self.write(x, doubles(row, self.width))

    cdef bint is_named(self, object x) except -1:
        if not self.fields or type(x) is cnp.ndarray or type(x) is list:
            return False
        return type(x) is dict or hasattr(x, "keys")

    cdef int write(self, object x, double* out) except -1:
        if type(x) is cnp.ndarray:
            if copy_array(x, self.width, out):
                return 0
        elif type(x) is list or type(x) is tuple:
            if copy_sequence(x, self.width, out):
                return 0
        elif self.is_named(x):
            return self.write_named(x, out)
        elif x is None:
            raise TypeError(f"x must be a context of {self.width} numbers, got None")
        elif isinstance(x, dict):
            raise TypeError(
                f"x must be {self.width} numbers, got a dict: build the policy with a schema"
            )
        # Rarer forms, and the full diagnosis of anything wrong.
        array = as_numbers(x, "x")
        if array.shape != (self.width,):
            raise ValueError(f"x must have shape ({self.width},), got {array.shape}")
        memcpy(out, cnp.PyArray_DATA(array), self.width * sizeof(double))
        return 0

    cdef int write_named(self, object x, double* out) except -1:
        cdef tuple field
        cdef Py_ssize_t start
        memset(out, 0, self.width * sizeof(double))
        for field in self.fields:
            name, start, levels = field
            if type(x) is not dict and name not in x:  # a defaultdict would make one up
                raise missing(name, x)
            try:
                value = x[name]
            except KeyError:
                raise missing(name, x) from None
            if levels is None:
                out[start] = as_number(value, name)
                continue
            if type(value) is not str:
                check_category(value, name)
            offset = level_offset(levels, value)
            if offset is not None:
                out[start + <Py_ssize_t>offset] = 1
        return 0


cpdef object level_offset(dict levels, object value):
    """A category's place among the levels, or None. A number and its text are the same category."""
    offset = levels.get(value)
    if offset is None:
        for spelling in other_spellings(value):
            if spelling in levels:
                return levels[spelling]
    return offset


cdef tuple other_spellings(object value):
    """As a query string, a JSON body or a spreadsheet would have it. "007" is not 7."""
    if isinstance(value, str):
        if value in TRUTHS[0] or value in TRUTHS[1]:
            value = int(value in TRUTHS[1])
        elif not 0 < len(value) < 100 or not "-" <= value[0] <= "9":  # the usual miss, cheaply
            return ()
        elif WHOLE_NUMBER.fullmatch(value):
            value = int(value.removesuffix(".0"))
        else:
            return ()
    if not -1e99 < value < 1e99 or value % 1:
        return () if isinstance(value, int) else (str(value),)
    value = int(value)
    return (value, str(value), f"{value}.0", *TRUTHS.get(value, ()))


cdef object missing(name, x):
    return ValueError(f"feature {name!r} is missing: got {list(x.keys())!r:.200}")


cdef inline bint copy_array(cnp.ndarray x, int width, double* out) noexcept:
    if x.ndim != 1 or x.shape[0] != width or not cnp.PyArray_ISBEHAVED_RO(x):
        return False
    cdef const char* start = cnp.PyArray_BYTES(x)
    cdef Py_ssize_t i, step = cnp.PyArray_STRIDE(x, 0)
    cdef int kind = cnp.PyArray_TYPE(x)
    if kind != cnp.NPY_FLOAT64 and kind != cnp.NPY_FLOAT32:
        return False
    for i in range(width):
        if kind == cnp.NPY_FLOAT64:
            out[i] = (<double*>(start + i * step))[0]
        else:
            out[i] = (<float*>(start + i * step))[0]
        if not is_usable(out[i]):
            return False
    return True


cdef inline bint copy_sequence(object x, int width, double* out) except -1:
    cdef Py_ssize_t i
    if len(x) != width:
        return False
    for i in range(width):
        value = x[i]
        if isinstance(value, float) or (type(value) is int and -(1 << 30) < value < 1 << 30):
            out[i] = value
        else:
            return False
        if not is_usable(out[i]):
            return False
    return True
