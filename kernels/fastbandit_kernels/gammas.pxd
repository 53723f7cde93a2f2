"""Gamma draws by Marsaglia and Tsang's (2000) method, and cheap bounds on them.

With d = shape - 1/3 and t = z / sqrt(9d) for a normal z, the draw d·(1 + t)³ is kept with
probability exp(3d·(ln(1 + t) - t + t²/2 - t³/3)). For |t| < 1/2 that is above 1 - 1.5·d·t⁴.
"""

from cython cimport floating
from libc.math cimport exp, fabs, log, log1p, sqrt, sqrtf

from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.strips cimport exact_normal, strip_of


cdef inline double low_unit(Stream stream) noexcept nogil:
    """Uniform on (0, 1), from the bits that the strip leaves."""
    return (<long long>(stream << 12 >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef inline floating risk(floating d, floating t, floating unit) noexcept nogil:
    """Not above 0 if a try with this |t|, or a smaller one, is surely kept."""
    cdef floating half = 0.5, one = 1  # a literal would make it all double
    return max(t - half, unit - one + (one + half) * d * (t * t) * (t * t))


cdef inline double gamma(const double* edges, Stream stream, double shape) noexcept nogil:
    """For a shape of at least 1."""
    cdef double d = shape - 1.0 / 3, scale = 1 / sqrt(9 * d), t
    while True:
        t = scale * exact_normal(edges, stream)
        if risk(d, fabs(t), low_unit(stream)) <= 0 or (
            t > -1 and log(low_unit(stream)) < 3 * d * (log1p(t) - t * (1 - t * (0.5 - t / 3)))
        ):
            return d * (1 + t) * (1 + t) * (1 + t)
        stream = substream(stream, 0)


cdef inline double scaled_gamma(
    const double* edges, Stream stream, double shape, double* log_factor
) noexcept nogil:
    """For any shape, less a factor that could underflow; its logarithm is added to log_factor."""
    if shape < 1:
        log_factor[0] += log(low_unit(substream(stream, 2))) / shape
    return gamma(edges, stream, shape + (shape < 1))


cdef inline double beta_odds(
    const double* edges, Stream stream, double a, double b
) noexcept nogil:
    """A Beta draw's odds, which don't round into ties near 1."""
    cdef Stream other = substream(stream, 1)
    cdef double shift = 0, successes = scaled_gamma(edges, stream, a, &shift)
    shift = -shift
    cdef double failures = scaled_gamma(edges, other, b, &shift)
    if not shift:
        return successes / failures
    # Shapes below 1 give odds beyond a double's range; there, go on rising with their log.
    cdef double log_odds = log(successes / failures) - shift
    if log_odds > 230:
        return 1e100 * log_odds
    return log_odds if log_odds < -230 else exp(log_odds)


cdef struct Try:  # what a gamma draw's strip says of its first try
    float shape, below, above, unit


cdef inline Try first_try(const double* edges, Stream stream, double shape) noexcept nogil:
    if not 1 <= shape < 1e18:
        shape = 0  # which gets NaN for bounds
    return Try(shape, edges[strip_of(stream)], edges[strip_of(stream) + 1], low_unit(stream))


cdef inline void gamma_bounds(Try first, float* least, float* most) noexcept nogil:
    """Bounds on `gamma`, far apart or NaN where the try might not be kept. It has no branches and
    is in single precision, with slack for that, so that a loop of it fills vectors."""
    cdef float zero = 0, one = 1, three = 3, slack = 1e-4
    cdef float d = first.shape - one / three, scale = one / sqrtf(three * three * d)
    cdef float down = scale * first.below, up = scale * first.above
    cdef float doubt = <float>1e36 * max(risk(d, max(-down, up), first.unit) + slack, zero)
    down, up = one + down - slack, one + up + slack
    least[0], most[0] = max(d * down * down * down - doubt, zero), d * up * up * up + doubt
