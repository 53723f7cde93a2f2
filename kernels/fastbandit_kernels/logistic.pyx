"""Logistic regression for each arm: a normal belief about the log-odds, renewed at every event."""

cimport cython
from libc.math cimport exp, fabs, log, sqrt

from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.loops cimport OWN_FIELDS
from fastbandit_kernels.pending cimport (
    Pending, amend_impression, close_impression, open_impression, pending_shift
)
from fastbandit_kernels.records cimport Batch, Query
from fastbandit_kernels.ridge cimport Ridge, fields_of

cdef enum:
    OPEN = 1  # in common: impressions that are still open, of all arms
    CLICKS = 2  # then, with `follows_rate`, the sum of all rewards
    RARE = 50  # the odds against clicks, or against misses, from which they count as rare
    EVENTS = OWN_FIELDS + 2  # after the Pending. The ridge's own weight is of curvatures.


@cython.final
cdef class Logistic(Ridge):
    """The ridge model works on log-odds. They rank arms as probabilities do, so its shortcuts hold
    until some impression is open."""

    cdef bint follows_rate

    def __init__(
        self, int features, bint intercept, double l2, half_life=None, bint follows_rate=False
    ):
        self.build(features, intercept, l2, half_life, 0)
        self.follows_rate = follows_rate
        self.entangled |= follows_rate
        self.shape_common(2 + follows_rate)
        self.lowest_reward, self.highest_reward = 0, 1
        self.deferred, self.ticket_size = True, 1

    cdef inline Pending* pending(self, int slot) noexcept nogil:
        return <Pending*>(fields_of(&self.table, slot) + <int>OWN_FIELDS)

    cdef void assess(self, Query* query, double alpha) noexcept nogil:
        cdef const Pending* pending
        cdef double chance, odds, spread, events
        cdef int place
        Ridge.estimate(self, query)
        for place in range(query.count):
            pending, odds = self.pending(query.slots[place]), query.mean[place]
            events = 4 * self.l2 + fields_of(&self.table, query.slots[place])[<int>EVENTS]
            chance, spread = sigmoid(odds), query.spread[place]
            if pending.count:
                spread /= sqrt(1 + pending.count * chance * (1 - chance) * spread * spread)
                chance = min(max(chance + pending_shift(pending, events), 1e-9), 1 - 1e-9)
                odds = log(chance / (1 - chance))
            query.mean[place], query.spread[place] = chance, sigmoid(odds + alpha * spread) - chance

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        cdef int place
        if not self.common[<int>OPEN]:
            Ridge.contend(self, query, alpha)
            return
        self.assess(query, alpha)
        for place in range(query.count):
            query.leaders[place] = place
            query.score[place] = query.mean[place] + query.spread[place]
        query.leader_count = query.count

    cdef bint is_beaten(self, Query* query, double alpha, int place) noexcept nogil:
        return not self.common[<int>OPEN] and Ridge.is_beaten(self, query, alpha, place)

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        return -1 if self.common[<int>OPEN] else Ridge.sift(self, query, alpha, rows, logged)

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        if not self.common[<int>OPEN]:
            Ridge.foresee(self, query, alpha, rows, places)

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        """Laplace's approximation: moves to the posterior's mode, and adds the curvature there.

        The ridge's own step does both, given that curvature as the weight and a fitting target.

        On rare clicks that grows sure too soon: n misses bring an estimate down only to about
        1 / sqrt(2n). The squared error has the same expectation, and counts as a Beta's shapes do.
        It does not suit a heavy event, whose one step overshoots.
        """
        cdef double before = self.loops.mean(&self.table, query, slot)
        cdef double variance = self.loops.variance(&self.table, query, slot)
        cdef double step = to_mode(before, weight * variance, reward)
        cdef double chance = sigmoid(before + step), rest = sigmoid(-before - step)
        cdef double curvature = weight * chance * rest
        if self.follows_rate and weight < 2 and self.is_rate_extreme():
            curvature = weight * (reward * rest * rest + (1 - reward) * chance * chance)
        curvature = max(curvature, 1e-100)
        if variance > 1e-100:
            Ridge.learn(self, query, slot, before + step + step / (curvature * variance), curvature)
        fields_of(&self.table, slot)[<int>EVENTS] += weight

    cdef inline bint is_rate_extreme(self) noexcept nogil:
        cdef double clicks = self.common[<int>CLICKS], misses = self.total_weight - clicks
        return max(clicks, misses) >= <int>RARE * (1 + min(clicks, misses))

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        Estimator.learn_rows(self, query, slot, batch, rows, count)

    cdef void pool(self, const Batch* batch, Py_ssize_t count) noexcept nogil:
        Estimator.pool(self, batch, count)
        if self.follows_rate:  # then it is entangled, and events come singly
            self.common[<int>CLICKS] += batch.weights[0] * batch.rewards[0]

    cdef void fade(self, double factor) noexcept nogil:
        Ridge.fade(self, factor)
        if self.follows_rate:
            self.common[<int>CLICKS] *= factor

    cdef void fade_record(self, int slot, double factor) noexcept nogil:
        Ridge.fade_record(self, slot, factor)
        fields_of(&self.table, slot)[<int>EVENTS] *= factor

    cdef int show(self, Query* query, int slot, double reward, double* ticket) except -1 nogil:
        cdef double predicted = sigmoid(self.loops.mean(&self.table, query, slot))
        open_impression(self.pending(slot), reward - predicted, ticket)
        self.common[<int>OPEN] += 1
        return 0

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        amend_impression(self.pending(slot), new - old, ticket)

    cdef int close(
        self, Query* query, int slot, double reward, const double* ticket
    ) except -1 nogil:
        close_impression(self.pending(slot), ticket)
        self.common[<int>OPEN] -= 1
        return self.teach(query, slot, reward, 1)

    cdef int discard(self, int slot) except -1:
        self.common[<int>OPEN] -= self.pending(slot).count
        return Estimator.discard(self, slot)

    def merge_common(self, list states, dict base, records):
        merged = base["common"] + sum([state["common"] - base["common"] for state in states])
        merged[<int>OPEN] = records[:, self.table.padded + OWN_FIELDS].sum()
        return merged


cdef inline double sigmoid(double odds) noexcept nogil:
    return 1 / (1 + exp(-odds))


cdef double to_mode(double odds, double reach, double reward) noexcept nogil:
    """The step that solves step = reach·(reward - sigmoid(odds + step)), by Newton's method kept
    within a bracket."""
    cdef double low = max(reach * (reward - 1), min(-700 - odds, 0.0))
    cdef double high = min(reach * reward, max(700 - odds, 0.0))
    cdef double step = 0, chance, rest, excess, move
    cdef int _
    for _ in range(200):
        chance, rest = sigmoid(odds + step), sigmoid(-odds - step)
        excess = step - reach * (reward * rest - (1 - reward) * chance)
        low, high = (low, step) if excess > 0 else (step, high)
        move = -excess / (1 + reach * chance * rest)
        if fabs(move) <= 1e-7:  # the error left is about its square
            return step + move
        step = step + move if low < step + move < high else (low + high) / 2
    return step
