"""Standard normal draws in two steps. A stream's top bits pick one of 256 equally likely strips,
whose edges settle most comparisons. Only a close one needs the exact draw."""

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, log, sqrt

from fastbandit_kernels.draws cimport Stream, next_unit

cdef enum:
    STRIPS = 256


cdef inline void find_edges(double* edges) noexcept nogil:
    """The STRIPS + 1 quantiles, each by Newton's method from the last."""
    cdef double z = 0
    cdef int k, _
    for k in range(STRIPS // 2, 0, -1):
        for _ in range(8):
            z -= (erfc(-z * M_SQRT1_2) / 2 - k / <double>STRIPS) * sqrt(2 * M_PI) * exp(z * z / 2)
        edges[k], edges[STRIPS - k] = z, -z
    edges[0], edges[<int>STRIPS] = -INFINITY, INFINITY


cdef inline int strip_of(Stream stream) noexcept nogil:
    return stream >> 56


cdef inline double exact_normal(const double* edges, Stream stream) noexcept nogil:
    """By rejection: from a uniform within the strip, or an exponential in a tail."""
    cdef int strip = strip_of(stream), inner = max(strip, STRIPS - 1 - strip)
    cdef double near = edges[inner], step, fall, chance
    while True:
        if inner < STRIPS - 1:
            step = next_unit(&stream) * (edges[inner + 1] - near)
            fall = step * (near + step / 2)
        else:
            step = -log(1 - next_unit(&stream)) / near
            fall = step * step / 2
        chance = next_unit(&stream)
        if chance < 1 - fall or chance < exp(-fall):
            return near + step if strip == inner else -near - step
