"""What a policy believes about its arms: a table of records, and the ways to read and teach it.

Methods that take a Query run without the GIL. Those that read may run in many threads at once.
"""

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

from fastbandit_kernels.arrays cimport aligned, doubles, ints
from fastbandit_kernels.records cimport head_of, set_candidates

import numpy as np

cnp.import_array()

MAX_MODEL_BYTES = 16 << 30


def aligned_empty(Py_ssize_t rows, Py_ssize_t columns):
    """An array of doubles that starts on a cache line."""
    memory = np.empty(rows * columns + 8)
    cdef Py_ssize_t skip = aligned(memory) - doubles(memory, len(memory))
    return memory[skip:skip + rows * columns].reshape(rows, columns)


cdef class Estimator:
    def __cinit__(self):
        self.freed, self.storage = [], []
        self.lowest_reward, self.highest_reward = -INFINITY, INFINITY
        self.cost = 8

    def __dealloc__(self):
        PyMem_Free(self.table.bodies)

    cdef int shape(self, Py_ssize_t head_size, Py_ssize_t body_size, int priors) except -1:
        """Sets the size of a record and makes the priors' slots, for the subclass to fill."""
        self.table.head_size, self.table.body_size = head_size, body_size
        self.reserve(priors)
        self.shared = self.used = priors
        return 0

    cdef int reserve(self, Py_ssize_t count) except -1:
        """Makes sure that this many claims will succeed."""
        cdef Py_ssize_t wanted = self.used + count - len(self.freed), most
        if wanted > self.capacity:
            most = self.most_slots(wanted)
            count = min(max(wanted, 2 * self.capacity), most) - self.capacity
            # One large chunk gets huge pages, and costs nothing until it is written.
            self.extend(aligned_empty(count, self.table.body_size), 0)
        return 0

    cdef Py_ssize_t most_slots(self, Py_ssize_t wanted) except -1:
        most = MAX_MODEL_BYTES // (8 * (self.table.head_size + self.table.body_size))
        if wanted > most:
            raise ValueError(
                f"a model may take {MAX_MODEL_BYTES >> 30} GiB, which holds {most - 1:,} trained "
                "arms of this size: remove old arms or use fewer features"
            )
        return most

    cdef int extend(self, object chunk, Py_ssize_t skip) except -1:
        """Adds a slot for each row of chunk. Its body starts `skip` numbers into the row."""
        cdef Py_ssize_t capacity = self.capacity + len(chunk), step = chunk.shape[1], row
        cdef double* start = doubles(chunk, len(chunk) * step)
        heads = aligned_empty(capacity, self.table.head_size)
        cdef double* moved = doubles(heads, heads.size)
        cdef void* bodies = PyMem_Realloc(self.table.bodies, capacity * sizeof(double*))
        if bodies == NULL:
            raise MemoryError
        self.table.bodies = <double**>bodies
        self.storage.append(chunk)
        for row in range(len(chunk)):
            self.table.bodies[self.capacity + row] = start + row * step + skip
        if self.used:
            memcpy(moved, self.table.heads, self.used * self.table.head_size * sizeof(double))
        self.heads, self.table.heads, self.capacity = heads, moved, capacity
        return 0

    cdef int claim(self) except -1:
        """A slot of undefined content. Give it back through `freed`."""
        if self.freed:
            return self.freed.pop()
        self.reserve(1)
        self.used += 1
        return self.used - 1

    cdef void copy_record(self, int slot, const Table* source, int source_slot) noexcept nogil:
        memcpy(head_of(&self.table, slot), head_of(source, source_slot), 8 * source.head_size)
        memcpy(self.table.bodies[slot], source.bodies[source_slot], 8 * source.body_size)

    def export(self, slots):
        """The records in these slots, one a row. The layout is the same on every CPU."""
        cdef Py_ssize_t head = self.table.head_size, body = self.table.body_size, row
        cdef const int* slot = ints(slots, len(slots))
        records = aligned_empty(len(slots), head + body)
        cdef double* out = doubles(records, records.size)
        cdef Py_ssize_t count = len(slots)
        with nogil:
            for row in range(count):
                memcpy(out + row * (head + body), head_of(&self.table, slot[row]), 8 * head)
                memcpy(out + row * (head + body) + head, self.table.bodies[slot[row]], 8 * body)
        return records

    def adopt(self, records, bint keep):
        """Gives a new estimator exported records, with `keep` their memory. Returns the slots."""
        cdef Py_ssize_t head = self.table.head_size, size = head + self.table.body_size, row
        if records.shape != (len(records), size) or self.used != self.capacity:
            raise ValueError(f"expected records of {size} numbers, got shape {records.shape}")
        self.most_slots(self.used + len(records))
        if not keep:
            records, given = aligned_empty(len(records), size), records
            records[...] = given
        cdef const double* source = doubles(records, records.size)
        self.extend(records, head)
        for row in range(len(records)):
            memcpy(head_of(&self.table, self.used + row), source + row * size, 8 * head)
        self.used += len(records)
        return range(self.used - len(records), self.used)

    def merge_records(self, list records, base):
        """base + Σ(each - base), row by row; or None if some row has not grown from base's."""
        raise TypeError(f"{type(self).__name__} models can't be merged")

    cdef void read(self, Query* query) noexcept nogil:
        """Takes in query.context; it comes before anything else that depends on the context."""

    cdef void estimate(self, Query* query) noexcept nogil:
        """Fills mean and spread for every candidate."""

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        """Lists as leaders all that might have the top mean + alpha·spread, with that score."""
        cdef int place
        self.estimate(query)
        for place in range(query.count):
            query.leaders[place] = place
            query.score[place] = query.mean[place] + (alpha * query.spread[place] if alpha else 0)
        query.leader_count = query.count

    cdef bint is_beaten(self, Query* query, double alpha, int place) noexcept nogil:
        """An optional shortcut: True only if another candidate scores above this one."""
        return False

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        """An optional shortcut: how many rows, from query.context on, surely go to another arm
        than the logged one. -1 if it has no such shortcut."""
        return -1

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        """An optional shortcut: fills in clear winners for up to BLOCK rows from query.context."""

    cdef double sample(self, const Query* query, int place, Stream stream) noexcept nogil:
        """A draw from one candidate's posterior, on any rising scale."""
        return NAN

    cdef int sample_chances(self, Query* query, double* chances) except -1:
        """How often each candidate's draw is the largest."""
        raise TypeError(f"{type(self).__name__} has no posterior to sample")

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        """Learns one event. The weight is positive, and the caller keeps total_weight."""

    cdef void correct(self, Query* query, int slot, double change) noexcept nogil:
        """Adds `change` to the reward of an event that was learnt with weight 1."""

    cdef void learn_rows(
        self, Query* query, int slot, const Batch* batch, const int* rows, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i, row
        for i in range(count):
            row = rows[i]
            if batch.weights == NULL or batch.weights[row] > 0:
                query.context = batch.contexts + row * self.table.features
                self.read(query)
                self.learn(
                    query, slot, batch.rewards[row], batch.weights[row] if batch.weights else 1
                )


cdef class Workspace:
    """The memory behind one Query."""

    def __cinit__(self, Estimator estimator not None):
        cdef Py_ssize_t padded = estimator.table.padded
        self.for_context = np.zeros(7 * padded + 16)
        self.query.x = aligned(self.for_context)
        self.query.work = self.query.x + padded
        self.context = self.query.work + 4 * padded
        self.query.nonzero_at = <int*>(self.context + padded)

    cdef Query* offer(self, const int* slots, int count) except NULL:
        """Makes room for these candidates, and sets them."""
        cdef Py_ssize_t room = 2 * <Py_ssize_t>count
        if count > self.room:
            self.for_candidates = np.empty(6 * room + 16)
            self.room = room
            self.query.mean = aligned(self.for_candidates)
            self.query.spread = self.query.mean + room
            self.query.score = self.query.spread + room
            self.chances = self.query.score + room
            self.query.leaders = <int*>(self.chances + room)
            self.spare_ints = self.query.leaders + room
        set_candidates(&self.query, slots, count)
        return &self.query
