"""A normal posterior on a network's last layer, which is retrained now and then on recent events.

Common numbers are a Posterior's, the fields below, the trunk's weights, and the remembered events.
An event names its arm by a serial number, which outlasts saving and is never given out again.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fmod
from libc.string cimport memcpy

from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.estimator cimport CLOCK, Workspace
from fastbandit_kernels.loops cimport OWN_FIELDS
from fastbandit_kernels.posterior cimport POSTERIOR_COMMON, Posterior
from fastbandit_kernels.records cimport Batch, Query
from fastbandit_kernels.ridge cimport fields_of
from fastbandit_kernels.trunk cimport Trunk

import numpy as np

cnp.import_array()

cdef enum:
    SERIAL = OWN_FIELDS  # in an arm's head; 0 for none
    SERIALS = POSTERIOR_COMMON  # given out so far
    REFITTED = POSTERIOR_COMMON + 1  # the clock at the last refit
    KEY = POSTERIOR_COMMON + 2  # for drawing minibatches
    WEIGHTS = POSTERIOR_COMMON + 3


@cython.final
cdef class DeepRidge(Posterior):
    cdef object trainer
    cdef Trunk trunk
    cdef Py_ssize_t memory
    cdef Py_ssize_t events_at  # a ring of rows: serial, reward, weight, context

    def __init__(self, trainer, double l2, double alpha, Py_ssize_t memory):
        self.trainer, self.trunk, self.memory = trainer, Trunk(trainer.sizes), memory
        Posterior.__init__(self, self.trunk.outputs, True, l2, None, alpha)
        self.inputs, self.scratch = trainer.sizes[0], self.trunk.scratch
        self.events_at = WEIGHTS + self.trunk.size
        self.shape_common(self.events_at + memory * (3 + self.inputs))
        self.entangled = self.fallible = True
        self.ticket_size = 1

    cdef int reseed(self, Stream key) except -1:
        if not self.common[<int>CLOCK]:
            self.trunk.start(self.common + <int>WEIGHTS, key)
            self.common[<int>KEY] = key >> 12
        return 0

    cdef int discard(self, int slot) except -1:
        fields_of(&self.table, slot)[<int>SERIAL] = 0
        return 0

    cdef void read(self, Query* query) noexcept nogil:
        cdef const double* given = query.context
        query.context = self.trunk.forward(self.common + <int>WEIGHTS, given, query.scratch)
        Posterior.read(self, query)
        query.context = given

    cdef int sift_samples(
        self, Query* query, const Stream* streams, const int* logged
    ) noexcept nogil:
        return -1

    cdef bint foresee_samples(
        self, Query* query, const Stream* streams, int* places
    ) noexcept nogil:
        return False

    cdef inline double* event(self, double number) noexcept nogil:
        cdef Py_ssize_t row = <Py_ssize_t>fmod(number - 1, self.memory)
        return self.common + self.events_at + row * (3 + self.inputs)

    cdef inline double next_refit(self) noexcept nogil:
        cdef double last = self.common[<int>REFITTED]
        return last + max(32.0, min(last, <double>self.memory) / 8)

    cdef int ready(self) except -1:
        self.trainer.ready()
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return self.common[<int>CLOCK] + rows >= self.next_refit()

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        cdef double* serial = fields_of(&self.table, slot) + <int>SERIAL
        if not serial[0]:
            serial[0] = self.common[<int>SERIALS] = self.common[<int>SERIALS] + 1
        self.common[<int>CLOCK] += 1
        cdef double* event = self.event(self.common[<int>CLOCK])
        event[0], event[1], event[2] = serial[0], reward, weight
        memcpy(event + 3, query.context, 8 * self.inputs)
        Posterior.teach(self, query, slot, reward, weight)
        if self.common[<int>CLOCK] >= self.next_refit():
            with gil:
                self.refit()
        return 0

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        if ticket[0] > max(self.common[<int>CLOCK] - self.memory, 0.0):
            self.event(ticket[0])[1] = new
        if ticket[0] > self.common[<int>REFITTED] - self.memory:
            self.correct(query, slot, old, new, 1)

    cdef int refit(self) except -1:
        """Trains the network, and then learns every arm's posterior afresh on its new outputs."""
        slots = np.arange(self.shared, self.used, dtype=np.int32)
        heads = self.heads[self.shared:self.used]
        serials = heads[:, self.table.padded + SERIAL].copy()
        events = self.export_events()
        by_serial = np.argsort(serials)
        which = by_serial[np.searchsorted(serials, events[:, 0], sorter=by_serial) % len(slots)]
        kept = np.flatnonzero(serials[which] == events[:, 0])
        events, which = events[kept], which[kept]
        rewards, weights, contexts = [
            np.ascontiguousarray(events[:, columns]) for columns in (1, 2, slice(3, None))
        ]
        seed = int(self.common[<int>KEY]), int(self.common[<int>CLOCK])
        trained = np.array(self.trainer.refit(
            self.common_array[WEIGHTS:self.events_at], heads[:, :self.table.width], which, rewards,
            weights, contexts, seed,
        ), float)

        cdef Posterior draft = Posterior(self.trunk.outputs, True, self.l2, None, self.alpha)
        draft.adopt(draft.export(np.zeros(len(slots), np.int32)), True)
        self.teach_draft(draft, trained, which, rewards, weights, contexts)
        records = draft.export(np.arange(1, 1 + len(slots), dtype=np.int32))
        records[:, self.table.padded + SERIAL] = serials
        self.put(slots, records)
        self.common_array[WEIGHTS:self.events_at] = trained
        self.rewards()[0], self.common[<int>REFITTED] = draft.rewards()[0], self.common[<int>CLOCK]
        self.refresh()
        return 0

    cdef int teach_draft(
        self, Posterior draft, trained, which, rewards, weights, contexts
    ) except -1:
        cdef Py_ssize_t rows = len(which), units = self.trunk.outputs, row, start = 0
        cdef Workspace work = Workspace(self)
        features, order = np.empty((rows, units)), np.argsort(which, kind="stable").astype(np.int32)
        counts = np.bincount(which).astype(np.int32)
        cdef Batch batch = Batch(
            doubles(features, rows * units), doubles(rewards, rows), doubles(weights, rows)
        )
        cdef const double* network = doubles(trained, self.trunk.size)
        cdef const double* context = doubles(contexts, rows * self.inputs)
        cdef const int* ordered = ints(order, rows)
        cdef const int* count = ints(counts, len(counts))
        cdef int arm, arms = len(counts)
        with nogil:
            for row in range(rows):
                memcpy(
                    <double*>batch.contexts + row * units,
                    self.trunk.forward(network, context + row * self.inputs, work.query.scratch),
                    8 * units,
                )
            for arm in range(arms):
                draft.learn_rows(&work.query, 1 + arm, &batch, ordered + start, count[arm])
                start += count[arm]
            draft.pool(&batch, rows)
        return 0

    cdef object export_events(self):
        return self.common_array[self.events_at:self.size_at(self.common[<int>CLOCK])].reshape(
            -1, 3 + self.inputs
        )

    cdef Py_ssize_t size_at(self, double clock) except -1:
        """Of the common numbers in use."""
        if not 0 <= clock < 1e15:
            raise ValueError(f"expected a count of events, got {clock}")
        return self.events_at + <Py_ssize_t>min(clock, <double>self.memory) * (3 + self.inputs)

    def export_common(self):
        return self.common_array[:self.size_at(self.common[<int>CLOCK])].copy()

    def adopt_common(self, common):
        self.common_array[:self.size_at(common[<int>CLOCK])] = common
        self.refresh()
