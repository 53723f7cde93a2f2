"""NumPy's samplers, fed from our streams. A module that uses them links NumPy's random library."""

from libc.stdint cimport uint32_t, uint64_t

from fastbandit_kernels.draws cimport Stream, next_bits, next_unit

# Declared here because cimporting numpy.random would also import it, at 10 ms and 5 MB.
cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void*) noexcept
        uint32_t (*next_uint32)(void*) noexcept
        double (*next_double)(void*) noexcept
        uint64_t (*next_raw)(void*) noexcept
    double random_beta(bitgen_t*, double, double)
    double random_standard_gamma(bitgen_t*, double)
    double random_standard_normal(bitgen_t*)


cdef inline uint64_t draw_64(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream)


cdef inline uint32_t draw_32(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream) >> 32


cdef inline double draw_unit(void* stream) noexcept nogil:
    return next_unit(<Stream*>stream)


cdef inline bitgen_t source_of(Stream* stream) noexcept nogil:
    return bitgen_t(stream, draw_64, draw_32, draw_unit, draw_64)
