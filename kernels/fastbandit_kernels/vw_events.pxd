cimport cython
from cpython.array cimport array

from fastbandit_kernels.vw_features cimport Rows


@cython.final
cdef class Faults:
    cdef readonly Py_ssize_t count
    cdef readonly tuple first

    cdef add(self, tuple fault)


@cython.final
cdef class Events:
    cdef public object path
    cdef public Py_ssize_t line  # the number of the line being read
    cdef public Py_ssize_t unlabelled, others  # the latter are lines that hold no event
    cdef readonly Faults skipped, malformed
    cdef readonly Rows rows
    cdef readonly dict arms  # from each one to its code
    cdef readonly list pools
    cdef readonly dict originals  # from the name of an action's repeat to the action's own
    cdef readonly array shown, offered, rewards, probabilities
    cdef dict pool_codes
    cdef tuple flaw, rejection  # of the event being read

    cpdef int code_of_pool(self, tuple pool) except -1
    cdef tuple told_apart(self, tuple pool)
    cpdef add(self, arm, int pool, double cost, double probability)
    cdef double checked(self, double cost, double probability) except -1
    cdef flag(self, cause)
    cpdef reject(self, cause)
    cpdef drop(self)
    cpdef discard(self)
