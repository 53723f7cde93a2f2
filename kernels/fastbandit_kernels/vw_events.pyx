"""The events read from Vowpal Wabbit's files, in any format, and counts of what was not read."""

cimport cython
from cpython.array cimport array

from fastbandit_kernels.checks cimport is_usable
from fastbandit_kernels.growing cimport push_double, push_int
from fastbandit_kernels.vw_features cimport Rows


@cython.final
cdef class Faults:
    """How many events had one, and the cause, path and line of the first."""

    cdef add(self, tuple fault):
        self.count += 1
        self.first = self.first or fault


@cython.final
cdef class Events:
    """An event's features go into `rows`. Then `add`, `drop` or `discard` ends it."""

    def __cinit__(self):
        self.rows, self.skipped, self.malformed = Rows(), Faults(), Faults()
        self.arms, self.pools, self.pool_codes, self.originals = {}, [], {}, {}
        self.shown, self.offered = array("i"), array("i")
        self.rewards, self.probabilities = array("d"), array("d")

    cpdef int code_of_pool(self, tuple pool) except -1:
        code = self.pool_codes.get(pool)
        if code is None:
            code = self.pool_codes[pool] = len(self.pools)
            self.pools.append(pool if len(set(pool)) == len(pool) else self.told_apart(pool))
        return code

    cdef tuple told_apart(self, tuple pool):
        """Identical actions stay separate arms, since a probability is for only one of them."""
        cdef dict counts = {}
        cdef list names = []
        if type(pool[0]) is int:  # a --cb line names one action twice
            return tuple(dict.fromkeys(pool))
        for arm in pool:
            counts[arm] = count = counts.get(arm, 0) + 1
            names.append(arm if count == 1 else f"{arm} #{count}")
            if count > 1:
                self.originals[names[len(names) - 1]] = arm
        return tuple(names)

    cpdef add(self, arm, int pool, double cost, double probability):
        """The probability must be above 0."""
        push_double(self.probabilities, self.checked(cost, probability))
        push_int(self.shown, self.arms.setdefault(arm, len(self.arms)))
        push_int(self.offered, pool)
        push_double(self.rewards, 0 - cost)  # unlike -cost, never -0.0
        self.rows.end_row()
        if self.flaw is not None:
            self.malformed.add(self.flaw)
        self.flaw = self.rejection = None

    cdef double checked(self, double cost, double probability) except -1:
        """Returns the probability, cut down to 1 as Vowpal Wabbit does."""
        if not is_usable(cost):
            raise ValueError(f"expected a cost no larger than 1e30, got {cost}")
        if probability > 1:
            self.flag(f"expected a probability of at most 1, got {probability}")
        return min(probability, 1)

    cdef flag(self, cause):
        """Notes that the event is malformed, though Vowpal Wabbit reads it."""
        self.flaw = self.flaw or (cause, self.path, self.line)

    cpdef reject(self, cause):
        """Notes why the event is skipped, should it be dropped."""
        self.rejection = self.rejection or (cause, self.path, self.line)

    cpdef drop(self):
        """Counts the event as skipped if it was rejected, and otherwise as unlabelled."""
        if self.rejection is None:
            self.unlabelled += 1
        else:
            self.skipped.add(self.rejection)
        self.discard()

    cpdef discard(self):
        self.rows.drop_row()
        self.flaw = self.rejection = None
