from fastbandit_kernels.estimator cimport Estimator, Workspace
from fastbandit_kernels.loops cimport Loops
from fastbandit_kernels.records cimport Batch, Query, Table


cdef class Ridge(Estimator):
    cdef Loops loops
    cdef double l2
    cdef Py_ssize_t factor_size  # D and U, after which a subclass may extend the body
    cdef Workspace fading
    cdef object pulls
    cdef Batch to_prior  # an event for each coefficient, which says that it is 0
    cdef const int* each_pull

    cdef int build(
        self, int features, bint intercept, double l2, object half_life, Py_ssize_t extra
    ) except -1
    cdef void learn_blocks(
        self, const Table* table, Query* query, int slot, const Batch* batch, const int* rows,
        Py_ssize_t count,
    ) noexcept nogil
    cdef void count_updates(self, int slot, Py_ssize_t count) noexcept nogil
    cdef void fade_record(self, int slot, double factor) noexcept nogil
    cdef void restore_prior(self, int slot, double factor) noexcept nogil
    cdef void forget(self, int slot) noexcept nogil
    cdef tuple factors(self, object records)
    cdef int set_factors(self, object records, tuple model) except -1


cdef const Loops* load_loops() except NULL


cdef inline double* fields_of(const Table* table, int slot) noexcept nogil:
    return table.heads + slot * table.head_size + table.padded
