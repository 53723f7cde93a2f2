"""A normal posterior for each arm's mean reward: ridge regression, with its noise learnt too."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.loops cimport REACH, SQUARES, UNDECIDED, UPDATES, WEIGHT
from fastbandit_kernels.moments cimport combine, measure, scaled
from fastbandit_kernels.records cimport HANDFUL, RIVALS, Batch, Query
from fastbandit_kernels.ridge cimport fields_of
from fastbandit_kernels.scaling cimport deviation_of, is_only_rounding, stats_in
from fastbandit_kernels.strips cimport STRIPS, exact_normal, find_edges, strip_of

import numpy as np

cnp.import_array()

cdef enum:
    GROUP = 32  # arms to estimate at a time

cdef double edges[STRIPS + 1]
find_edges(edges)


cdef class Posterior(Ridge):
    def __init__(self, int features, bint intercept, double l2, half_life, double alpha):
        self.alpha = alpha
        self.build(features, intercept, l2, half_life, 0)
        self.shape_common(POSTERIOR_COMMON)
        self.refresh()

    cdef Moments* rewards(self) noexcept nogil:
        return <Moments*>(self.common + 1)

    cdef void refresh(self) noexcept nogil:
        """The rarer the rewards that make up the variance, the more events it takes to tell that
        an arm's own is smaller. So twenty misses in a row don't close the case on a click rate."""
        cdef const Moments* seen = self.rewards()
        cdef double kurtosis = 1, centre
        if self.margin < INFINITY:
            centre = self.centre_for(stats_in(self.common), deviation_of(stats_in(self.common)))
            if centre != self.centre:
                self.move_centre(centre)
        if seen.m2 > 1e-100:
            self.variance = seen.m2 / seen.weight
            kurtosis = min(max(seen.m4 / seen.m2 / self.variance, 1.0), 1e9)
        else:
            self.variance = 0 if seen.mean else 1
        self.belief = 4 * kurtosis

    cdef double noise(self, int slot) noexcept nogil:
        """The variance of an arm's rewards, times alpha². While the prior counts, it must also
        reach as far as the rewards lie from its centre, at an alpha of a half."""
        cdef const double* fields = fields_of(&self.table, slot)
        cdef double weight = fields[<int>WEIGHT], level = self.rewards().mean - self.centre
        return self.alpha * self.alpha * (
            (self.belief * self.variance + max(fields[<int>SQUARES], 0.0)) / (self.belief + weight)
            + 4 * level * level * self.l2 / (self.l2 + weight)
        )

    cdef void read(self, Query* query) noexcept nogil:
        cdef double squares = 0
        cdef int i
        Ridge.read(self, query)
        for i in range(self.table.width):
            squares += query.x[i] * query.x[i]
        query.norm = sqrt(squares)

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef int place
        Ridge.estimate(self, query)
        for place in range(query.count):
            query.spread[place] = resolvable(
                query.spread[place] * sqrt(self.noise(query.slots[place])), query.mean[place]
            )

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        Estimator.contend(self, query, alpha)

    cdef double sample(self, Query* query, int place, Stream stream, double floor) noexcept nogil:
        """For one context an arm's reward is a single normal, so no coefficients are drawn."""
        cdef int slot = query.slots[place]
        cdef double mean = self.loops.mean(&self.table, query, slot), noise = self.noise(slot)
        cdef double most = edges[strip_of(stream) + 1], spread
        if self.table.padded > 8:  # a variance is dear
            spread = sqrt(noise) * query.norm * fields_of(&self.table, slot)[<int>REACH]
            if mean + max(most, 0.0) * resolvable(spread, mean) < floor:
                return mean
        spread = resolvable(sqrt(noise * self.loops.variance(&self.table, query, slot)), mean)
        if mean + most * spread < floor:
            return mean + most * spread
        return mean + exact_normal(edges, stream) * spread

    cdef int sift_samples(
        self, Query* query, const Stream* streams, const int* logged
    ) noexcept nogil:
        """Gives each logged arm the most luck that its strip allows, and each rival the least."""
        cdef double lucks[(1 + RIVALS) * HANDFUL]
        cdef double scale
        cdef int row, i, place
        for row in range(HANDFUL):
            scale = sqrt(self.noise(query.slots[logged[row]]))
            lucks[row] = scale * edges[strip_of(substream(streams[row], logged[row])) + 1]
        for i in range(RIVALS):
            place = query.rivals[i]
            scale = sqrt(self.noise(query.slots[place]))
            for row in range(HANDFUL):
                lucks[(1 + i) * HANDFUL + row] = (
                    scale * edges[strip_of(substream(streams[row], place))]
                )
        query.lucks = lucks
        return self.loops.sift_draws(&self.table, query, logged)

    cdef bint foresee_samples(
        self, Query* query, const Stream* streams, int* places
    ) noexcept nogil:
        cdef double moments[2 * GROUP * HANDFUL]
        cdef double top[HANDFUL]
        cdef double second[HANDFUL]
        cdef double scale, mean, spread, value
        cdef Query part = query[0]
        cdef Stream stream
        cdef int row, place, at
        part.mean, part.spread = moments, moments + GROUP * HANDFUL
        for row in range(HANDFUL):
            top[row] = second[row] = -INFINITY
        for place in range(query.count):
            if place % GROUP == 0:
                part.slots, part.count = query.slots + place, min(<int>GROUP, query.count - place)
                if self.loops.estimate_rows(&self.table, &part) < 0:
                    return False
            scale, at = sqrt(self.noise(query.slots[place])), place % GROUP * HANDFUL
            for row in range(HANDFUL):
                stream, mean = substream(streams[row], place), part.mean[at + row]
                spread = resolvable(scale * part.spread[at + row], mean)
                value = mean + edges[strip_of(stream) + 1] * spread
                if value >= top[row]:
                    value = mean + exact_normal(edges, stream) * spread
                second[row] = max(second[row], min(value, top[row]))
                places[row] = place if value > top[row] else places[row]
                top[row] = max(top[row], value)
        for row in range(HANDFUL):
            if not top[row] - 1e-9 * fabs(top[row]) > second[row]:  # rounding might decide it
                places[row] = UNDECIDED
        return True

    cdef int sample_chances(self, Query* query, double* chances) except -1:
        from fastbandit_kernels.race import normal_chances

        if query.lengthy:
            with nogil:
                self.estimate(query)
        else:
            self.estimate(query)
        moments = np.empty((query.count, 2))
        cdef double* pair = doubles(moments, 2 * query.count)
        cdef int place
        for place in range(query.count):
            pair[2 * place], pair[2 * place + 1] = query.mean[place], query.spread[place]
        wins = normal_chances(moments)
        cdef const double* win = doubles(wins, query.count)
        for place in range(query.count):
            chances[place] = win[place]
        return 0

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        # A block's squared errors are exact only about a mean that is roughly right.
        cdef Py_ssize_t first = min(count, 0 if fields_of(&self.table, slot)[<int>UPDATES] else 4)
        Ridge.learn_rows(self, query, slot, batch, rows, first)
        Ridge.learn_rows(self, query, slot, batch, rows + first, count - first)

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        Ridge.correct(self, query, slot, old, new, weight)
        combine(self.rewards(), Moments(weight, new, 0, 0, 0))
        combine(self.rewards(), Moments(-weight, old, 0, 0, 0))
        if self.margin < INFINITY and is_only_rounding(self.rewards().m2, old, new, weight):
            self.rewards().m2 = 0
        self.refresh()

    cdef void pool(self, const Batch* batch, Py_ssize_t count) noexcept nogil:
        Estimator.pool(self, batch, count)
        combine(self.rewards(), measure(batch.rewards, batch.weights, count))
        self.refresh()

    cdef void fade(self, double factor) noexcept nogil:
        Ridge.fade(self, factor)
        self.rewards()[0] = scaled(self.rewards()[0], factor)
        self.refresh()

    def adopt_common(self, common):
        Ridge.adopt_common(self, common)
        self.restart()

    def merge_common(self, list states, dict base, records):
        merged = np.zeros(POSTERIOR_COMMON)
        for state in states:
            combine(moments_in(merged), moments_in(state["common"])[0])
        combine(moments_in(merged), scaled(moments_in(base["common"])[0], 1 - len(states)))
        return merged


cdef class KnownNoise(Posterior):
    """The textbook form, where alpha is the rewards' standard deviation."""

    cdef double noise(self, int slot) noexcept nogil:
        return self.alpha * self.alpha


cdef Moments* moments_in(object common) except NULL:
    return <Moments*>(doubles(common, POSTERIOR_COMMON) + 1)


cdef inline double resolvable(double spread, double mean) noexcept nogil:
    """Wide enough that equal arms' draws differ."""
    return max(spread, 1e-12 * fabs(mean) + 1e-150)
