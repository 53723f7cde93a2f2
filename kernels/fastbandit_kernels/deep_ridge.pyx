"""A normal posterior on a network's last layer, which is retrained now and then on recent events.

Common numbers are a Posterior's, then a Memory's.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.estimator cimport CLOCK, Workspace
from fastbandit_kernels.loops cimport OWN_FIELDS
from fastbandit_kernels.memory cimport Memory
from fastbandit_kernels.posterior cimport POSTERIOR_COMMON, Posterior
from fastbandit_kernels.records cimport Batch, Query
from fastbandit_kernels.ridge cimport fields_of
from fastbandit_kernels.trunk cimport Trunk

import numpy as np

cnp.import_array()

cdef enum:
    SERIAL = OWN_FIELDS  # in an arm's head
    LEAST = 32  # events between refits


@cython.final
cdef class DeepRidge(Posterior):
    cdef object trainer
    cdef Trunk trunk
    cdef Memory memory

    def __init__(self, trainer, double l2, double alpha, Py_ssize_t memory):
        self.trainer, self.trunk = trainer, Trunk(trainer.sizes)
        Posterior.__init__(self, self.trunk.outputs, True, l2, None, alpha)
        self.inputs, self.scratch = self.trunk.inputs, self.trunk.scratch
        self.memory = Memory(self, POSTERIOR_COMMON, self.trunk.size, memory)
        self.entangled = self.fallible = True
        self.ticket_size = 1

    cdef int reseed(self, Stream key) except -1:
        if self.memory.restart(key):
            self.trunk.start(self.memory.weights, key)
        return 0

    cdef int discard(self, int slot) except -1:
        fields_of(&self.table, slot)[<int>SERIAL] = 0
        return 0

    cdef void read(self, Query* query) noexcept nogil:
        cdef const double* given = query.context
        query.context = self.trunk.forward(self.memory.weights, given, query.scratch)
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

    cdef int ready(self) except -1:
        self.trainer.ready()
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return self.memory.is_due(rows, LEAST)

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        self.memory.keep(fields_of(&self.table, slot) + <int>SERIAL, query, reward, weight)
        Posterior.teach(self, query, slot, reward, weight)
        if self.memory.is_due(0, LEAST):
            with gil:
                self.refit()
        return 0

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        if self.memory.amend(ticket[0], new):
            self.correct(query, slot, old, new, 1)

    cdef int refit(self) except -1:
        """Trains the network, and then learns every arm's posterior afresh on its new outputs."""
        slots = np.arange(self.shared, self.used, dtype=np.int32)
        heads = self.heads[self.shared:self.used]
        serials = heads[:, self.table.padded + SERIAL].copy()
        which, rewards, weights, contexts = self.memory.recall(serials)
        trained = np.array(self.trainer.refit(
            self.memory.weight_array(), heads[:, :self.table.width], which, rewards - self.centre,
            weights, contexts, self.memory.seed(),
        ), float)

        cdef Posterior draft = Posterior(self.trunk.outputs, True, self.l2, None, self.alpha)
        draft.margin, draft.least_weight = self.margin, self.least_weight
        draft.adopt(draft.export(np.zeros(len(slots), np.int32)), True)
        self.teach_draft(draft, trained, which, rewards, weights, contexts)
        records = draft.export(np.arange(1, 1 + len(slots), dtype=np.int32))
        records[:, self.table.padded + SERIAL] = serials
        self.put(slots, records)
        self.memory.renew(trained)
        self.rewards()[0] = draft.rewards()[0]
        self.restart()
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

    def export_common(self):
        return self.memory.in_use(self.common[<int>CLOCK]).copy()

    def adopt_common(self, common):
        self.memory.adopt(common, self.heads[:self.used, self.table.padded + SERIAL])
        self.restart()
