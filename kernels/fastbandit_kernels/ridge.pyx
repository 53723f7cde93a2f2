"""Ridge regression for each arm, on the widest vector loops that this CPU runs."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.loops cimport (
    REACH, SQUARES, TIGHTEN_AT, UPDATES, WEIGHT, entry_at, panel_start
)
from fastbandit_kernels.records cimport head_of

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

    cdef void read(self, Query* query) noexcept nogil:
        self.loops.read(&self.table, query)

    cdef void estimate(self, Query* query) noexcept nogil:
        self.loops.estimate(&self.table, query)

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        self.loops.contend(&self.table, query, alpha)

    cdef bint is_beaten(self, Query* query, double alpha, int place) noexcept nogil:
        return self.loops.is_beaten(&self.table, query, alpha, place)

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        return self.loops.sift(&self.table, query, alpha, rows, logged)

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        self.loops.foresee(&self.table, query, alpha, rows, places)

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        self.loops.learn(&self.table, query, slot, reward, weight)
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
        theta[padded + SQUARES] += change * (old + new - 2 * mean - change * variance)

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        self.learn_blocks(&self.table, query, slot, batch, rows, count)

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
