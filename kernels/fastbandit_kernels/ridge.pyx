"""Ridge regression for each arm, on the widest vector loops that this CPU runs.

The prior is centred on 0, which suits rewards that lie near 0. So a model may learn each reward
less a centre that follows their mean. That lowers all arms alike, so choosing never adds it back.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.estimator cimport CLOCK
from fastbandit_kernels.loops cimport (
    REACH, SQUARES, TIGHTEN_AT, UPDATES, WEIGHT, entry_at, panel_start
)
from fastbandit_kernels.records cimport head_of
from fastbandit_kernels.scaling cimport (
    STATS_COMMON, add_rewards, deviation_of, fade_stats, guess_deviation, merged_stats,
    replace_reward, rounded_mean, stats_in,
)

import os
from importlib import import_module

import numpy as np

cnp.import_array()

cdef extern from *:
    """
    #if defined(EMULATE_VECTORS)
    #define cpu_has(feature) 1
    #elif defined(__x86_64__)
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    """
    bint HAS_AVX2 "(cpu_has(\"avx2\") && cpu_has(\"fma\"))"
    bint HAS_AVX512 "(cpu_has(\"avx512dq\") && cpu_has(\"avx512vl\"))"

RUNNABLE = ("baseline", "avx2", "avx512")[:1 + HAS_AVX2 + (HAS_AVX2 and HAS_AVX512)]
IN_USE = os.environ.get("FASTBANDIT_KERNELS") or RUNNABLE[len(RUNNABLE) - 1]


cdef const Loops* load_loops() except NULL:
    if IN_USE not in RUNNABLE:
        raise ValueError(f"FASTBANDIT_KERNELS must be one of {RUNNABLE} here, got {IN_USE!r}")
    capsule = import_module(f"fastbandit_kernels.loops_{IN_USE}").LOOPS
    return <Loops*>PyCapsule_GetPointer(capsule, "loops")


cdef class Ridge(Estimator):
    def __cinit__(self):
        self.alpha_unit, self.margin = 1, INFINITY

    def __init__(self, int features, bint intercept, double l2, half_life=None):
        self.build(features, intercept, l2, half_life, 0)

    cdef int build(
        self, int features, bint intercept, double l2, object half_life, Py_ssize_t extra
    ) except -1:
        cdef int width = features + intercept, padded = (width + 7) // 8 * 8, j
        self.loops, self.l2, self.inputs = load_loops()[0], l2, features
        self.table.features, self.table.width, self.table.padded = features, width, padded
        self.cost = self.factor_size = padded + panel_start(padded // 8)
        self.shape(padded + 8, self.factor_size + (extra + 7) // 8 * 8, 1)

        cdef double* head = self.table.heads
        cdef double* body = self.table.bodies[0]
        memset(head, 0, 8 * self.table.head_size)
        memset(body, 0, 8 * self.table.body_size)
        for j in range(width):
            body[j] = 1 / l2
            body[padded + entry_at(j, j)] = 1
        head[padded + REACH] = (1 + 1e-6) / sqrt(l2)
        head[padded + TIGHTEN_AT] = 2 * width  # until then, the prior's bound is near enough

        self.fade_by(half_life)
        if self.half_life:
            self.fading = Workspace(self)
            self.pulls = np.eye(width), *np.zeros((2, width)), np.arange(width, dtype=np.int32)
            self.to_prior.contexts = doubles(self.pulls[0], width * width)
            self.to_prior.rewards = doubles(self.pulls[1], width)
            self.to_prior.weights = doubles(self.pulls[2], width)
            self.each_pull = ints(self.pulls[3], width)
        return 0

    def follow_rewards(self, double margin, double least_weight):
        """Before any learning: makes an alpha of 1 suit the rewards' scale, and centres the prior
        on their mean once they have this weight and it is `margin` deviations from 0."""
        if len(self.common_array) < STATS_COMMON:  # else a subclass keeps them
            self.shape_common(STATS_COMMON)
            self.keeps_stats = True
        if self.table.width > self.table.features:  # only an intercept can take up a level
            self.margin, self.least_weight = margin, least_weight
        self.deviations = 0.5 + 1.5 / sqrt(self.table.width)  # spreads grow with the width anyway
        self.refresh()
        return self

    cdef void read(self, Query* query) noexcept nogil:
        self.loops.read(&self.table, query)

    cdef void estimate(self, Query* query) noexcept nogil:
        self.loops.estimate(&self.table, query)

    cdef void assess(self, Query* query, double alpha) noexcept nogil:
        cdef int place
        Estimator.assess(self, query, alpha * self.alpha_unit)
        for place in range(query.count if self.centre else 0):
            query.mean[place] += self.centre

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        self.loops.contend(&self.table, query, alpha * self.alpha_unit)

    cdef bint is_beaten(self, Query* query, double alpha, int place) noexcept nogil:
        return self.loops.is_beaten(&self.table, query, alpha * self.alpha_unit, place)

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        return self.loops.sift(&self.table, query, alpha * self.alpha_unit, rows, logged)

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        self.loops.foresee(&self.table, query, alpha * self.alpha_unit, rows, places)

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        self.loops.learn(&self.table, query, slot, reward - self.centre, weight)
        self.count_updates(slot, 1)

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        """b gains change·x and A stays, so theta gains change·A⁻¹x."""
        cdef double change = weight * (new - old), mean = self.loops.mean(&self.table, query, slot)
        cdef double variance = self.loops.solve(&self.table, query, slot)
        cdef double* theta = head_of(&self.table, slot)
        cdef int j, padded = self.table.padded
        for j in range(padded):
            theta[j] += change * query.work[padded + j]
        mean += self.centre
        theta[padded + SQUARES] += change * (old + new - 2 * mean - change * variance)

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        cdef double weight = self.worth(ticket[0]) if self.half_life else 1
        self.correct(query, slot, old, new, weight)
        if self.keeps_stats:
            replace_reward(stats_in(self.common), old, new, weight)
            self.refresh()

    cdef void pool(self, const Batch* batch, Py_ssize_t count) noexcept nogil:
        Estimator.pool(self, batch, count)
        if self.keeps_stats:
            add_rewards(stats_in(self.common), batch.rewards, batch.weights, count)
            self.refresh()

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        """The loops take the batch's rewards as they are, so the centre goes into the model."""
        cdef double* theta = head_of(&self.table, slot)
        if not self.centre:
            self.learn_blocks(&self.table, query, slot, batch, rows, count)
        elif fields_of(&self.table, slot)[<int>UPDATES]:
            theta[0] += self.centre
            self.learn_blocks(&self.table, query, slot, batch, rows, count)
            theta[0] -= self.centre
        else:  # they count on a new arm's theta being 0
            self.learn_blocks(&self.table, query, slot, batch, rows, count)
            self.lower_rewards(slot, self.centre)

    cdef void learn_blocks(
        self, const Table* table, Query* query, int slot, const Batch* batch, const int* rows,
        Py_ssize_t count,
    ) noexcept nogil:
        """In blocks where that is accurate. Where not, a few single steps soon make it so."""
        cdef Py_ssize_t size = count, few = 8 + table.width // 3, i
        cdef double weight
        while count:
            size = min(size, count)
            if size <= few:
                for i in range(size):
                    weight = batch.weights[rows[i]] if batch.weights else 1
                    if weight:
                        query.context = batch.contexts + rows[i] * <Py_ssize_t>table.features
                        self.loops.read(table, query)
                        self.loops.learn(table, query, slot, batch.rewards[rows[i]], weight)
            elif not self.loops.absorb(table, slot, batch, rows, size):
                size = max(size // 16, few)
                continue
            self.count_updates(slot, size)
            rows, count, size = rows + size, count - size, 4 * size

    cdef void count_updates(self, int slot, Py_ssize_t count) noexcept nogil:
        """Learning only shrinks the inverse, so an old bound holds; renew it ever more rarely."""
        cdef double* fields = fields_of(&self.table, slot)
        fields[<int>UPDATES] += count
        if fields[<int>UPDATES] >= fields[<int>TIGHTEN_AT]:
            self.loops.tighten(&self.table, slot)
            fields[<int>TIGHTEN_AT] = 1.5 * fields[<int>UPDATES]

    cdef void fade(self, double factor) noexcept nogil:
        cdef int slot
        Estimator.fade(self, factor)
        for slot in range(self.shared, self.used):
            if fields_of(&self.table, slot)[<int>UPDATES]:
                self.fade_record(slot, factor)
        if self.keeps_stats:
            fade_stats(stats_in(self.common), factor)
            self.refresh()

    cdef void fade_record(self, int slot, double factor) noexcept nogil:
        """Scales A and b, the prior with them, and then gives the prior back what it lost."""
        cdef double* fields = fields_of(&self.table, slot)
        cdef double* d = self.table.bodies[slot]
        cdef double weight = factor * fields[<int>WEIGHT], reach = fields[<int>REACH], left = 0
        cdef double updates = factor * fields[<int>UPDATES] + 1
        cdef double renewal = factor * fields[<int>TIGHTEN_AT] + 1
        cdef int j
        for j in range(self.table.width):
            left = max(left, fabs(1 - d[j] * self.l2))
        if weight < 1e-12 and left < 1e-12:
            self.forget(slot)
            return
        for j in range(self.table.width):
            d[j] /= factor
        fields[<int>SQUARES] *= factor
        fields[<int>TIGHTEN_AT] = 1e300
        self.restore_prior(slot, factor)
        fields[<int>WEIGHT], fields[<int>UPDATES] = weight, updates
        fields[<int>TIGHTEN_AT] = renewal
        fields[<int>REACH] = 1 / sqrt(factor / (reach * reach) + (1 - factor) * self.l2 / 1.00001)

    cdef void restore_prior(self, int slot, double factor) noexcept nogil:
        cdef Table bare = self.table  # takes x as it comes, with no intercept put before it
        cdef int j
        bare.features = bare.width
        for j in range(bare.width):
            (<double*>self.to_prior.weights)[j] = (1 - factor) * self.l2
        self.learn_blocks(
            &bare, &self.fading.query, slot, &self.to_prior, self.each_pull, bare.width
        )

    cdef void forget(self, int slot) noexcept nogil:
        """Back to the prior, but for what a subclass keeps."""
        memcpy(head_of(&self.table, slot), self.table.heads, 8 * (self.table.padded + SQUARES + 1))
        memcpy(self.table.bodies[slot], self.table.bodies[0], 8 * self.factor_size)

    cdef void refresh(self) noexcept nogil:
        """Follows a change in the rewards' statistics."""
        cdef const RewardStats* stats = stats_in(self.common)
        cdef double deviation = deviation_of(stats), centre = self.centre_for(stats, deviation)
        if centre != self.centre:
            self.move_centre(centre)
        if not deviation:
            self.alpha_unit = guess_deviation(stats, self.common[<int>CLOCK])
            return
        cdef double shortfall = self.shortfall()
        self.alpha_unit = deviation = self.deviations * deviation
        if shortfall > 0:
            self.alpha_unit = sqrt(deviation * deviation + 2 * shortfall * shortfall)

    cdef double shortfall(self) noexcept nogil:
        """How far below the rewards' level an untried arm starts. Its bonus must make that up."""
        return stats_in(self.common).mean if self.margin == INFINITY else 0

    cdef void restart(self) noexcept nogil:
        """`refresh` for statistics that came with records, which are about their centre already."""
        cdef const RewardStats* stats = stats_in(self.common)
        self.centre = self.centre_for(stats, deviation_of(stats))
        self.refresh()

    cdef double centre_for(self, const RewardStats* stats, double deviation) noexcept nogil:
        """Moving the centre costs as much as an update of every arm, so it goes in steps."""
        if stats.weight < self.least_weight:
            return 0
        return rounded_mean(stats.mean, deviation, self.margin)

    cdef void move_centre(self, double centre) noexcept nogil:
        cdef int slot
        for slot in range(self.shared, self.used):
            if fields_of(&self.table, slot)[<int>UPDATES]:
                self.lower_rewards(slot, centre - self.centre)
        self.centre = centre

    cdef void lower_rewards(self, int slot, double change) noexcept nogil:
        """Makes a model what it would be had each of its rewards been lower by this much.

        With e for the intercept, Σx is (A - l2·I)·e, so theta loses change·(e - l2·A⁻¹e).
        """
        cdef int width = self.table.width, padded = self.table.padded, i, j
        cdef double* theta = head_of(&self.table, slot)
        cdef const double* d = self.table.bodies[slot]
        cdef const double* column
        cdef double pull, learnt = 1, level = theta[0]
        for j in range(width):
            column = d + padded + entry_at(0, j)
            pull = self.l2 * d[j] * column[0]
            learnt -= pull * column[0]
            pull *= change
            for i in range(1, j + 1):
                theta[i] += pull * column[8 * i]
        theta[0] -= change * learnt
        theta[padded + SQUARES] += self.l2 * change * (change * learnt - 2 * level)

    def adopt_common(self, common):
        if self.keeps_stats and len(common) == 1:  # the file has no statistics: they start here
            common = np.append(common, np.zeros(STATS_COMMON - 1))
        Estimator.adopt_common(self, common)
        if self.keeps_stats:
            self.restart()

    def merged_centre(self, list states, dict base):
        """The centre that these exported states will have once merged."""
        if self.margin == INFINITY:
            return 0.0
        stats = merged_stats([state["common"] for state in states], base["common"])
        return self.centre_for(&stats, deviation_of(&stats))

    def set_centre(self, double centre):
        """Until the next event. It is for records that are to be merged."""
        self.move_centre(centre)

    def merge_common(self, list states, dict base, records):
        cdef RewardStats stats
        merged = base["common"].copy()
        if self.keeps_stats:
            stats = merged_stats([state["common"] for state in states], merged)
            merged[1:<int>STATS_COMMON] = stats.weight, stats.mean, stats.m2
        return merged

    cdef tuple factors(self, object records):
        """U, D and theta of exported records."""
        cdef Py_ssize_t width = self.table.width, start = self.table.head_size
        rows, columns = np.triu_indices(width)
        u = np.zeros((len(records), width, width))
        u[:, rows, columns] = records[:, start + self.table.padded + entries(rows, columns)]
        return u, records[:, start:start + width], records[:, :width]

    cdef int set_factors(self, object records, tuple model) except -1:
        cdef Py_ssize_t width = self.table.width, start = self.table.head_size
        rows, columns = np.triu_indices(width)
        u, records[:, start:start + width], records[:, :width] = model
        records[:, start + self.table.padded + entries(rows, columns)] = u[:, rows, columns]
        return 0

    def merge_records(self, list records, base):
        from fastbandit_kernels.ridge_merging import merge_models, misfit

        cdef Py_ssize_t padded = self.table.padded, start = self.table.head_size
        models, origin = [self.factors(each) for each in records], self.factors(base)
        try:
            model = merge_models(models, origin)
        except np.linalg.LinAlgError:
            return None
        merged = base.copy()
        self.set_factors(merged, model)
        fields = np.array([each[:, padded:start] for each in records])
        gained = fields - base[:, padded:start]
        merged[:, padded:start] += gained.sum(0)
        merged[:, padded + REACH] = fields[..., <int>REACH].min(0)
        merged[:, padded + TIGHTEN_AT] = fields[..., <int>TIGHTEN_AT].max(0)
        merged[:, padded + SQUARES] += sum([misfit(each, model[2]) for each in models])
        merged[:, padded + SQUARES] -= (len(models) - 1) * misfit(origin, model[2])
        return merged if (gained[..., <int>UPDATES] >= 0).all() else None


cdef object entries(rows, columns):
    return np.array([entry_at(i, j) for i, j in zip(rows.tolist(), columns.tolist())])
