from fastbandit_kernels.moments cimport Moments
from fastbandit_kernels.ridge cimport Ridge


cdef enum:
    POSTERIOR_COMMON = 6  # the clock, and the Moments of all rewards


cdef class Posterior(Ridge):
    cdef double alpha
    cdef double variance  # of all rewards
    cdef double belief  # the events' worth of trust that an arm puts in that variance

    cdef Moments* rewards(self) noexcept nogil
    cdef double noise(self, int slot) noexcept nogil
