cimport cython
from cpython.array cimport array

from fastbandit_kernels.spellings cimport Spellings


@cython.final
cdef class Rows:
    cdef readonly array codes, values, bounds
    cdef readonly list names
    cdef readonly object fault  # how the last text was malformed, or None
    cdef readonly Py_ssize_t missing  # values that were NaN or empty
    cdef dict vocabulary
    cdef object next_code
    cdef list prefixes
    cdef Spellings spellings

    cdef const char* read_text(self, const char* at) except NULL
    cdef inline const char* read_features(self, const char* at, int space, double scale) except NULL
    cdef const char* read_other_value(
        self, const char* name, const char** stop, double* value
    ) except NULL
    cdef int code_of(self, str name) except -1
    cdef inline int add(self, int code, double value) except -1
    cdef int end_row(self) except -1
    cdef int drop_row(self) except -1


cdef inline str prefix_of(str namespace):
    return namespace + "^" if namespace else ""
