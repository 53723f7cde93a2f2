cimport cython

from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.records cimport Query


@cython.final
cdef class Memory:
    cdef object common_array
    cdef double* common
    cdef double* fields
    cdef double* weights
    cdef Py_ssize_t weights_at, events_at, capacity, inputs

    cdef bint restart(self, Stream key) noexcept
    cdef void enrol(self, double* serial) noexcept nogil
    cdef void keep(self, double* serial, Query* query, double reward, double weight) noexcept nogil
    cdef bint is_due(self, double rows, double least) noexcept nogil
    cdef bint amend(self, double ticket, double reward) noexcept nogil
    cdef tuple recall(self, serials)
    cdef object weight_array(self)
    cdef tuple seed(self)
    cdef int renew(self, trained) except -1
    cdef object in_use(self, double clock)
    cdef int adopt(self, common, serials) except -1
    cdef double* event(self, double number) noexcept nogil
