cimport cython

from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.records cimport Batch, Query, Table


cdef class Estimator:
    cdef Table table
    cdef int shared  # slots below this are priors, which any number of arms read and none writes
    cdef int used
    cdef int capacity
    cdef list freed
    cdef list storage
    cdef object heads
    cdef public double total_weight
    cdef double lowest_reward
    cdef double highest_reward
    cdef double cost  # rough arithmetic for one arm, to tell long calls from short ones

    cdef int shape(self, Py_ssize_t head_size, Py_ssize_t body_size, int priors) except -1
    cdef int reserve(self, Py_ssize_t count) except -1
    cdef Py_ssize_t most_slots(self, Py_ssize_t wanted) except -1
    cdef int extend(self, object chunk, Py_ssize_t skip) except -1
    cdef int claim(self) except -1
    cdef void copy_record(self, int slot, const Table* source, int source_slot) noexcept nogil

    cdef void read(self, Query* query) noexcept nogil
    cdef void estimate(self, Query* query) noexcept nogil
    cdef void contend(self, Query* query, double alpha) noexcept nogil
    cdef bint is_beaten(self, Query* query, double alpha, int place) noexcept nogil
    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil
    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil
    cdef double sample(self, const Query* query, int place, Stream stream) noexcept nogil
    cdef int sample_chances(self, Query* query, double* chances) except -1

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil
    cdef void correct(self, Query* query, int slot, double change) noexcept nogil
    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil


@cython.final
cdef class Workspace:
    cdef Query query
    cdef double* context  # (features,) room for a context that had to be converted
    cdef double* chances  # (count,)
    cdef int* spare_ints  # (2 * count,)
    cdef Py_ssize_t room
    cdef object for_context
    cdef object for_candidates

    cdef Query* offer(self, const int* slots, int count) except NULL
