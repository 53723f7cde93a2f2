"""A frozen policy's probabilities for many rows, at any position of its slates."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from fastbandit_kernels.agents cimport draw_from
from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Workspace
from fastbandit_kernels.records cimport Query, set_candidates
from fastbandit_kernels.roster cimport Pool

import numpy as np

cnp.import_array()


def chance_rows(
    Entry policy not None, contexts, list lists not None, which, depths, int draws, uint64_t key
):
    """Row i: the chance of each of lists[which[i]] in the slot that has depths[i] before it.

    Those earlier slots are sampled, `draws` times. Nothing else may be using the policy.
    """
    cdef Py_ssize_t rows = len(which), width = max(map(len, lists)), row
    cdef list pools = [policy.roster.pool(tuple(arms)) for arms in lists]
    cdef Workspace work = Workspace(policy.estimator)
    cdef const double* context = doubles(contexts, rows * policy.estimator.inputs)
    cdef const int* code = ints(which, rows)
    cdef const int* depth = ints(depths, rows)
    table = np.zeros((rows, width))
    cdef double* out = doubles(table, rows * width)
    cdef Pool pool
    cdef int draw, count
    for row in range(rows):
        pool, count = pools[code[row]], draws if depth[row] else 1
        if depth[row] >= pool.count:
            raise ValueError(f"{pool.count} candidates can't fill position {depth[row] + 1}")
        for draw in range(count):
            work.query.context = context + row * policy.estimator.inputs
            add_chances(
                policy, work, pool, depth[row], substream(substream(key, row), draw),
                1.0 / count, out + row * width,
            )
            PyErr_CheckSignals()
    return table


cdef int add_chances(
    Entry policy, Workspace work, Pool pool, int depth, Stream stream, double share, double* out
) except -1:
    cdef Query* query = work.offer(pool.slots, pool.count)
    cdef int* slots = work.spare_ints
    cdef int* places = slots + pool.count
    cdef int i, at, left = pool.count
    memcpy(slots, pool.slots, left * sizeof(int))
    for i in range(left):
        places[i] = i
    policy.estimator.read(query)
    policy.agent.chances(query)
    for i in range(depth):
        at = draw_from(query.chances, left, substream(stream, i))
        policy.agent.observe(query, at, 0)
        left -= 1
        memmove(slots + at, slots + at + 1, (left - at) * sizeof(int))
        memmove(places + at, places + at + 1, (left - at) * sizeof(int))
        set_candidates(query, slots, left)
        policy.agent.chances(query)
    for i in range(left):
        out[places[i]] += share * query.chances[i]
    return 0
