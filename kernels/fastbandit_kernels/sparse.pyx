"""Spreads sparse rows out into a matrix."""

from libc.stdint cimport int64_t

import numpy as np


def spread(
    const int64_t[:] starts,
    const int64_t[:] stops,
    const int[::1] codes,
    const double[::1] values,
    const int[::1] column_of_code,
    Py_ssize_t width,
):
    """Values that fall in one column add up, and those whose column is -1 are left out.

    Unchecked: the rows must lie within `codes` and `values`, and the columns below `width`.
    """
    matrix = np.zeros((starts.shape[0], width))
    cdef double[:, ::1] cells = matrix
    cdef Py_ssize_t row, at, column
    with nogil:
        for row in range(starts.shape[0]):
            for at in range(starts[row], stops[row]):
                column = column_of_code[codes[at]]
                if column >= 0:
                    cells[row, column] += values[at]
    return matrix
