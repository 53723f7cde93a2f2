cimport cython

from fastbandit_kernels.loops cimport Loops
from fastbandit_kernels.memory cimport Memory

cdef enum:
    NEAREST = 12


cdef struct Shortlist:
    int count
    double farthest
    double distances[NEAREST]
    Py_ssize_t rows[NEAREST]


cdef struct Blend:  # what an arm's nearest events say of a context
    double reward  # theirs, weighted
    double far  # the weight that they leave
    double doubt  # the share of the variance that they leave unexplained


@cython.final
cdef class Neighbours:
    cdef Loops loops
    cdef Memory memory
    cdef int inputs, dimensions
    cdef const double* metric
    cdef object arrays
    cdef double* points
    cdef int* gaps
    cdef Py_ssize_t scratch

    cdef void project(self, const double* context, double* work) noexcept nogil
    cdef void place(self, Py_ssize_t number, double previous, double* work) noexcept nogil
    cdef int place_all(self) except -1
    cdef void survey(self, const double* context, double* work) noexcept nogil
    cdef Blend blend(self, double latest, double* work) noexcept nogil
    cdef Blend solve(self, const Shortlist* near, double* work) noexcept nogil
    cdef double* point(self, Py_ssize_t row) noexcept nogil
