"""A frozen policy's scores for many rows, and its probabilities at any position of a slate."""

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
from fastbandit_kernels.ridge cimport Ridge
from fastbandit_kernels.roster cimport Pool

import numpy as np

cnp.import_array()


def chance_rows(
    Entry policy not None, contexts, list lists not None, which, depths, int draws, uint64_t key,
    bint every_slot=False,
):
    """Row i: the chance of each of lists[which[i]] in the slot that has depths[i] before it.

    Those earlier slots are sampled, `draws` times. With `every_slot`, each of them has a row of
    the table too. Nothing else may be using the policy.
    """
    cdef Py_ssize_t rows = len(which), width = max(map(len, lists)), row
    cdef list pools = [policy.roster.pool(tuple(arms)) for arms in lists]
    cdef Workspace work = Workspace(policy.estimator)
    cdef const double* context = doubles(contexts, rows * policy.estimator.inputs)
    cdef const int* code = ints(which, rows)
    cdef const int* depth = ints(depths, rows)
    table = np.zeros((rows + (depths.sum() if every_slot else 0), width))
    cdef double* out = doubles(table, table.size)
    cdef Py_ssize_t stride = width if every_slot else 0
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
                1.0 / count, out, stride,
            )
            PyErr_CheckSignals()
        out += width + depth[row] * stride
    return table


cdef int add_chances(
    Entry policy, Workspace work, Pool pool, int depth, Stream stream, double share, double* out,
    Py_ssize_t stride,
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
        for at in range(left if stride else 0):
            out[places[at]] += share * query.chances[at]
        out += stride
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


def score_rows(Entry policy not None, contexts):
    """(2, rows, arms) means and bonuses of every known arm. Nothing may be teaching the policy."""
    cdef Pool pool = policy.roster.pool(None)
    cdef Workspace work = policy.borrow(None, False)
    cdef Query* query = work.offer(pool.slots, pool.count)
    cdef Py_ssize_t rows = len(contexts), count = pool.count, row, place
    cdef bint is_greedy = type(policy.estimator) is Ridge and not policy.agent.alpha
    cdef Ridge greedy = policy.estimator if is_greedy else None  # which needs no variances
    cdef const double* context = doubles(contexts, rows * policy.estimator.inputs)
    table = np.empty((2, rows, count))
    cdef double* out = doubles(table, 2 * rows * count)
    for row in range(rows):
        query.context = context + row * policy.estimator.inputs
        policy.estimator.read(query)
        if greedy is None:
            policy.estimator.assess(query, policy.agent.alpha)
        for place in range(0 if greedy is None else count):
            query.mean[place] = greedy.loops.mean(&greedy.table, query, pool.slots[place])
            query.mean[place] += greedy.centre
            query.spread[place] = 0
        memcpy(out + row * count, query.mean, 8 * count)
        memcpy(out + (rows + row) * count, query.spread, 8 * count)
    policy.spare = work
    return table
