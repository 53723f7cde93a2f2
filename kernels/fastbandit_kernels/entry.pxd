from libc.stdint cimport uint64_t

from fastbandit_kernels.agents cimport Agent
from fastbandit_kernels.encoder cimport Encoder
from fastbandit_kernels.estimator cimport Estimator, Workspace
from fastbandit_kernels.gate cimport Gate
from fastbandit_kernels.roster cimport Pool, Roster
from fastbandit_kernels.training_sample cimport TrainingSample


cdef class Entry:
    cdef Agent agent
    cdef Estimator estimator
    cdef Roster roster
    cdef Encoder encoder
    cdef Gate gate
    cdef Workspace spare
    cdef TrainingSample sample
    cdef uint64_t key
    cdef uint64_t decisions
    cdef bint seeded

    cdef Workspace borrow(self, object x, bint with_context)
    cdef bint is_lengthy(self, tuple arms, double rows) noexcept
    cdef bint is_lengthy_batch(self, double rows) noexcept
    cdef dict snapshot(self)
    cdef uint64_t random_key(self) noexcept
    cdef int check_reward(self, double reward) except -1
