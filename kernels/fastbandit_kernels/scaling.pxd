"""The level and the scale of all rewards, for default settings that suit rewards of any size.

Everything here follows from three sums, so the order of events leaves no trace.
"""

from libc.math cimport fabs, floor, frexp, ldexp, sqrt

from fastbandit_kernels.moments cimport Moments, measure


cdef enum:
    STATS_COMMON = 4  # numbers in common: the clock, and the RewardStats


cdef struct RewardStats:  # laid out as the start of Moments, whose higher powers cost too much
    double weight
    double mean
    double m2  # the sum of squared distances from the mean


cdef inline RewardStats* stats_in(const double* common) noexcept nogil:
    return <RewardStats*>(common + 1)


cdef inline void add_stats(RewardStats* stats, RewardStats more) noexcept nogil:
    """A negative weight and m2 take rewards away."""
    cdef double total = stats.weight + more.weight, gap = more.mean - stats.mean, step
    if total > 0:
        step = gap * (more.weight / total)
        stats.m2 += more.m2 + gap * step * stats.weight
        stats.mean += step
        stats.weight = total


cdef inline void add_rewards(
    RewardStats* stats, const double* rewards, const double* weights, Py_ssize_t count
) noexcept nogil:
    """weights may be NULL, for all ones."""
    if count == 1:
        add_stats(stats, RewardStats(weights[0] if weights else 1, rewards[0], 0))
    elif count:
        add_stats(stats, measure_stats(rewards, weights, count))


cdef inline RewardStats measure_stats(
    const double* rewards, const double* weights, Py_ssize_t count
) noexcept nogil:
    cdef Moments moments
    if weights:
        moments = measure(rewards, weights, count)
        return RewardStats(moments.weight, moments.mean, moments.m2)
    # One pass, about the first reward, in four chains that the CPU runs side by side.
    cdef double[4] sums = [0, 0, 0, 0]
    cdef double[4] squares = [0, 0, 0, 0]
    cdef double first = rewards[0], gap
    cdef Py_ssize_t group, i
    for group in range(count // 4):
        for i in range(4):
            gap = rewards[4 * group + i] - first
            sums[i] += gap
            squares[i] += gap * gap
    cdef double total = (sums[0] + sums[1]) + (sums[2] + sums[3])
    cdef double square = (squares[0] + squares[1]) + (squares[2] + squares[3])
    for i in range(count // 4 * 4, count):
        total += rewards[i] - first
        square += (rewards[i] - first) * (rewards[i] - first)
    return RewardStats(count, first + total / count, square - total * total / count)


cdef inline void replace_reward(
    RewardStats* stats, double old, double new, double weight
) noexcept nogil:
    if not stats.weight > 0:
        return
    cdef double change = weight * (new - old), before = stats.mean
    stats.mean += change / stats.weight
    stats.m2 += change * ((new - stats.mean) + (old - before))
    if is_only_rounding(stats.m2, old, new, weight):
        stats.m2 = 0


cdef inline bint is_only_rounding(double m2, double old, double new, double weight) noexcept nogil:
    """Whether a correction that left this m2 has made all rewards equal."""
    return m2 < 1e-14 * weight * (new - old) * (new - old)


cdef inline void fade_stats(RewardStats* stats, double factor) noexcept nogil:
    stats.weight *= factor
    stats.m2 *= factor


cdef inline RewardStats merged_stats(list commons, base) except *:
    """base + Σ(each - base), from arrays of common numbers."""
    cdef RewardStats stats = RewardStats(0, 0, 0)
    cdef double surplus = len(commons) - 1
    for common in commons:
        add_stats(&stats, RewardStats(common[1], common[2], common[3]))
    add_stats(&stats, RewardStats(-surplus * base[1], base[2], -surplus * base[3]))
    return stats


cdef inline double deviation_of(const RewardStats* stats) noexcept nogil:
    """The standard deviation, or 0 if the rewards differ by no more than rounding."""
    if stats.m2 > stats.weight * (1e-24 * stats.mean * stats.mean + 1e-200):
        return sqrt(stats.m2 / stats.weight)
    return 0


cdef inline double guess_deviation(const RewardStats* stats, double updates) noexcept nogil:
    """Stands in for the deviation while all rewards are equal. It grows with their number, so that
    an arm that always pays the same can't keep the others from being tried."""
    cdef double size = fabs(stats.mean) if fabs(stats.mean) > 1e-100 else 1
    return 0.1 * size * sqrt(max(stats.weight, updates, 4.0))


cdef inline double rounded_mean(double mean, double deviation, double margin) noexcept nogil:
    """0 within `margin` deviations of 0. Beyond, the nearest multiple of the largest power of two
    that is within the deviation.

    Rewards in round numbers would land on these edges, where the last digit of a sum would decide.
    So each edge is moved by an odd amount.
    """
    cdef double off_edge = 8.63e-5
    cdef int exponent
    deviation *= 1 + off_edge
    if not deviation or fabs(mean) <= margin * deviation:
        return 0
    frexp(deviation, &exponent)
    cdef double step = ldexp(0.5, exponent)
    return step * floor(mean / step + 0.5 - off_edge)
