"""For a network that is retrained now and then: its weights, and the recent events to train on.

They end an estimator's common numbers: the fields below, the weights, then a ring of rows of
serial, reward, weight and context. An event names its arm by a serial number, which outlasts
saving and is never given out again; 0 is none.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fmod
from libc.string cimport memcpy

from fastbandit_kernels.estimator cimport CLOCK, Estimator

import numpy as np

cnp.import_array()

cdef enum:
    SERIALS = 0  # given out so far
    TRAINED = 1  # the clock at the last training
    KEY = 2  # for drawing minibatches
    FIELDS = 3


@cython.final
cdef class Memory:
    def __init__(
        self, Estimator owner not None, Py_ssize_t start, Py_ssize_t weights, Py_ssize_t capacity
    ):
        """Makes the owner's common numbers, of which those before `start` are its own."""
        self.inputs, self.capacity = owner.inputs, capacity
        self.weights_at, self.events_at = start + FIELDS, start + FIELDS + weights
        owner.shape_common(self.events_at + capacity * (3 + self.inputs))
        self.common_array, self.common = owner.common_array, owner.common
        self.fields, self.weights = self.common + start, self.common + self.weights_at

    cdef bint restart(self, Stream key) noexcept:
        """Whether nothing has been learnt, so that the weights may be drawn again."""
        if self.common[<int>CLOCK]:
            return False
        self.fields[<int>KEY] = key >> 12
        return True

    cdef void enrol(self, double* serial) noexcept nogil:
        if not serial[0]:
            serial[0] = self.fields[<int>SERIALS] = self.fields[<int>SERIALS] + 1

    cdef void keep(self, double* serial, Query* query, double reward, double weight) noexcept nogil:
        self.enrol(serial)
        self.common[<int>CLOCK] += 1
        cdef double* event = self.event(self.common[<int>CLOCK])
        event[0], event[1], event[2] = serial[0], reward, weight
        memcpy(event + 3, query.context, 8 * self.inputs)

    cdef bint is_due(self, double rows, double least) noexcept nogil:
        """Whether, after this many more, events will have grown by an eighth and by `least`."""
        cdef double last = self.fields[<int>TRAINED]
        return self.common[<int>CLOCK] + rows >= last + max(
            least, min(last, <double>self.capacity) / 8
        )

    cdef bint amend(self, double ticket, double reward) noexcept nogil:
        """Returns whether the event came after the last training or took part in it."""
        if ticket > max(self.common[<int>CLOCK] - self.capacity, 0.0):
            self.event(ticket)[1] = reward
        return ticket > self.fields[<int>TRAINED] - self.capacity

    cdef tuple recall(self, serials):
        """The events of the arms with these serials: which arm, rewards, weights and contexts."""
        events = self.in_use(self.common[<int>CLOCK])[self.events_at:].reshape(-1, 3 + self.inputs)
        by_serial = np.argsort(serials)
        which = by_serial[np.searchsorted(serials[by_serial], events[:, 0]) % len(serials)]
        kept = np.flatnonzero(serials[which] == events[:, 0])
        return which[kept], *[events[:, columns][kept] for columns in (1, 2, slice(3, None))]

    cdef object weight_array(self):
        return self.common_array[self.weights_at:self.events_at]

    cdef tuple seed(self):
        return int(self.fields[<int>KEY]), int(self.common[<int>CLOCK])

    cdef int renew(self, trained) except -1:
        self.weight_array()[:] = trained
        self.fields[<int>TRAINED] = self.common[<int>CLOCK]
        return 0

    cdef object in_use(self, double clock):
        """The common numbers that are in use after this many events."""
        if not 0 <= clock < 1e15:
            raise ValueError(f"expected a count of events, got {clock}")
        cdef Py_ssize_t events = <Py_ssize_t>min(clock, <double>self.capacity)
        return self.common_array[:self.events_at + events * (3 + self.inputs)]

    cdef int adopt(self, common, serials) except -1:
        """Takes in the common numbers that were in use, given the arms' serials."""
        own = self.in_use(common[<int>CLOCK])
        if common.shape != own.shape:
            raise ValueError(f"expected {len(own)} shared numbers, got {len(common)}")
        counts = np.append(serials, common[self.weights_at - FIELDS:self.weights_at])
        if not ((counts >= 0) & (counts <= 2.0 ** 52)).all():
            raise ValueError("a serial number or a count is out of range")
        rewards, weights = common[self.events_at:].reshape(-1, 3 + self.inputs)[:, 1:3].T
        if not ((abs(rewards) <= 1e30) & (weights > 0) & (weights <= 1e30)).all():
            raise ValueError("a remembered event's reward or weight is out of range")
        own[:] = common
        return 0

    cdef double* event(self, double number) noexcept nogil:
        cdef Py_ssize_t row = <Py_ssize_t>fmod(number - 1, self.capacity)
        return self.common + self.events_at + row * (3 + self.inputs)
