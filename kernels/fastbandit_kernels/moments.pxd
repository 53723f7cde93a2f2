"""Central moments of weighted numbers, which can be added, taken away and faded (Pébay, 2008)."""


cdef struct Moments:
    double weight
    double mean
    double m2  # sums of powers of the distance from the mean
    double m3
    double m4


cdef inline void combine(Moments* a, Moments b) noexcept nogil:
    cdef double total = a.weight + b.weight
    if not total > 0:
        return
    cdef double p = a.weight / total, q = b.weight / total
    cdef double gap = b.mean - a.mean, square = gap * gap, cross = square * p * b.weight
    a.m4 += b.m4 + cross * square * (p * p - p * q + q * q)
    a.m4 += 6 * square * (p * p * b.m2 + q * q * a.m2) + 4 * gap * (p * b.m3 - q * a.m3)
    a.m3 += b.m3 + cross * gap * (p - q) + 3 * gap * (p * b.m2 - q * a.m2)
    a.m2 += b.m2 + cross
    a.mean += gap * q
    a.weight = total


cdef inline Moments scaled(Moments a, double factor) noexcept nogil:
    return Moments(factor * a.weight, a.mean, factor * a.m2, factor * a.m3, factor * a.m4)


cdef inline Moments measure(
    const double* values, const double* weights, Py_ssize_t count
) noexcept nogil:
    """weights may be NULL, for all ones."""
    cdef Moments found = Moments(0, 0, 0, 0, 0)
    cdef double weight, gap
    cdef Py_ssize_t i
    for i in range(count):
        weight = weights[i] if weights else 1
        found.weight += weight
        found.mean += weight * values[i]
    found.mean = found.mean / found.weight if found.weight else 0
    for i in range(count):
        gap = values[i] - found.mean
        weight = gap * gap * (weights[i] if weights else 1)
        found.m2 += weight
        found.m3 += weight * gap
        found.m4 += weight * gap * gap
    return found
