cimport cython
from libc.stdint cimport int64_t

from fastbandit_kernels.fingerprints cimport Fingerprint


cdef struct Sampled:
    int64_t number  # of the event, among all that were learnt
    Fingerprint event


@cython.final
cdef class TrainingSample:
    cdef readonly int64_t learnt  # events so far
    cdef readonly bint is_partial  # more were learnt before any were sampled
    cdef int64_t due  # the number of the next one to sample
    cdef Sampled* kept  # oldest first
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity

    cdef inline int note(
        self, object arm, const double* context, Py_ssize_t width, double reward, object id
    ) except -1:
        """Counts one event. Its reward is NaN if not yet known, and its decision's id may be None.
        """
        self.learnt += 1
        return self.take(arm, context, width, reward, id) if self.learnt > self.due else 0

    cdef int take(
        self, object arm, const double* context, Py_ssize_t width, double reward, object id
    ) except -1
    cdef int keep(self, int64_t number, Fingerprint event) except -1
    cdef void thin(self) noexcept
