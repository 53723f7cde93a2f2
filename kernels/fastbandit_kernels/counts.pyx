"""Estimators that ignore the context and count rewards."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, exp, log, sqrt
from libc.stdint cimport uint32_t, uint64_t

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.draws cimport Stream, next_bits, next_unit
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query, head_of

import numpy as np

cnp.import_array()

# Declared here because cimporting numpy.random would also import it, at 10 ms and 5 MB.
cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        void* state
        uint64_t (*next_uint64)(void*) noexcept
        uint32_t (*next_uint32)(void*) noexcept
        double (*next_double)(void*) noexcept
        uint64_t (*next_raw)(void*) noexcept
    double random_standard_exponential(bitgen_t*)
    double random_standard_gamma(bitgen_t*, double)


cdef double SMALLEST_SHAPE = 1e-12


cdef struct Tally:
    double weight
    double reward
    double mean  # these two follow from the first two, and are kept to spare each decision
    double inverse_root


@cython.final
cdef class Averages(Estimator):
    """Each arm's mean reward, 0 while untried. Its spread is UCB1's, sqrt(2 ln N / n)."""

    def __cinit__(self):
        self.shape(4, 0, 1)
        (<Tally*>self.table.heads)[0] = Tally(0, 0, 0, INFINITY)

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef double scale = sqrt(2 * log(self.total_weight)) if self.total_weight > 1 else 0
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
        tally.mean = tally.reward / tally.weight
        tally.inverse_root = 1 / sqrt(tally.weight)

    cdef void correct(self, Query* query, int slot, double change) noexcept nogil:
        cdef Tally* tally = <Tally*>self.table.heads + slot
        tally.reward += change
        tally.mean = tally.reward / tally.weight

    def merge_records(self, list records, base):
        gained = np.array(records)[..., :2] - base[:, :2]
        weight, reward = (base[:, :2] + gained.sum(0)).T
        if (gained[..., 0] < 0).any():
            return None
        return np.column_stack([weight, reward, reward / weight, 1 / np.sqrt(weight)])


@cython.final
cdef class Betas(Estimator):
    """A Beta posterior for each arm. Slot i holds priors[i]; slot 0 is the default."""

    def __init__(self, priors):
        self.shape(2, 0, len(priors))
        self.lowest_reward, self.highest_reward = 0, 1
        self.cost = 200
        cdef Py_ssize_t slot
        for slot, (a, b) in enumerate(priors):
            self.table.heads[2 * slot], self.table.heads[2 * slot + 1] = a, b

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef const double* beta
        cdef double total
        cdef int place
        for place in range(query.count):
            beta = head_of(&self.table, query.slots[place])
            total = beta[0] + beta[1]
            query.mean[place] = beta[0] / total
            query.spread[place] = sqrt(beta[0] * beta[1] / (total + 1)) / total

    cdef double sample(self, const Query* query, int place, Stream stream) noexcept nogil:
        """The draw's odds, which don't round into ties near 1."""
        cdef const double* beta = head_of(&self.table, query.slots[place])
        cdef bitgen_t source = bitgen_t(&stream, draw_64, draw_32, draw_unit, draw_64)
        cdef double shift = 0, successes = gamma(&source, beta[0], &shift)
        shift = -shift
        cdef double failures = gamma(&source, beta[1], &shift)
        if not shift:
            return successes / failures
        # Shapes below 1 give odds beyond a double's range; there, go on rising with their log.
        cdef double log_odds = log(successes / failures) - shift
        if log_odds > 230:
            return 1e100 * log_odds
        return log_odds if log_odds < -230 else exp(log_odds)

    cdef int sample_chances(self, Query* query, double* chances) except -1:
        from fastbandit_kernels.beta_race import win_chances

        cdef const double* beta
        cdef int place
        shapes = np.empty((query.count, 2))
        cdef double* shape = doubles(shapes, 2 * query.count)
        for place in range(query.count):
            beta = head_of(&self.table, query.slots[place])
            shape[2 * place], shape[2 * place + 1] = beta[0], beta[1]
        wins = win_chances(shapes)
        cdef const double* win = doubles(wins, query.count)
        for place in range(query.count):
            chances[place] = win[place]
        return 0

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        cdef double* beta = head_of(&self.table, slot)
        beta[0] += weight * reward
        beta[1] += weight * (1 - reward)

    cdef void correct(self, Query* query, int slot, double change) noexcept nogil:
        cdef double* beta = head_of(&self.table, slot)
        beta[0] = max(beta[0] + change, SMALLEST_SHAPE)  # rounding may have lost a tiny prior
        beta[1] = max(beta[1] - change, SMALLEST_SHAPE)

    def merge_records(self, list records, base):
        gained = np.array(records) - base
        if (gained.sum(2) < -1e-9 * base.sum(1)).any():
            return None
        return np.maximum(base + gained.sum(0), SMALLEST_SHAPE)

    def adopt(self, records, bint keep):
        if not (np.isfinite(records) & (records >= SMALLEST_SHAPE)).all():
            raise ValueError("a Beta posterior must have positive shapes")
        return Estimator.adopt(self, records, keep)


cdef inline double gamma(bitgen_t* source, double shape, double* log_factor) noexcept nogil:
    """A Gamma draw, less a factor that could underflow; its logarithm is added to log_factor."""
    if shape >= 1:
        return random_standard_gamma(source, shape)
    log_factor[0] -= random_standard_exponential(source) / shape
    return random_standard_gamma(source, shape + 1)


cdef uint64_t draw_64(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream)


cdef uint32_t draw_32(void* stream) noexcept nogil:
    return next_bits(<Stream*>stream) >> 32


cdef double draw_unit(void* stream) noexcept nogil:
    return next_unit(<Stream*>stream)
