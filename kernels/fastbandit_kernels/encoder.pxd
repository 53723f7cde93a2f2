cimport cython


@cython.final
cdef class Encoder:
    cdef int width
    cdef tuple fields

    cdef bint is_named(self, object x) except -1
    cdef int write(self, object x, double* out) except -1
    cdef int write_named(self, object x, double* out) except -1
