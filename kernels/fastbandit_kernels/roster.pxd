cimport cython
from cpython.object cimport PyObject

from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.shortcuts cimport Shortcuts


@cython.final
cdef class Seat:
    cdef int slot
    cdef readonly bint removed
    cdef unsigned long long listed_in  # the last pool that named this arm, to catch repeats


@cython.final
@cython.no_gc
cdef class Pool:
    cdef tuple arms
    cdef int* slots
    cdef int count


@cython.final
cdef class Roster:
    cdef Estimator estimator
    cdef dict seats
    cdef dict priors
    cdef bint closed
    cdef bint has_item_features  # its model would need those that came with candidates
    cdef unsigned long long pools_built
    cdef Pool everyone
    cdef Pool latest
    cdef Shortcuts shortcuts  # to seats
    cdef bytearray shortcut_memory

    cdef tuple listed(self, object candidates)
    cdef Pool pool(self, tuple arms)
    cdef Pool build_pool(self, tuple arms)
    cdef int look_ahead(self, tuple arms, int first, PyObject** seats) except -1
    cdef int slot(self, object arm) except -1
    cdef bint is_trained(self, object arm) except -1
    cdef int own_slot(self, object arm) except -1
    cdef int seat(self, object arm, int slot) except -1
    cdef int follow(self, Roster draft) except -1
    cdef int remove(self, object arm) except -1
