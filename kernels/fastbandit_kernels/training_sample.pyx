"""A sample of the events that a policy has learnt, so that it is never judged on them.

Events are sampled by their number, so most cost only a count. Older ones are kept ever more
sparsely, and the sample grows with the logarithm of their number.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memcpy, memmove

from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport scramble
from fastbandit_kernels.fingerprints cimport (
    hash_context, hash_id, hash_outcome, id_label, open_outcome
)

import numpy as np

cnp.import_array()

cdef enum:
    DENSITY = 512  # neighbours in the sample lie about 1/DENSITY of their age apart
    LONGEST_STEP = 64  # between the newest ones
    FIELDS = 4  # of a Sampled


cdef inline int64_t step_at(int64_t learnt, int64_t age) noexcept:
    return max(min(learnt // DENSITY, <int64_t>LONGEST_STEP), age // DENSITY, 1)


cdef inline int64_t step_from(int64_t number, int64_t learnt, int64_t age) noexcept:
    """Uneven, or the sample could fall between every second or tenth row of a log."""
    cdef int64_t step = step_at(learnt, age)
    return step + <int64_t>(scramble(number) & 1) * (step > 1)


@cython.final
cdef class TrainingSample:
    def __init__(self, rows=None):
        """`rows` are what `export` gave."""
        if rows is None:
            return
        if not is_exported(rows):
            raise ValueError("expected a sample of training events, in the order of their numbers")
        whole = rows.astype(np.int64)
        cdef const Sampled* given = <Sampled*>longs(whole, whole.size)
        cdef Py_ssize_t count = len(whole) - 1
        self.learnt = self.due = given[count].number
        self.is_partial = whole[count, 1]
        if count:
            self.kept = resized(self.kept, count)
            memcpy(self.kept, given, count * sizeof(Sampled))
            self.count, self.capacity = count, count
            self.due = given[count - 1].number + step_from(given[count - 1].number, self.learnt, 0)

    def __dealloc__(self):
        PyMem_Free(self.kept)

    def __len__(self):
        return self.count

    def export(self):
        """A row of doubles for each sampled event, and a last: `learnt`, `is_partial`, 0, 0."""
        rows = np.zeros((self.count + 1, FIELDS), np.int64)
        if self.count:
            memcpy(longs(rows, rows.size), self.kept, self.count * sizeof(Sampled))
        rows[self.count, :2] = self.learnt, self.is_partial
        return rows.astype(float)

    def note_rows(self, arms, which, rewards, contexts, weights, offers=None):
        """Counts a batch, whose row i showed arms[which[i]]. Rows of weight 0 are not sampled.

        With a log's `offers`, which[i] is a place in that row's pool.
        """
        cdef Py_ssize_t rows = len(which), width = contexts.shape[1]
        cdef const int* code = ints(which, rows)
        cdef const double* reward = doubles(rewards, rows)
        cdef const double* context = doubles(contexts, rows * width)
        cdef const double* weight = NULL if weights is None else doubles(weights, rows)
        cdef int64_t first = self.learnt, row = max(self.due - first, 0)
        cdef Fingerprint event
        cdef const int* pool = NULL
        cdef const int* members = NULL
        cdef const cnp.int64_t* offsets = NULL
        cdef int shown
        if offers is not None:
            pool, members = ints(offers.pool, rows), ints(offers.members, len(offers.members))
            offsets = longs(offers.offsets, len(offers.offsets))
        self.learnt += rows
        while row < rows:
            if weight and not weight[row]:
                row += 1
                continue
            event.context, event.label = hash_context(context + row * width, width), 0
            shown = members[offsets[pool[row]] + code[row]] if pool else code[row]
            event.outcome = hash_outcome(hash_id(arms[shown]), reward[row])
            self.keep(first + row, event)
            self.due = first + row + step_from(first + row, self.learnt, 0)
            row += step_from(first + row, self.learnt, rows - row)

    def label_since(self, int64_t first, labels_of):
        """Labels the events from this number on. `labels_of` takes their numbers less `first`."""
        cdef Py_ssize_t start = self.count, i
        while start and self.kept[start - 1].number >= first:
            start -= 1
        numbers = [self.kept[i].number - first for i in range(start, self.count)]
        labels = labels_of(np.array(numbers, np.int64))
        cdef const int64_t* label = <int64_t*>longs(labels, len(numbers))
        for i in range(start, self.count):
            self.kept[i].event.label = label[i - start]

    def extend(self, TrainingSample other not None, int64_t since=0):
        """Counts the other's events, from this number on, as learnt after its own."""
        cdef int64_t shift = self.learnt - since
        cdef Py_ssize_t i
        self.learnt = self.due = max(other.learnt + shift, self.learnt)
        self.is_partial |= other.is_partial
        for i in range(other.count):
            if other.kept[i].number >= since:
                self.keep(other.kept[i].number + shift, other.kept[i].event)

    cdef int take(
        self, object arm, const double* context, Py_ssize_t width, double reward, object id
    ) except -1:
        cdef int64_t shown = hash_id(arm), number = self.learnt - 1
        cdef Fingerprint event = Fingerprint(
            hash_context(context, width),
            hash_outcome(shown, reward) if reward == reward else open_outcome(shown),
            0 if id is None else id_label(id),
        )
        self.due = number + step_from(number, self.learnt, 0)
        return self.keep(number, event)

    cdef int keep(self, int64_t number, Fingerprint event) except -1:
        cdef Py_ssize_t room
        if self.count == self.capacity:
            self.thin()
            room = self.count + self.count // 4 + 16
            self.kept = resized(self.kept, room)
            self.capacity = room
        self.kept[self.count].number, self.kept[self.count].event = number, event
        self.count += 1
        return 0

    cdef void thin(self) noexcept:
        """Drops each event that is too near a newer one for its age. The oldest always stays."""
        if self.count < DENSITY:
            return
        cdef Py_ssize_t last = self.count - 1, i
        cdef int64_t gap
        for i in reversed(range(self.count - 1)):
            gap = self.kept[last].number - self.kept[i].number
            # A gap grows by doubling, so it starts at two thirds of the step to average a whole.
            if i == 0 or 3 * gap >= 2 * step_at(self.learnt, self.learnt - self.kept[i].number):
                last -= 1
                self.kept[last] = self.kept[i]
        self.count -= last
        memmove(self.kept, self.kept + last, self.count * sizeof(Sampled))


cdef bint is_exported(object rows) except -1:
    if rows.shape[1:] != (FIELDS,) or not len(rows):
        return False
    cdef const double* cell = doubles(rows, rows.size)
    cdef Py_ssize_t i, size = rows.size
    cdef bint is_sound = True
    for i in range(size):
        is_sound &= 0 <= cell[i] < 2.0 ** 53
    for i in range(1, size // FIELDS):
        is_sound &= cell[i * FIELDS] >= cell[(i - 1) * FIELDS] + 1
    return is_sound


cdef Sampled* resized(Sampled* memory, Py_ssize_t count) except NULL:
    memory = <Sampled*>PyMem_Realloc(memory, count * sizeof(Sampled))
    if memory == NULL:
        raise MemoryError
    return memory
