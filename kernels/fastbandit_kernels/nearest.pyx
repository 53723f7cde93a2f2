"""Exact search for the largest inner products.

BLAS fills a tile of products that fits the cache, and few of them pass a user's k-th best so
far. A product and its item's place make one integer, which sorts like the product, and of
equals puts the earlier item higher.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from fastbandit_kernels.arrays cimport data, longs

import numpy as np

cnp.import_array()

cdef enum:
    TILE = 1 << 17
    USERS = 128
    RUN = 32  # products that are passed over together
    LAST = 0x7FFFFFFF


cdef union Number:
    float value
    int32_t bits


cdef inline int32_t ordered(int32_t bits) noexcept nogil:
    """A float's bits as an integer in the same order, or back."""
    return bits ^ ((bits >> 31) & LAST)


cdef inline int64_t key_of(float value, Py_ssize_t place) noexcept nogil:
    cdef Number number
    number.value = value + <float>0  # which turns -0 into 0
    return <int64_t>ordered(number.bits) * (1LL << 32) + (LAST - place)


cdef inline float value_of(int64_t key) noexcept nogil:
    cdef Number number
    number.bits = ordered(<int32_t>(key >> 32))
    return number.value


cdef inline const float* floats(object array) except NULL:
    return <float*>data(array, cnp.NPY_FLOAT32, array.size)


def top_products(users, items, int k):
    """(users, k) places among the items, best first."""
    if not 0 < k <= len(items):
        raise ValueError(f"k must be from 1 to {len(items)}, got {k}")
    keys = np.zeros((len(users), k), np.int64)
    for first in range(0, len(users), USERS):
        search(users[first:first + USERS], items, keys[first:first + USERS])
    return ~keys[:, ::-1] & <int>LAST


cdef int search(users, items, keys) except -1:
    cdef Py_ssize_t rows = len(users), k = keys.shape[1], row, first, size
    cdef Py_ssize_t step = min(max(TILE // rows, k), len(items))
    cdef int64_t* best = <int64_t*>longs(keys, rows * k)
    cdef Py_ssize_t seen[USERS]
    tile = users @ items[:step].T
    cdef Py_ssize_t head = min(step, 20 * k)  # these set the first floor
    parted = tile[:, :head].copy()
    parted.partition(head - k)
    cdef const float* products = floats(tile)
    cdef const float* ranked = floats(parted)
    for row in range(rows):
        seen[row] = gather(
            best + row * k, k, products + row * step, head, ranked[row * head + head - k]
        )
    keys.sort()  # and so each row is a heap, with the worst first
    for row in range(rows):
        offer(best + row * k, k, products + row * step + seen[row], step - seen[row], seen[row])
    for first in range(step, len(items), step):
        size = min(step, len(items) - first)
        out = tile.ravel()[:rows * size].reshape(rows, size)
        np.matmul(users, items[first:first + size].T, out=out)
        with nogil:
            for row in range(rows):
                offer(best + row * k, k, products + row * size, size, first)
        PyErr_CheckSignals()
    keys.sort()
    return 0


cdef Py_ssize_t gather(
    int64_t* keys, Py_ssize_t k, const float* products, Py_ssize_t count, float floor
) noexcept nogil:
    """Takes the first k that reach the floor, with no branch to guess. Returns where it stopped:
    if some tie with the floor, better ones may follow."""
    cdef Py_ssize_t found = 0, seen = 0, i
    while found < k and seen < count:
        keys[found] = seen
        found += products[seen] >= floor
        seen += 1
    for i in range(k):
        keys[i] = key_of(products[keys[i]], keys[i])
    return seen


cdef void offer(
    int64_t* heap, Py_ssize_t k, const float* products, Py_ssize_t count, Py_ssize_t first
) noexcept nogil:
    cdef Py_ssize_t run, start, i
    cdef float floor = value_of(heap[0])
    cdef int passing
    for run in range((count + RUN - 1) // RUN):
        start = run * RUN
        passing = start + RUN > count
        if not passing:
            for i in range(RUN):
                passing += products[start + i] > floor
        if passing:
            for i in range(start, min(start + RUN, count)):
                if products[i] > floor:
                    replace_worst(heap, k, key_of(products[i], first + i))
                    floor = value_of(heap[0])


cdef inline void replace_worst(int64_t* heap, Py_ssize_t k, int64_t key) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < k:
        child += heap[min(child + 1, k - 1)] < heap[child]
        if heap[child] > key:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = key
