"""A network with an output for each arm. It is read here, and taught by a trainer from outside.

An arm's record is its output's weights, their sums of squared gradients, the weight of its events,
and a Pending. Common numbers are the fields below, then the trunk's weights and those of an output
that all arms share, then their sums of squared gradients.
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

import numpy as np

cnp.import_array()

cdef enum:
    EVENTS = 0
    LOWEST = 1  # rewards are scaled from these two to 0 and 1
    HIGHEST = 2
    MEAN = 3  # a running one, of scaled rewards
    FIELDS = 6  # the last two are the trainer's own
    QUEUE = 512


@cython.final
cdef class Network(Estimator):
    cdef readonly object trainer
    cdef Trunk trunk
    cdef int units  # of the last layer, and a constant one before them
    cdef bint linear  # outputs have no sigmoid
    cdef bint shares  # the shared output is added to each arm's
    cdef double optimism, click_weight, first_squares, evidence, least_variance
    cdef object queue_arrays
    cdef int* queued_slots
    cdef double* queued  # rows of reward, weight and context
    cdef int waiting

    def __init__(self, trainer):
        self.trainer = trainer
        self.trunk = Trunk(trainer.sizes)
        self.inputs, self.units = trainer.sizes[0], self.trunk.outputs + 1
        self.linear, self.shares = trainer.loss == "squared", trainer.loss != "policy_gradient"
        self.optimism, self.first_squares = trainer.optimism, trainer.first_squares
        self.click_weight = trainer.positive_steps / trainer.negative_steps
        self.evidence, self.least_variance = trainer.prior_events, trainer.least_variance
        self.entangled = self.deferred = self.fallible = True
        self.ticket_size, self.scratch = 1, self.trunk.scratch + 2 * self.units
        self.cost = 40 + 3 * self.units + self.trunk.size / 16

        self.shape_common(FIELDS + 2 * (self.trunk.size + self.units))
        self.common[<int>HIGHEST], self.common[<int>MEAN] = 1, 0.5
        self.common_array[FIELDS + self.trunk.size + self.units:] = self.first_squares
        self.shape(2 * self.units + 3, 0, 1)
        memset(self.table.heads, 0, 8 * self.table.head_size)
        for i in range(self.units):
            self.table.heads[self.units + i] = self.first_squares
        self.queue_arrays = np.empty(QUEUE, np.int32), np.empty((QUEUE, 2 + self.inputs))
        self.queued_slots = ints(self.queue_arrays[0], QUEUE)
        self.queued = doubles(self.queue_arrays[1], QUEUE * (2 + self.inputs))

    cdef int reseed(self, Stream key) except -1:
        if not self.common[<int>EVENTS]:
            self.trunk.start(self.common + <int>FIELDS, key)
        return 0

    cdef void read(self, Query* query) noexcept nogil:
        """Leaves the last layer and its squares in the scratch, and the shared output in norm."""
        cdef const double* weights = self.common + <int>FIELDS
        cdef double* layer = self.trunk.forward(
            weights, query.context, query.scratch + 2 * self.units
        ) - 1
        cdef int j
        layer[0], query.norm = 1, 0
        for j in range(self.units):
            query.scratch[j], query.scratch[self.units + j] = layer[j], layer[j] * layer[j]
            query.norm += layer[j] * weights[self.trunk.size + j]

    cdef inline double output(self, const Query* query, int slot, double* bonus) noexcept nogil:
        """An arm's output before any sigmoid, and the allowance for what it has not yet seen."""
        cdef const double* record = head_of(&self.table, slot)
        cdef double total = query.norm if self.shares else 0, doubt = 0, mean, variance
        cdef int j
        for j in range(self.units):
            if query.scratch[j]:
                total += query.scratch[j] * record[j]
                doubt += query.scratch[self.units + j] / record[self.units + j]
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
        cdef double* row = self.queued + self.waiting * <Py_ssize_t>(2 + self.inputs)
        self.queued_slots[self.waiting], row[0], row[1] = slot, reward, weight
        memcpy(row + 2, query.context, 8 * self.inputs)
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
            self.total_weight += self.queued[row * <Py_ssize_t>(2 + self.inputs) + 1]
        return 0

    def take(self, slots, common, learnt):
        """Keeps what a trainer returns: of each record, all but the Pending."""
        cdef Py_ssize_t size = 2 * self.units + 1, row
        learnt = np.ascontiguousarray(learnt[:, :size], float)
        cdef const double* source = doubles(learnt, len(slots) * size)
        cdef const int* slot = ints(slots, len(slots))
        self.adopt_common(common)
        for row in range(len(slots)):
            memcpy(head_of(&self.table, slot[row]), source + row * size, 8 * size)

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
