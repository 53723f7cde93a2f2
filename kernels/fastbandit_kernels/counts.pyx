"""Estimators that ignore the context and count rewards."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, log, sqrt

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.estimator cimport CLOCK, Estimator
from fastbandit_kernels.gammas cimport beta_odds, first_try, gamma_bounds
from fastbandit_kernels.records cimport Batch, Query, head_of
from fastbandit_kernels.scaling cimport (
    STATS_COMMON, RewardStats, add_rewards, deviation_of, fade_stats, guess_deviation,
    merged_stats, replace_reward, stats_in,
)
from fastbandit_kernels.strips cimport STRIPS, find_edges

import numpy as np

cnp.import_array()

cdef double SMALLEST_SHAPE = 1e-12
cdef double edges[STRIPS + 1]
find_edges(edges)


cdef struct Tally:
    double weight
    double reward
    double mean  # these two follow from the first two, and are kept to spare each decision
    double inverse_root


cdef class Averages(Estimator):
    """Each arm's mean reward, 0 while untried. Its spread is UCB1's, sqrt(2 ln N / n).

    With a half-life, an arm whose events weigh less than 1 has the rest made up by that prior.
    """

    def __init__(self, half_life=None):
        self.shape(4, 0, 1)
        self.additive = True
        self.fade_by(half_life)
        (<Tally*>self.table.heads)[0] = Tally(0, 0, 0, INFINITY)

    cdef void estimate(self, Query* query) noexcept nogil:
        self.estimate_in(query, 1)

    @cython.final
    cdef inline void estimate_in(self, Query* query, double unit) noexcept nogil:
        cdef double scale = unit * sqrt(2 * log(self.total_weight)) if self.total_weight > 1 else 0
        cdef const Tally* tally
        cdef int place
        for place in range(query.count):
            tally = <Tally*>self.table.heads + query.slots[place]
            query.mean[place] = tally.mean
            query.spread[place] = scale * tally.inverse_root if tally.weight else INFINITY

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        cdef Tally* tally = <Tally*>self.table.heads + slot
        tally.weight += weight
        tally.reward += weight * reward
        self.derive(tally)

    @cython.final
    cdef inline void derive(self, Tally* tally) noexcept nogil:
        tally.mean = tally.reward / (max(tally.weight, 1.0) if self.half_life else tally.weight)
        tally.inverse_root = 1 / sqrt(tally.weight)

    cdef void add_rows(
        self, const Batch* batch, Py_ssize_t rows, const int* which, const int* slots, int arms
    ) noexcept nogil:
        cdef Tally* tallies = <Tally*>self.table.heads
        cdef double weight
        cdef Py_ssize_t row, arm
        for row in range(rows):
            weight, arm = batch.weights[row] if batch.weights else 1, slots[which[row]]
            tallies[arm].reward += weight * batch.rewards[row]
            tallies[arm].weight += weight
        for arm in range(arms):
            if tallies[slots[arm]].weight:
                self.derive(tallies + slots[arm])

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        cdef Tally* tally = <Tally*>self.table.heads + slot
        tally.reward += weight * (new - old)
        self.derive(tally)

    cdef void fade(self, double factor) noexcept nogil:
        cdef Tally* tally
        cdef int slot
        Estimator.fade(self, factor)
        for slot in range(self.shared, self.used):
            tally = <Tally*>self.table.heads + slot
            if tally.weight > 1e-100:
                tally.weight *= factor
                tally.reward *= factor
                self.derive(tally)
            else:  # before the numbers turn subnormal, which is slow
                self.copy_record(slot, 0)

    def merge_records(self, list records, base):
        gained = np.array(records)[..., :2] - base[:, :2]
        weight, reward = (base[:, :2] + gained.sum(0)).T
        if (gained[..., 0] < 0).any():
            return None
        return np.column_stack([weight, reward, reward / weight, 1 / np.sqrt(weight)])


cdef class ScaledAverages(Averages):
    """Averages whose spread counts in standard deviations of all rewards."""

    def __init__(self, half_life=None):
        Averages.__init__(self, half_life)
        self.shape_common(STATS_COMMON)

    @cython.final
    cdef inline double deviation(self) noexcept nogil:
        cdef const RewardStats* stats = stats_in(self.common)
        return deviation_of(stats) or guess_deviation(stats, self.common[<int>CLOCK])

    @cython.final
    cdef inline double shortfall(self, const Tally* tally) noexcept nogil:
        """How far the prior of 0 holds an untried or faded arm below the mean of all rewards."""
        if tally.weight >= 1 or (tally.weight and not self.half_life):
            return 0
        return (1 - tally.weight) * max(stats_in(self.common).mean, 0.0)

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef int place
        self.estimate_in(query, self.deviation())
        for place in range(query.count if self.half_life else 0):
            query.spread[place] += self.shortfall(<Tally*>self.table.heads + query.slots[place])

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        Averages.correct(self, query, slot, old, new, weight)
        replace_reward(stats_in(self.common), old, new, weight)

    cdef void pool(self, const Batch* batch, Py_ssize_t count) noexcept nogil:
        Estimator.pool(self, batch, count)
        add_rewards(stats_in(self.common), batch.rewards, batch.weights, count)

    cdef void fade(self, double factor) noexcept nogil:
        Averages.fade(self, factor)
        fade_stats(stats_in(self.common), factor)

    def merge_common(self, list states, dict base, records):
        stats = merged_stats([state["common"] for state in states], base["common"])
        return np.array([0, stats.weight, stats.mean, stats.m2])


@cython.final
cdef class StandardisedAverages(ScaledAverages):
    """For a softmax: choosing sees the means in units of the candidates' average standard error."""

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef const Tally* tally
        cdef double errors = 0, level = stats_in(self.common).mean
        cdef int place
        for place in range(query.count):
            tally = <Tally*>self.table.heads + query.slots[place]
            query.mean[place] = tally.mean + self.shortfall(tally) - level
            errors += min(tally.inverse_root, 1.0)
        cdef double scale = query.count / (errors * self.deviation())
        for place in range(query.count):
            query.mean[place] *= scale

    cdef void assess(self, Query* query, double alpha) noexcept nogil:
        cdef int place
        for place in range(query.count):
            query.mean[place] = (<Tally*>self.table.heads)[query.slots[place]].mean
            query.spread[place] = 0


@cython.final
cdef class Betas(Estimator):
    """A Beta posterior for each arm. Slot i holds priors[i]; slot 0 is the default.

    With a half-life, a record's body holds the prior that it fades toward.
    """

    def __init__(self, priors, half_life=None):
        self.shape(2, 0 if half_life is None else 2, len(priors))
        self.fade_by(half_life)
        self.lowest_reward, self.highest_reward = 0, 1
        self.additive, self.cost = True, 200
        cdef Py_ssize_t slot
        for slot, (a, b) in enumerate(priors):
            self.table.heads[2 * slot], self.table.heads[2 * slot + 1] = a, b
            if self.half_life:
                self.table.bodies[slot][0], self.table.bodies[slot][1] = a, b

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef const double* beta
        cdef double total
        cdef int place
        for place in range(query.count):
            beta = head_of(&self.table, query.slots[place])
            total = beta[0] + beta[1]
            query.mean[place] = beta[0] / total
            query.spread[place] = sqrt(beta[0] * beta[1] / (total + 1)) / total

    cdef double sample(self, Query* query, int place, Stream stream, double floor) noexcept nogil:
        cdef const double* beta = head_of(&self.table, query.slots[place])
        cdef float least, most, unused
        gamma_bounds(first_try(edges, stream, beta[0]), &unused, &most)
        gamma_bounds(first_try(edges, substream(stream, 1), beta[1]), &least, &unused)
        cdef double high = <double>most / least
        return high if high < floor else beta_odds(edges, stream, beta[0], beta[1])

    cdef int sample_chances(self, Query* query, double* chances) except -1:
        from fastbandit_kernels.race import beta_chances

        cdef const double* beta
        cdef int place
        shapes = np.empty((query.count, 2))
        cdef double* shape = doubles(shapes, 2 * query.count)
        for place in range(query.count):
            beta = head_of(&self.table, query.slots[place])
            shape[2 * place], shape[2 * place + 1] = beta[0], beta[1]
        wins = beta_chances(shapes)
        cdef const double* win = doubles(wins, query.count)
        for place in range(query.count):
            chances[place] = win[place]
        return 0

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        add_trial(head_of(&self.table, slot), reward, weight)

    cdef void add_rows(
        self, const Batch* batch, Py_ssize_t rows, const int* which, const int* slots, int arms
    ) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(rows):
            add_trial(
                self.table.heads + 2 * <Py_ssize_t>slots[which[row]], batch.rewards[row],
                batch.weights[row] if batch.weights else 1,
            )

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        cdef double* beta = head_of(&self.table, slot)
        cdef double change = weight * (new - old)
        beta[0] = max(beta[0] + change, SMALLEST_SHAPE)  # rounding may have lost a tiny prior
        beta[1] = max(beta[1] - change, SMALLEST_SHAPE)

    cdef void fade(self, double factor) noexcept nogil:
        cdef double* beta
        cdef const double* prior
        cdef int slot, i
        Estimator.fade(self, factor)
        for slot in range(self.shared, self.used):
            beta, prior = head_of(&self.table, slot), self.table.bodies[slot]
            for i in range(2):
                beta[i] = max(prior[i] + factor * (beta[i] - prior[i]), SMALLEST_SHAPE)

    def merge_records(self, list records, base):
        gained = np.array(records) - base
        if (gained.sum(2) < -1e-9 * base.sum(1)).any():
            return None
        return np.maximum(base + gained.sum(0), SMALLEST_SHAPE)

    def put(self, slots, records):
        if not ((records >= SMALLEST_SHAPE) & (records <= 1e300)).all():  # or draws overflow
            raise ValueError("a Beta posterior must have positive shapes")
        Estimator.put(self, slots, records)

    def adopt(self, records, bint keep):
        return Estimator.adopt(self, records, False)  # so through `put`


cdef inline void add_trial(double* beta, double reward, double weight) noexcept nogil:
    beta[0] += weight * reward
    beta[1] += weight * (1 - reward)
