"""The sums from which Auto's lines are made afresh. They take x less the first context, after a 1,
so that they keep their digits even for a Unix time. Of a matrix, only the upper triangle is kept.

  bounds: the first context; then the least and the most of each feature, less that.
  traffic: Σxxᵀ, Σx·reward and Σx·error², in which an event weighs as its number.
  an arm's: Σxxᵀ and Σx·reward, then Errors.
"""


cdef struct Errors:
    double missed  # since the last revision: rewards less what was foretold,
    double evidence  # and the variance of that, in units of the noise
    double squares  # of all its errors


cdef inline void widen(
    double* bounds, const double* context, int features, bint is_first
) noexcept nogil:
    cdef double* least = bounds + features
    cdef double* most = least + features
    cdef int i
    for i in range(features):
        if is_first:
            bounds[i] = context[i]
        least[i] = min(least[i], context[i] - bounds[i])
        most[i] = max(most[i], context[i] - bounds[i])


cdef inline double restrained(double value, double least, double most, double reach) noexcept nogil:
    """At most so many times its range beyond what has been seen. One wild number then does little
    harm, and a true change of scale is followed within a few events."""
    reach *= most - least
    return min(max(value, least - reach), most + reach) if reach > 0 else value


cdef inline void restrain(
    const double* bounds, const double* context, int features, double* out
) noexcept nogil:
    cdef const double* least = bounds + features
    cdef const double* most = least + features
    cdef int i
    for i in range(features):
        out[i] = restrained(context[i], bounds[i] + least[i], bounds[i] + most[i], 4)


cdef inline void centre(
    const double* bounds, const double* context, int features, double* x
) noexcept nogil:
    cdef int i
    x[0] = 1
    for i in range(features):
        x[1 + i] = context[i] - bounds[i]


cdef inline void add_scaled(
    double* total, const double* x, Py_ssize_t size, double factor
) noexcept nogil:
    cdef Py_ssize_t i
    if factor:
        for i in range(size):
            total[i] += factor * x[i]


cdef inline void add_outer(
    double* matrix, const double* x, Py_ssize_t size, double weight
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        add_scaled(matrix + i * size + i, x + i, size - i, weight * x[i])
