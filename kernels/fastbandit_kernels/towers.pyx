"""A user tower and an item tower. They are read here, and trained now and then from outside.

The user's vector is a 1 and its tower's last layer. An item's is its tower's output plus an
embedding of its own, and has one number more, its popularity, which only retrieval adds in.
An arm's head is a Tally and that vector; its body is the own embedding, its Adagrad sum, and the
features. Common numbers are the fields below, then a Memory's.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport exp, log, sqrt
from libc.string cimport memcpy, memset

from fastbandit_kernels.arrays cimport data, doubles, longs
from fastbandit_kernels.draws cimport Stream, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport CLOCK, Estimator, Workspace
from fastbandit_kernels.memory cimport Memory
from fastbandit_kernels.records cimport Query, head_of
from fastbandit_kernels.roster cimport Pool
from fastbandit_kernels.trunk cimport Trunk

import numpy as np

from fastbandit_kernels.codes import arm_array

cnp.import_array()

cdef enum:
    LOWEST = 1  # rewards are scaled from these two to 0 and 1, and held there
    HIGHEST = 2
    DESCRIBED = 3  # how many arms have features
    FIELDS = 4
    TALLY = 5  # numbers in one
    LEAST = 32  # events between trainings
    TRUST = 2  # the clicks, and the misses, that the towers' word on an arm counts as


cdef struct Tally:  # of an arm's remembered events
    double serial
    double described
    double weight
    double rewards  # scaled
    double expected  # what the towers foretold of them


cdef inline double sigmoid(double logit) noexcept nogil:
    return 1 / (1 + exp(-logit))


cdef tuple usual_range(rewards):
    """One that a few refunds or huge orders don't stretch, and that holds rare clicks."""
    low, least = np.quantile(rewards, 0.02, method="lower"), rewards.min()
    if least == rewards.max():  # but for clicks they count as misses, so that other arms are tried
        return (0, 1) if low == 1 else (low, low + (abs(low) or 1))
    if low == rewards.max():
        return least, low
    return low, np.quantile(rewards[rewards > low], 0.9, method="lower")


@cython.final
cdef class Towers(Estimator):
    cdef object trainer
    cdef Trunk user, item
    cdef Memory memory
    cdef Workspace work  # for whoever holds the policy alone
    cdef int units
    cdef tuple index  # the pool of all arms, their vectors and their ids; None when stale

    def __init__(self, trainer, Py_ssize_t memory):
        self.trainer = trainer
        self.user, self.item = Trunk(trainer.sizes), Trunk(trainer.item_sizes)
        self.inputs, self.units = self.user.inputs, self.user.outputs + 1
        self.entangled = self.fallible = True
        self.ticket_size, self.cost = 1, 100 + self.units + self.user.size / 16
        self.scratch = self.units + max(self.user.scratch, self.item.scratch)
        weights = self.user.size + self.item.size + (self.item.outputs + 1) * (self.units + 1)
        self.memory = Memory(self, FIELDS, weights, memory)
        self.common[<int>HIGHEST] = 1
        self.shape(TALLY + self.units + 1, self.units + 2 + self.item.inputs, 1)
        memset(self.table.heads, 0, 8 * self.table.head_size)
        memset(self.table.bodies[0], 0, 8 * self.table.body_size)
        self.work = Workspace(self)

    cdef inline Tally* tally(self, int slot) noexcept nogil:
        return <Tally*>head_of(&self.table, slot)

    cdef inline double* vector(self, int slot) noexcept nogil:
        return head_of(&self.table, slot) + <int>TALLY

    cdef int reseed(self, Stream key) except -1:
        """The item tower's last layer starts at 0, so no item's vector depends on the draw."""
        if self.memory.restart(key):
            self.user.start(self.memory.weights, key)
            self.item.start(self.memory.weights + self.user.size, substream(key, 0))
        return 0

    cdef int describe(self, int slot, object features) except -1:
        cdef const double* given = doubles(features, self.item.inputs)
        memcpy(self.table.bodies[slot] + self.units + 2, given, 8 * self.item.inputs)
        self.memory.enrol(&self.tally(slot).serial)
        self.common[<int>DESCRIBED] += not self.is_described(slot)
        self.tally(slot).described, self.index = True, None
        self.place(slot)
        return 0

    cdef bint is_described(self, int slot) noexcept:
        return self.tally(slot).described != 0

    def descriptions(self, slots):
        """The features that the arms in these slots were given, one a row."""
        return self.export(slots)[:, self.table.head_size + self.units + 2:]

    cdef int discard(self, int slot) except -1:
        self.common[<int>DESCRIBED] -= self.is_described(slot)
        self.tally(slot).serial = 0
        return 0

    cdef void place(self, int slot) noexcept nogil:
        """Works out an item's vector."""
        cdef const double* weights = self.memory.weights + self.user.size
        cdef const double* own = self.table.bodies[slot]
        cdef double* vector = self.vector(slot)
        cdef int j
        self.item.loops.affine(
            weights + self.item.size,
            self.item.forward(weights, own + self.units + 2, self.work.query.scratch),
            self.item.outputs, self.units + 1, vector,
        )
        for j in range(self.units + 1):
            vector[j] += own[j]

    cdef void read(self, Query* query) noexcept nogil:
        """Leaves the user's vector in the scratch."""
        cdef const double* layer = self.user.forward(
            self.memory.weights, query.context, query.scratch + self.units
        )
        query.scratch[0] = 1
        memcpy(query.scratch + 1, layer, 8 * self.user.outputs)

    cdef inline double logit(self, const Query* query, int slot) noexcept nogil:
        return self.user.loops.inner(query.scratch, self.vector(slot), self.units)

    cdef void estimate(self, Query* query) noexcept nogil:
        """In log-odds: the towers' word, moved by how the arm has done against it."""
        cdef double clicks, misses
        cdef const Tally* seen
        cdef int place
        for place in range(query.count):
            seen = self.tally(query.slots[place])
            clicks = min(max(seen.rewards, 0.0), seen.weight)
            clicks, misses = TRUST + clicks, TRUST + (seen.weight - clicks)
            query.spread[place] = sqrt(1 / clicks + 1 / misses)
            query.mean[place] = self.logit(query, query.slots[place]) + log(
                clicks / misses * (TRUST + (seen.weight - seen.expected)) / (TRUST + seen.expected)
            )

    cdef void assess(self, Query* query, double alpha) noexcept nogil:
        cdef double low = self.common[<int>LOWEST], span = self.common[<int>HIGHEST] - low, mean
        cdef int place
        self.estimate(query)
        for place in range(query.count):
            mean = sigmoid(query.mean[place])
            query.spread[place] = span * (
                sigmoid(query.mean[place] + alpha * query.spread[place]) - mean
            )
            query.mean[place] = low + span * mean

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        self.tally(slot).weight += weight
        self.tally(slot).rewards += weight * self.scaled(reward)
        self.tally(slot).expected += weight * sigmoid(self.logit(query, slot))

    cdef inline double scaled(self, double reward) noexcept nogil:
        cdef double low = self.common[<int>LOWEST], span = self.common[<int>HIGHEST] - low
        if reward > 1 and self.common[<int>CLOCK] < <int>LEAST:
            return 0  # the range is not yet known, and as clicks they would keep one arm in play
        return min(max((reward - low) / span, 0.0), 1.0)

    cdef int ready(self) except -1:
        self.trainer.ready()
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return self.is_due(rows)

    cdef bint is_due(self, double rows) noexcept nogil:
        """Training moves every item, so in a large catalogue it waits for more events."""
        cdef double least = min(self.common[<int>DESCRIBED], <double>self.memory.capacity) / 8
        return self.memory.is_due(rows, max(least, <double>LEAST))

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        self.memory.keep(&self.tally(slot).serial, query, reward, weight)
        Estimator.teach(self, query, slot, reward, weight)
        if self.is_due(0):
            with gil:
                self.train()
        return 0

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        if self.memory.amend(ticket[0], new):
            self.tally(slot).rewards += self.scaled(new) - self.scaled(old)

    cdef int train(self) except -1:
        serials = self.heads[:self.used, 0]
        slots = np.argsort(serials)[np.count_nonzero(serials == 0):].astype(np.int32)
        which, rewards, weights, contexts = self.memory.recall(serials[slots])
        low, high = usual_range(rewards)
        trained, taught, embeddings = self.trainer.train(
            self.memory.weight_array(), len(slots),
            lambda arms: self.export(slots[arms])[:, self.table.head_size:],
            which, np.clip((rewards - low) / (high - low), 0, 1), weights, contexts,
            self.memory.seed(),
        )
        embeddings = np.ascontiguousarray(embeddings, float)
        cdef Py_ssize_t size = self.units + 2, row
        cdef const double* source = doubles(embeddings, len(taught) * size)
        for row, slot in enumerate(slots[taught].tolist()):
            memcpy(self.table.bodies[<int>slot], source + row * size, 8 * size)
        self.memory.renew(trained)
        self.common[<int>LOWEST], self.common[<int>HIGHEST], self.index = low, high, None
        return self.recount(slots[which].astype(np.int64), rewards, weights, contexts)

    cdef int recount(self, slots, rewards, weights, contexts) except -1:
        """Places every item anew, and tallies these events against the new towers."""
        cdef Py_ssize_t rows = len(slots), row
        cdef const cnp.int64_t* shown = longs(slots, rows)
        cdef const double* reward = doubles(rewards, rows)
        cdef const double* weight = doubles(weights, rows)
        cdef const double* context = doubles(contexts, rows * self.inputs)
        cdef Query* query = &self.work.query
        cdef int slot
        with nogil:
            for slot in range(self.used):
                self.place(slot)
                self.tally(slot).weight = self.tally(slot).rewards = self.tally(slot).expected = 0
            for row in range(rows):
                query.context = context + row * self.inputs
                self.read(query)
                self.learn(query, shown[row], reward[row], weight[row])
        return 0

    def export_common(self):
        return self.memory.in_use(self.common[<int>CLOCK]).copy()

    def adopt_common(self, common):
        self.memory.adopt(common, self.heads[:self.used, 0])
        self.index = None
        self.place(0)

    cdef tuple indexed(self, Pool everyone):
        cdef float* row
        cdef const double* vector
        cdef int place, j
        if self.index is None or self.index[0] is not everyone:
            vectors = np.empty((everyone.count, self.units), np.float32)
            row = <float*>data(vectors, cnp.NPY_FLOAT32, vectors.size)
            for place in range(everyone.count):
                vector = self.vector(everyone.slots[place])
                for j in range(self.units):
                    row[j] = <float>vector[j]
                row[0] += <float>vector[self.units]
                row += self.units
            self.index = everyone, vectors, arm_array(everyone.arms)
        return self.index


def embed(Entry policy not None, contexts):
    """The vectors of these users and of all known arms, and those arms, at one instant."""
    cdef Workspace work = policy.borrow(None, False)
    cdef Py_ssize_t rows = len(contexts), row, j
    cdef Towers towers = policy.estimator
    cdef const double* context = doubles(contexts, rows * towers.inputs)
    users = np.empty((rows, towers.units), np.float32)
    cdef float* out = <float*>data(users, cnp.NPY_FLOAT32, users.size)
    policy.gate.enter(False, True)
    try:
        towers = policy.estimator
        _, items, arms = towers.indexed(policy.roster.pool(None))
        for row in range(rows):
            work.query.context = context + row * towers.inputs
            towers.read(&work.query)
            for j in range(towers.units):
                out[row * towers.units + j] = <float>work.query.scratch[j]
    finally:
        policy.gate.leave(False)
    policy.spare = work
    return users, items, arms
