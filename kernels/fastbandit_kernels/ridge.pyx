"""Ridge regression for each arm, on the widest vector loops that this CPU runs."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport sqrt
from libc.string cimport memset

from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.loops cimport (
    REACH, TIGHTEN_AT, UPDATES, Loops, entry_at, panel_start
)
from fastbandit_kernels.records cimport Batch, Query, head_of

import os
from importlib import import_module

import numpy as np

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


@cython.final
cdef class Ridge(Estimator):
    cdef Loops loops

    def __init__(self, int features, bint intercept, double l2):
        cdef int width = features + intercept, padded = (width + 7) // 8 * 8, j
        self.loops = load_loops()[0]
        self.table.features, self.table.width, self.table.padded = features, width, padded
        self.shape(padded + 8, padded + panel_start(padded // 8), 1)
        self.cost = self.table.body_size

        cdef double* head = self.table.heads
        cdef double* body = self.table.bodies[0]
        memset(head, 0, 8 * self.table.head_size)
        memset(body, 0, 8 * self.table.body_size)
        for j in range(width):
            body[j] = 1 / l2
            body[padded + entry_at(j, j)] = 1
        head[padded + REACH] = (1 + 1e-6) / sqrt(l2)
        head[padded + TIGHTEN_AT] = 2 * width  # until then, the prior's bound is near enough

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

    cdef void correct(self, Query* query, int slot, double change) noexcept nogil:
        self.loops.correct(&self.table, query, slot, change)

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        """In blocks where that is accurate. Where not, a few single steps soon make it so."""
        cdef Py_ssize_t size = count, few = 8 + self.table.width // 3
        while count:
            size = min(size, count)
            if size <= few:
                Estimator.learn_rows(self, query, slot, batch, rows, size)
            elif self.loops.absorb(&self.table, slot, batch, rows, size):
                self.count_updates(slot, size)
            else:
                size = max(size // 16, few)
                continue
            rows, count, size = rows + size, count - size, 4 * size

    cdef inline void count_updates(self, int slot, Py_ssize_t count) noexcept nogil:
        """The inverse only shrinks, so an old bound stays true; renew it ever more rarely."""
        cdef double* fields = head_of(&self.table, slot) + self.table.padded
        fields[<int>UPDATES] += count
        if fields[<int>UPDATES] >= fields[<int>TIGHTEN_AT]:
            self.loops.tighten(&self.table, slot)
            fields[<int>TIGHTEN_AT] = 1.5 * fields[<int>UPDATES]

    def merge_records(self, list records, base):
        from fastbandit_kernels.ridge_merging import merge_models

        cdef int width = self.table.width, padded = self.table.padded, i, j
        rows, columns = np.triu_indices(width)
        start = self.table.head_size
        u_at = [start + padded + entry_at(i, j) for i in range(width) for j in range(i, width)]
        models = []
        for each in [*records, base]:
            u = np.zeros((len(each), width, width))
            u[:, rows, columns] = each[:, u_at]
            models.append((u, each[:, start:start + width], each[:, :width]))
        merged = base.copy()
        try:
            u, merged[:, start:start + width], merged[:, :width] = merge_models(
                models[:len(records)], models[len(records)]
            )
        except np.linalg.LinAlgError:
            return None
        merged[:, u_at] = u[:, rows, columns]
        fields = np.array([each[:, padded:start] for each in records])
        merged[:, padded + REACH] = fields[..., <int>REACH].min(0)
        merged[:, padded + TIGHTEN_AT] = fields[..., <int>TIGHTEN_AT].max(0)
        gained = fields[..., <int>UPDATES] - base[:, padded + UPDATES]
        merged[:, padded + UPDATES] += gained.sum(0)
        return merged if (gained >= 0).all() else None
