"""A Gaussian process on an arm's nearest remembered events.

Contexts become points by a metric: a centre and an inverse scale for each feature, and then a
layer. The kernel is 1 / (1 + d²), in units of the distance to the NEAREST-th event of any arm, so
it narrows where events are dense, and an arm that was never tried near here says little.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, asinh

from fastbandit_kernels.arrays cimport aligned, doubles, ints
from fastbandit_kernels.estimator cimport CLOCK
from fastbandit_kernels.ridge cimport load_loops

import numpy as np

cnp.import_array()

cdef enum:
    BLOCK = 64  # points that lie together: their squared lengths, then a row for each dimension

cdef double NOISE = 0.1  # of an event, against the process's variance
cdef double SHARPNESS = 1.4


cdef inline void consider(Shortlist* near, double distance, Py_ssize_t row) noexcept nogil:
    cdef int at = min(near.count, NEAREST - 1)
    if distance < near.farthest:
        near.count = at + 1
        while at and near.distances[at - 1] > distance:
            near.distances[at], near.rows[at] = near.distances[at - 1], near.rows[at - 1]
            at -= 1
        near.distances[at], near.rows[at] = distance, row
        if near.count == NEAREST:
            near.farthest = near.distances[NEAREST - 1]


@cython.final
cdef class Neighbours:
    """`work` holds the query's point, its squared length and the kernel's sharpness; room for the
    nearest points; and each event's squared distance, less that length."""

    def __init__(self, Memory memory not None, metric, int dimensions):
        self.loops, self.memory, self.inputs = load_loops()[0], memory, memory.inputs
        self.dimensions = dimensions
        self.metric = doubles(metric, 2 * self.inputs + (1 + self.inputs) * dimensions)
        self.scratch = (1 + NEAREST) * dimensions + 2 + max(memory.capacity, self.inputs) + BLOCK
        self.arrays = (
            np.zeros((memory.capacity + BLOCK) * (1 + dimensions) + 8),
            np.zeros(memory.capacity, np.int32),
        )
        self.points, self.gaps = aligned(self.arrays[0]), ints(self.arrays[1], memory.capacity)

    cdef void project(self, const double* context, double* work) noexcept nogil:
        cdef double* tamed = work + (1 + NEAREST) * self.dimensions + 2
        cdef int i
        for i in range(self.inputs):
            tamed[i] = asinh((context[i] - self.metric[i]) * self.metric[self.inputs + i])
        self.loops.affine(self.metric + 2 * self.inputs, tamed, self.inputs, self.dimensions, work)
        work[self.dimensions] = self.loops.inner(work, work, self.dimensions)

    cdef void place(self, Py_ssize_t number, double previous, double* work) noexcept nogil:
        """Takes in a remembered event, given the number of its arm's one before, or 0."""
        cdef Py_ssize_t row = (number - 1) % self.memory.capacity, j
        cdef double* point = self.point(row)
        self.project(self.memory.event(number) + 3, work)
        point[0] = work[self.dimensions]
        for j in range(self.dimensions):
            point[(1 + j) * BLOCK] = -2 * work[j]
        cdef bint is_kept = max(number - self.memory.capacity, 0) < previous < number
        self.gaps[row] = number - <Py_ssize_t>previous if is_kept else self.memory.capacity

    cdef int place_all(self) except -1:
        """For a new metric, or a memory that has just been loaded."""
        cdef Py_ssize_t clock = <Py_ssize_t>self.memory.common[<int>CLOCK], number
        cdef dict latest = {}
        space = np.empty(self.scratch)
        for number in range(max(clock - self.memory.capacity, 0) + 1, clock + 1):
            serial = self.memory.event(number)[0]
            self.place(number, latest.get(serial, 0), doubles(space, self.scratch))
            latest[serial] = number
        return 0

    cdef void survey(self, const double* context, double* work) noexcept nogil:
        """Measures from this context to every remembered event."""
        cdef double* distances = work + (1 + NEAREST) * self.dimensions + 2
        cdef Py_ssize_t count = <Py_ssize_t>self.memory.common[<int>CLOCK], block, row
        count = min(count, self.memory.capacity)
        cdef Shortlist near
        self.project(context, work)
        for block in range((count + BLOCK - 1) // BLOCK):
            self.loops.affine(
                self.point(block * BLOCK), work, self.dimensions, BLOCK, distances + block * BLOCK
            )
        near.count, near.farthest = 0, INFINITY
        for row in range(count):
            consider(&near, distances[row], row)
        cdef double reach = near.distances[near.count - 1] + work[self.dimensions] if count else 1
        work[self.dimensions + 1] = SHARPNESS / (max(reach, 0.0) + 1e-6)

    cdef Blend blend(self, double latest, double* work) noexcept nogil:
        """After `survey`, for the arm whose latest event has this number, or 0 for none."""
        cdef const double* distances = work + (1 + NEAREST) * self.dimensions + 2
        cdef double clock = self.memory.common[<int>CLOCK]
        cdef double forgotten = max(clock - self.memory.capacity, 0.0)
        cdef Py_ssize_t row, left
        cdef Shortlist near
        near.count, near.farthest = 0, INFINITY
        if forgotten < latest <= clock:
            row = (<Py_ssize_t>latest - 1) % self.memory.capacity
            left = <Py_ssize_t>(latest - forgotten)
            while left > 0:
                consider(&near, distances[row], row)
                left, row = left - self.gaps[row], row - self.gaps[row]
                row += self.memory.capacity if row < 0 else 0
        return self.solve(&near, work)

    cdef Blend solve(self, const Shortlist* near, double* work) noexcept nogil:
        """Factors the kernel's matrix as L·D·Lᵀ a row at a time, and divides by L along the way
        the query's kernel, the rewards and a column of ones."""
        cdef Py_ssize_t size = self.dimensions, i, j, k
        cdef double* points = work + size + 2
        cdef double lower[NEAREST][NEAREST]
        cdef double divided[NEAREST][3]
        cdef double scaled[NEAREST]
        cdef double inverses[NEAREST]
        cdef double lengths[NEAREST]
        cdef double sharpness = work[size + 1], pivot, square, pull
        cdef const double* point
        cdef const double* event
        cdef Blend blend = Blend(0, 1, 1)
        for i in range(near.count):
            point, event = self.point(near.rows[i]), self.memory.event(near.rows[i] + 1)
            lengths[i] = point[0]
            for j in range(size):
                points[i * size + j] = point[(1 + j) * BLOCK]
            divided[i][0] = 1 / (1 + sharpness * max(near.distances[i] + work[size], 0.0))
            divided[i][1], divided[i][2] = event[1], 1
            pivot = 1 + NOISE / min(event[2], 100.0)
            for j in range(i):
                square = lengths[i] + lengths[j]
                square -= self.loops.inner(points + i * size, points + j * size, size) / 2
                scaled[j] = 1 / (1 + sharpness * max(square, 0.0))
                for k in range(j):
                    scaled[j] -= scaled[k] * lower[j][k]
                lower[i][j] = scaled[j] * inverses[j]
                pivot -= scaled[j] * lower[i][j]
                for k in range(3):
                    divided[i][k] -= lower[i][j] * divided[j][k]
            inverses[i] = 1 / max(pivot, 1e-4)
            pull = divided[i][0] * inverses[i]
            blend.doubt = max(blend.doubt - pull * divided[i][0], 0.0)
            blend.reward += pull * divided[i][1]
            blend.far -= pull * divided[i][2]
        return blend

    cdef double* point(self, Py_ssize_t row) noexcept nogil:
        return self.points + row // BLOCK * BLOCK * (1 + self.dimensions) + row % BLOCK
