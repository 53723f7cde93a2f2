"""Gamma draws by Marsaglia and Tsang's (2000) method, and cheap bounds on them.

With d = shape - 1/3 and t = z / sqrt(9d) for a normal z, the draw d·(1 + t)³ is kept with
probability exp(3d·(ln(1 + t) - t + t²/2 - t³/3)). For |t| < 1/2 that is above 1 - 1.5·d·t⁴.
"""

from libc.math cimport NAN, fabs, log, log1p, sqrt

from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.strips cimport exact_normal, strip_of


cdef inline double low_unit(Stream stream) noexcept nogil:
    """Uniform on (0, 1), from the bits that the strip leaves."""
    return (<long long>(stream << 12 >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef inline bint is_surely_kept(double d, double t, Stream stream) noexcept nogil:
    return (fabs(t) < 0.5) & (low_unit(stream) < 1 - 1.5 * d * (t * t) * (t * t))


cdef inline double gamma(const double* edges, Stream stream, double shape) noexcept nogil:
    """For a shape of at least 1."""
    cdef double d = shape - 1.0 / 3, scale = 1 / sqrt(9 * d), t
    while True:
        t = scale * exact_normal(edges, stream)
        if is_surely_kept(d, t, stream) or (
            t > -1 and log(low_unit(stream)) < 3 * d * (log1p(t) - t * (1 - t * (0.5 - t / 3)))
        ):
            return d * (1 + t) * (1 + t) * (1 + t)
        stream = substream(stream, 0)


cdef inline double gamma_bound(
    const double* edges, Stream stream, double shape, bint upper
) noexcept nogil:
    """A bound on that draw from its strip alone, or NaN if its first try might not be kept."""
    cdef double d = shape - 1.0 / 3, scale = 1 / sqrt(9 * d)
    cdef const double* edge = edges + strip_of(stream)
    cdef double t = scale * edge[<int>upper], farthest = scale * max(-edge[0], edge[1])
    return d * (1 + t) * (1 + t) * (1 + t) if is_surely_kept(d, farthest, stream) else NAN
