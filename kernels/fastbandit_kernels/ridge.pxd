from fastbandit_kernels.estimator cimport Estimator, Workspace
from fastbandit_kernels.loops cimport Loops
from fastbandit_kernels.records cimport Batch, Query, Table
from fastbandit_kernels.scaling cimport RewardStats


cdef class Ridge(Estimator):
    cdef Loops loops
    cdef double l2
    cdef Py_ssize_t factor_size  # D and U, after which a subclass may extend the body
    cdef Workspace fading
    cdef object pulls
    cdef Batch to_prior  # an event for each coefficient, which says that it is 0
    cdef const int* each_pull
    cdef double centre  # the models are of rewards less this
    cdef double alpha_unit  # what an alpha of 1 stands for
    cdef double deviations  # of the rewards, in that unit
    cdef double margin  # the centre is 0 while the rewards' mean is within this many deviations
    cdef double least_weight  # or while they weigh less than this
    cdef bint keeps_stats  # in common, after the clock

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
    cdef void refresh(self) noexcept nogil
    cdef double shortfall(self) noexcept nogil
    cdef void restart(self) noexcept nogil
    cdef double centre_for(self, const RewardStats* stats, double deviation) noexcept nogil
    cdef void move_centre(self, double centre) noexcept nogil
    cdef void lower_rewards(self, int slot, double change) noexcept nogil
    cdef tuple factors(self, object records)
    cdef int set_factors(self, object records, tuple model) except -1


cdef const Loops* load_loops() except NULL


cdef inline double* fields_of(const Table* table, int slot) noexcept nogil:
    return table.heads + slot * table.head_size + table.padded
