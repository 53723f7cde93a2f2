from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query


cdef enum:
    ELSEWHERE = -2


cdef class Agent:
    cdef readonly Estimator estimator
    cdef public double epsilon
    cdef public bint first_tie
    cdef double alpha  # how much of an estimate's spread counts as its bonus

    cdef void weigh(self, Query* query) noexcept nogil
    cdef int draw(self, Query* query, Stream stream) noexcept nogil
    cdef bint rules_out(self, Query* query, Stream stream, int place) noexcept nogil
    cdef int draw_chances(self, Query* query, double* chances) except -1
    cdef bint favours(self, Query* query, int slot) noexcept nogil
    cdef void observe(self, Query* query, int place, double epsilon) noexcept
    cdef int conclude(self, Query* query, Stream stream) noexcept
    cdef void retrace(self, Query* query, Stream stream) noexcept nogil
    cdef int sift(
        self, Query* query, int rows, const int* logged, Stream key, Py_ssize_t first
    ) noexcept nogil
    cdef void foresee(
        self, Query* query, int rows, int* places, Stream key, Py_ssize_t first
    ) noexcept nogil

    cdef int choose(self, Query* query, Stream stream, int foreseen, int logged) noexcept nogil
    cdef int chances(self, Query* query) except -1


cdef class Optimist(Agent):
    pass


cdef int draw_from(const double* chances, int count, Stream stream) noexcept
