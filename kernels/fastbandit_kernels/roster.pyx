"""Which slot holds each arm. An arm that has learnt nothing points at a shared prior."""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.string cimport memcmp

from fastbandit_kernels.codes cimport as_arms, refuse_item_features
from fastbandit_kernels.records cimport head_of
from fastbandit_kernels.shortcuts cimport Shortcut, prefetch, shortcut_for

cdef enum:
    AHEAD = 32  # candidates that are looked up together
    MANY = 4096  # arms, which no longer stay in the nearest caches


@cython.final
cdef class Seat:
    pass


@cython.final
@cython.no_gc
cdef class Pool:
    """Checked candidates and their slots, good until a slot changes hands."""

    def __dealloc__(self):
        PyMem_Free(self.slots)


@cython.final
cdef class Roster:
    def __cinit__(
        self, Estimator estimator not None, dict priors not None, bint closed,
        bint has_item_features,
    ):
        self.estimator, self.priors, self.closed, self.seats = estimator, priors, closed, {}
        self.has_item_features = has_item_features

    cdef tuple listed(self, object candidates):
        """The user's candidates as a tuple of plain arms. It may run their code: call it first."""
        cdef Py_ssize_t count
        if candidates is None:
            return None
        if self.latest is not None and (type(candidates) is list or type(candidates) is tuple):
            count = PySequence_Fast_GET_SIZE(candidates)
            if count == self.latest.count and not memcmp(
                PySequence_Fast_ITEMS(candidates),
                PySequence_Fast_ITEMS(self.latest.arms),
                count * sizeof(PyObject*),
            ):
                return self.latest.arms
        if self.has_item_features:
            refuse_item_features(candidates)
        return as_arms(candidates, "candidates")

    cdef Pool pool(self, tuple arms):
        """The pool of these arms, or of every known arm for None."""
        if arms is None:
            if not self.seats:
                raise ValueError("this policy has no arms yet: pass candidates, or call add_arms")
            if self.everyone is None:
                self.everyone = self.build_pool(tuple(self.seats))
            return self.everyone
        if self.latest is None or self.latest.arms is not arms:
            self.latest = self.build_pool(arms)
        return self.latest

    cdef Pool build_pool(self, tuple arms):
        if not arms:
            raise ValueError("candidates must list at least one arm, got none")
        cdef Pool pool = Pool.__new__(Pool)
        pool.arms, pool.count = arms, len(arms)
        pool.slots = <int*>PyMem_Malloc(pool.count * sizeof(int))
        if pool.slots == NULL:
            raise MemoryError
        cdef PyObject* ahead[AHEAD]
        cdef PyObject* found
        cdef int place, strangers = 0
        cdef bint repeats = False, is_crowded = len(self.seats) >= MANY
        cdef bint looks_ahead = is_crowded or type(arms[0]) is int
        self.pools_built += 1
        for place in range(pool.count):
            if looks_ahead and place % AHEAD == 0:
                self.look_ahead(arms, place, ahead)
            found = ahead[place % AHEAD] if looks_ahead else PyDict_GetItem(self.seats, arms[place])
            if found == NULL:
                pool.slots[place] = self.slot(arms[place])
                strangers += 1
            else:
                pool.slots[place] = (<Seat>found).slot
                if is_crowded:
                    prefetch(head_of(&self.estimator.table, pool.slots[place]))
                    prefetch(self.estimator.table.bodies + pool.slots[place])
                repeats |= (<Seat>found).listed_in == self.pools_built
                (<Seat>found).listed_in = self.pools_built
        if repeats or (strangers > 1 and len(set(arms)) < pool.count):
            seen = set()
            for arm in arms:
                if arm in seen:
                    raise ValueError(f"candidates must be distinct, got {arm!r:.60} twice")
                seen.add(arm)
        return pool

    cdef int look_ahead(self, tuple arms, int first, PyObject** seats) except -1:
        cdef Shortcut* entries[AHEAD]
        cdef long long keys[AHEAD]
        cdef int count = min(<int>AHEAD, len(arms) - first), bits, i
        if type(arms[first]) is int and 2 * len(self.seats) >> self.shortcuts.bits:
            bits = max(len(self.seats).bit_length() + 1, 8)
            self.shortcut_memory = bytearray(sizeof(Shortcut) << bits)
            self.shortcuts = Shortcuts(<Shortcut*><char*>self.shortcut_memory, bits)
        for i in range(count):
            entries[i] = shortcut_for(self.shortcuts, arms[first + i], keys + i)
            prefetch(entries[i])
        for i in range(count):
            if entries[i] and entries[i].value and entries[i].key == keys[i]:
                seats[i] = entries[i].value
            else:
                seats[i] = PyDict_GetItem(self.seats, arms[first + i])
                if entries[i]:
                    entries[i][0] = Shortcut(keys[i], seats[i])
            if seats[i]:
                prefetch(seats[i] + 1)
        return 0

    cdef int slot(self, object arm) except -1:
        """Where to read an arm's record."""
        cdef PyObject* found = PyDict_GetItem(self.seats, arm)
        if found != NULL:
            return (<Seat>found).slot
        if self.closed:
            raise ValueError(
                f"unknown arm {arm!r:.60}: expected one of this policy's {len(self.seats)} arms; "
                "add_arms admits more"
            )
        return self.priors.get(arm, 0)

    cdef bint is_trained(self, object arm) except -1:
        cdef Seat seat = self.seats.get(arm)
        return seat is not None and seat.slot >= self.estimator.shared

    cdef int own_slot(self, object arm) except -1:
        """Where to change an arm's record: a copy of its prior, the first time."""
        cdef int own, slot = self.slot(arm)
        if slot >= self.estimator.shared:
            return slot
        own = self.estimator.claim()
        self.estimator.copy_record(own, slot)
        self.seat(arm, own)
        return own

    cdef int seat(self, object arm, int slot) except -1:
        """Points an arm, new or known, at a slot, and frees the one it had."""
        cdef Seat seat = self.seats.get(arm)
        if seat is None:
            seat = self.seats[arm] = Seat.__new__(Seat)
        elif seat.slot >= self.estimator.shared:
            self.estimator.freed.append(seat.slot)
        seat.slot = slot
        self.everyone = self.latest = None
        return 0

    cdef int follow(self, Roster draft) except -1:
        """Takes over a copy that has learnt more. Known arms keep their seats."""
        cdef Seat seat, moved
        for arm, moved in draft.seats.items():
            seat = self.seats.setdefault(arm, moved)
            seat.slot = moved.slot
        self.estimator = draft.estimator
        self.everyone = self.latest = None
        return 0

    cdef int remove(self, object arm) except -1:
        if self.is_trained(arm):
            self.estimator.discard(self.slot(arm))
        self.seat(arm, 0)
        cdef long long key
        cdef Shortcut* entry = shortcut_for(self.shortcuts, arm, &key)
        if entry:
            entry.value = NULL
        (<Seat>self.seats.pop(arm)).removed = True
        return 0
