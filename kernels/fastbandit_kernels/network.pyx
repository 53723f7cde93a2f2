"""A network with an output for each arm. It is read here, and taught by a trainer from outside.

An arm's record is its output's weights, their sums of squared gradients, the weight of its events,
and a Pending; then a weight and such a sum for each bucket of any crosses. Common numbers are the
fields below, then the trunk's weights and those of an output that all arms share, then their sums
of squared gradients.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport exp, sqrt
from libc.string cimport memcpy, memset

from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.pending cimport (
    Pending, amend_impression, close_impression, open_impression, pending_shift
)
from fastbandit_kernels.records cimport Query, head_of
from fastbandit_kernels.trunk cimport Trunk
from fastbandit_kernels.wide cimport Crosses

import numpy as np

cnp.import_array()

cdef enum:
    EVENTS = 0
    LOWEST = 1  # rewards are scaled from these two to 0 and 1
    HIGHEST = 2
    MEAN = 3  # a running one, of scaled rewards
    FIELDS = 6  # the last two are the trainer's own
    QUEUE = 512


cdef struct Reading:  # of a context; it leads a query's scratch, and points into the rest
    double* values  # the last layer's that are not 0
    int* places  # and where they stand in it
    int count
    double* buckets  # one a cross, or -1


@cython.final
cdef class Network(Estimator):
    cdef readonly object trainer
    cdef Trunk trunk
    cdef Crosses crosses
    cdef int crossed  # how many there are
    cdef int units  # of the last layer, and a constant one before them
    cdef bint linear  # outputs have no sigmoid
    cdef bint shares  # the shared output is added to each arm's
    cdef double optimism, click_weight, first_squares, evidence, least_variance, cross_value
    cdef object queue_arrays
    cdef int* queued_slots
    cdef double* queued  # rows of reward, weight, context and buckets
    cdef Py_ssize_t row_size
    cdef int waiting

    def __init__(self, trainer, Trunk trunk not None, Crosses crosses=None):
        self.trainer, self.trunk, self.crosses = trainer, trunk, crosses
        self.inputs, self.units = trunk.inputs, trunk.outputs + 1
        cdef Py_ssize_t buckets = crosses.buckets if crosses else 0, i
        self.crossed, self.cross_value = crosses.count if crosses else 0, trainer.shape.cross_value
        self.linear, self.shares = trainer.loss == "squared", trainer.loss != "policy_gradient"
        self.optimism, self.first_squares = trainer.optimism, trainer.first_squares
        self.click_weight = trainer.positive_steps / trainer.negative_steps
        self.evidence, self.least_variance = trainer.prior_events, trainer.least_variance
        self.entangled = self.deferred = self.fallible = True
        self.ticket_size, self.row_size = 1, 2 + self.inputs + self.crossed
        self.scratch = sizeof(Reading) // 8 + 2 * self.units + self.crossed
        self.scratch += max(trunk.scratch, <Py_ssize_t>self.inputs)
        self.cost = 40 + 3 * (self.units + self.crossed) + self.trunk.size / 16

        self.shape_common(FIELDS + 2 * (self.trunk.size + self.units))
        self.common[<int>HIGHEST], self.common[<int>MEAN] = 1, 0.5
        self.common_array[FIELDS + self.trunk.size + self.units:] = self.first_squares
        self.shape(2 * self.units + 3, 2 * buckets, 1)
        memset(self.table.heads, 0, 8 * self.table.head_size)
        for i in range(self.units):
            self.table.heads[self.units + i] = self.first_squares
        for i in range(buckets):
            self.table.bodies[0][2 * i], self.table.bodies[0][2 * i + 1] = 0, self.first_squares
        self.queue_arrays = np.empty(QUEUE, np.int32), np.empty((QUEUE, self.row_size))
        self.queued_slots = ints(self.queue_arrays[0], QUEUE)
        self.queued = doubles(self.queue_arrays[1], QUEUE * self.row_size)

    cdef int reseed(self, Stream key) except -1:
        if not self.common[<int>EVENTS]:
            self.trunk.start(self.common + <int>FIELDS, key)
        return 0

    cdef void read(self, Query* query) noexcept nogil:
        """Leaves a Reading in the scratch, and the shared output in norm."""
        cdef const double* weights = self.common + <int>FIELDS
        cdef Reading* reading = <Reading*>query.scratch
        cdef double* values = <double*>(reading + 1)
        cdef int* places = <int*>(values + self.units)
        reading[0] = Reading(values, places, 0, values + 2 * self.units)
        cdef double* rest = reading.buckets + self.crossed
        if self.crossed:
            self.crosses.find(query.context, <int*>rest, reading.buckets)
        cdef double* layer = self.trunk.forward(weights, query.context, rest) - 1
        cdef int j, count = 0
        layer[0] = 1
        for j in range(self.units):
            values[count], places[count] = layer[j], j
            count += layer[j] != 0
        reading.count = count
        query.norm = self.trunk.loops.inner(layer, weights + self.trunk.size, self.units)

    cdef inline double output(self, const Query* query, int slot, double* bonus) noexcept nogil:
        """An arm's output before any sigmoid, and the allowance for what it has not yet seen."""
        cdef const Reading* reading = <Reading*>query.scratch
        cdef const double* record = head_of(&self.table, slot)
        cdef double total = query.norm if self.shares else 0, doubt = 0, value, mean, variance
        cdef int j
        for j in range(reading.count):
            value = reading.values[j]
            total += value * record[reading.places[j]]
            doubt += value * value / record[self.units + reading.places[j]]
        for j in range(self.crossed):
            if reading.buckets[j] >= 0:
                record = self.table.bodies[slot] + 2 * <Py_ssize_t>reading.buckets[j]
                total += self.cross_value * record[0]
                doubt += self.cross_value * self.cross_value / record[1]
        if self.pending(slot).count:  # each will add about the rewards' variance to the squares
            mean = self.common[<int>MEAN]
            variance = mean * (1 - mean) + self.least_variance
            doubt /= 1 + self.pending(slot).count * variance * doubt
        bonus[0] = self.optimism * sqrt(doubt)
        return total

    cdef inline double activate(self, double output) noexcept nogil:
        return output if self.linear else 1 / (1 + exp(-output))

    cdef inline Pending* pending(self, int slot) noexcept nogil:
        return <Pending*>(head_of(&self.table, slot) + 2 * self.units + 1)

    cdef inline double shift(self, int slot) noexcept nogil:
        if not self.pending(slot).count:
            return 0
        cdef double events = self.evidence + head_of(&self.table, slot)[2 * self.units]
        return pending_shift(self.pending(slot), events) / self.span()

    cdef inline double span(self) noexcept nogil:
        return self.common[<int>HIGHEST] - self.common[<int>LOWEST]

    cdef inline double as_reward(self, double utility) noexcept nogil:
        """Undoes the scaling, and the extra weight that more steps give to clicks."""
        if 0 < utility < 1:
            utility /= utility + self.click_weight * (1 - utility)
        return self.common[<int>LOWEST] + self.span() * utility

    cdef void estimate(self, Query* query) noexcept nogil:
        """The mean is the utility that arms are chosen by, bonus included."""
        cdef double bonus, output
        cdef int place, slot
        for place in range(query.count):
            slot = query.slots[place]
            output = self.output(query, slot, &bonus)
            query.mean[place] = self.activate(output + bonus) + self.shift(slot)
            query.spread[place] = 0

    cdef void assess(self, Query* query, double alpha) noexcept nogil:
        cdef double bonus, output, mean
        cdef int place, slot
        for place in range(query.count):
            slot = query.slots[place]
            output = self.output(query, slot, &bonus)
            query.mean[place] = mean = self.as_reward(self.activate(output) + self.shift(slot))
            output = self.as_reward(self.activate(output + bonus) + self.shift(slot))
            query.spread[place] = output - mean

    cdef int ready(self) except -1:
        self.trainer.ready()
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return True

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        cdef double* row = self.queued + self.waiting * self.row_size
        self.queued_slots[self.waiting], row[0], row[1] = slot, reward, weight
        memcpy(row + 2, query.context, 8 * self.inputs)
        if self.crossed:
            memcpy(row + 2 + self.inputs, (<Reading*>query.scratch).buckets, 8 * self.crossed)
        self.waiting += 1
        return self.settle() if self.waiting == QUEUE else 0

    cdef int settle(self) except -1 nogil:
        if self.waiting:
            with gil:
                self.train()
        return 0

    cdef int train(self) except -1:
        cdef int count = self.waiting, row
        cdef dict places = {}
        self.waiting = 0
        which = [places.setdefault(self.queued_slots[row], len(places)) for row in range(count)]
        slots = np.array(list(places), np.int32)
        self.take(slots, *self.trainer.learn(
            self.common_array, self.export(slots), which, self.queue_arrays[1][:count]
        ))
        for row in range(count):
            self.total_weight += self.queued[row * self.row_size + 1]
        return 0

    def take(self, slots, common, learnt):
        """Keeps what a trainer returns: of each record, all but the Pending."""
        cdef Py_ssize_t size = self.record_size, head = self.table.head_size, row
        learnt = np.ascontiguousarray(learnt, float)
        cdef const double* source = doubles(learnt, len(slots) * size)
        cdef const int* slot = ints(slots, len(slots))
        self.adopt_common(common)
        for row in range(len(slots)):
            memcpy(head_of(&self.table, slot[row]), source + row * size, 8 * head - sizeof(Pending))
            memcpy(self.table.bodies[slot[row]], source + row * size + head, 8 * (size - head))

    cdef int show(self, Query* query, int slot, double reward, double* ticket) except -1 nogil:
        cdef double bonus, output = self.output(query, slot, &bonus) if self.shares else query.norm
        open_impression(self.pending(slot), reward - self.as_reward(self.activate(output)), ticket)
        return 0

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        amend_impression(self.pending(slot), new - old, ticket)

    cdef int close(
        self, Query* query, int slot, double reward, const double* ticket
    ) except -1 nogil:
        close_impression(self.pending(slot), ticket)
        return self.teach(query, slot, reward, 1)
