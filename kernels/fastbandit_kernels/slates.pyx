# cython: nonecheck=True
"""The calls of a service: decide a slate now, and learn from it later."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from fastbandit_kernels.agents cimport draw_from
from fastbandit_kernels.arrays cimport ints
from fastbandit_kernels.checks cimport as_number
from fastbandit_kernels.decision cimport (
    Decision, as_time, category, frozen_array, frozen_context, new_id
)
from fastbandit_kernels.draws cimport substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Workspace
from fastbandit_kernels.records cimport Query, set_candidates
from fastbandit_kernels.roster cimport Pool, Seat

import numpy as np

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Stub:
    """What it takes to find a shown slot again: its arm's seat, and the estimator's ticket."""

    cdef readonly Seat seat
    cdef double* numbers
    cdef int size

    def __dealloc__(self):
        PyMem_Free(self.numbers)

    @property
    def ticket(self):
        return [self.numbers[i] for i in range(self.size)]


cdef class SlateEntry(Entry):
    def decide(self, x=None, candidates=None, *, k=1, now=None):
        """Chooses a slate of k distinct arms. Each slot explores on its own."""
        if type(k) is not int and not isinstance(k, np.integer):
            raise TypeError(f"k must be a whole number, got {k!r:.60}")
        cdef Decision decision = Decision.__new__(Decision)
        decision.time = as_time(now)
        cdef Workspace work = self.borrow(x, True)
        decision.context = self.copy_context(x, work)
        cdef tuple arms = self.roster.listed(candidates)
        cdef bint lengthy = self.is_lengthy(arms, 1)
        cdef Pool pool
        self.gate.enter(False, lengthy)
        try:
            pool = self.roster.pool(arms)
            if not 1 <= k <= pool.count:
                raise ValueError(f"k must be from 1 to the {pool.count} candidates, got {k}")
            self.fill(decision, pool, k, work, lengthy)
        finally:
            self.gate.leave(False)
        self.spare = work
        decision.id = new_id(decision.time)
        return decision

    cdef object copy_context(self, object x, Workspace work):
        if self.encoder is None:
            # Kept so that this policy's log can judge contextual ones, but never a cause of error.
            try:
                return frozen_context(x)
            except (TypeError, ValueError):
                return None
        cdef const double* context = work.query.own_context
        if not self.encoder.is_named(x):
            return frozen_array(context, self.encoder.width)
        return {
            name: context[<Py_ssize_t>start] if levels is None else category(x[name])
            for name, start, levels in self.encoder.fields
        }

    cdef fill(self, Decision decision, Pool pool, int k, Workspace work, bint lengthy):
        cdef Query* query = work.offer(pool.slots, pool.count)
        cdef uint64_t key = substream(self.random_key(), self.decisions)
        self.decisions += 1
        cdef int* slots = work.spare_ints  # those still eligible, and their places in the pool
        cdef int* places = slots + pool.count
        cdef int i, at, left
        memcpy(slots, pool.slots, pool.count * sizeof(int))
        for i in range(pool.count):
            places[i] = i
        cdef list arms = [], chances = [], seats = []
        query.lengthy = lengthy
        self.estimator.read(query)
        for i in range(k):
            left = pool.count - i
            set_candidates(query, slots, left)
            self.agent.chances(query)
            at = draw_from(query.chances, left, substream(key, i))
            arm = pool.arms[places[at]]
            arms.append(arm)
            chances.append(min(query.chances[at], 1.0))
            seats.append(self.roster.seats.get(arm))
            self.agent.observe(query, at, 0)
            memmove(slots + at, slots + at + 1, (left - at - 1) * sizeof(int))
            memmove(places + at, places + at + 1, (left - at - 1) * sizeof(int))
        decision.arms, decision.probabilities = tuple(arms), tuple(chances)
        decision.candidates, decision.seats = pool.arms, tuple(seats)
        at = self.agent.conclude(query, substream(key, k))
        decision.route = None if at < 0 else at

    def learn(self, Decision decision not None, rewards):
        """Learns a decision's rewards, one a slot. An arm removed since then stays removed."""
        cdef Py_ssize_t slots = len(decision.arms)
        cdef list values
        if type(rewards) is float or type(rewards) is int or not np.iterable(rewards):
            values = [as_number(rewards, "reward")] * slots
        elif isinstance(rewards, (str, bytes, dict, set)):
            raise TypeError(f"rewards must be a number or one a slot, got {rewards!r:.60}")
        else:
            values = [as_number(reward, "reward") for reward in rewards]
        if len(values) != slots:
            raise ValueError(f"expected a reward for each of {slots} slots, got {len(values)}")
        self.teach(decision, values, (), None)

    def _show(self, Decision decision not None, double reward, skipped):
        """Counts one reward for every slot, for now. Returns a Stub a slot."""
        cdef list stubs = [None] * len(decision.arms)
        self.teach(decision, [reward] * len(decision.arms), skipped, stubs)
        return stubs

    cdef int teach(self, Decision decision, list rewards, object skipped, list stubs) except -1:
        """With `stubs` to fill, the rewards may yet change."""
        cdef Workspace work = self.borrow(decision.context, True)
        cdef Py_ssize_t i
        cdef list taught = []
        cdef Seat seat
        cdef Stub stub
        cdef int slot, fresh = 0, route = self.checked_route(decision)
        for reward in rewards:
            self.check_reward(reward)
        self.estimator.ready()
        self.gate.enter(True, False)
        try:
            for i in range(len(decision.arms)):
                arm = decision.arms[i]
                seat = None if decision.seats is None else decision.seats[i]
                if (seat is not None and seat.removed) or arm in skipped:
                    continue
                if stubs is None or not self.roster.closed or arm in self.roster.seats:
                    fresh += self.roster.slot(arm) < self.estimator.shared
                    taught.append(i)
            self.estimator.reserve(fresh)  # so that no slot can fail after another has learnt
            for i in taught:
                slot = self.roster.own_slot(decision.arms[i])
                self.estimator.read(&work.query)  # the last slot may have changed how it reads
                if self.estimator.routes:
                    _rivals = self.offer_rivals(work, decision, i)
                    work.query.route = route
                if stubs is None:
                    self.estimator.teach(&work.query, slot, rewards[i], 1)
                else:
                    stubs[i] = stub = self.new_stub(self.roster.seats[decision.arms[i]])
                    self.estimator.show(&work.query, slot, rewards[i], stub.numbers)
            self.estimator.settle()
        finally:
            self.gate.leave(True)
        self.spare = work
        return 0

    cdef int checked_route(self, Decision decision) except -2:
        if not self.estimator.routes or decision.route is None:
            return -1
        cdef int routes = self.estimator.routes
        if type(decision.route) is not int or not 0 <= decision.route < routes:
            raise ValueError(
                f"expected a route from 0 to {routes - 1}, got {decision.route!r:.60}"
            )
        return decision.route

    cdef object offer_rivals(self, Workspace work, Decision decision, Py_ssize_t slot):
        """Offers what that slot chose among, as far as it is still known. Keep what it returns."""
        earlier, roster = decision.arms[:slot], self.roster
        slots = np.array([
            roster.slot(arm) for arm in decision.candidates
            if arm not in earlier and (not roster.closed or arm in roster.seats)
        ], np.int32)
        work.offer(ints(slots, len(slots)), len(slots))
        return slots

    cdef Stub new_stub(self, Seat seat):
        cdef Stub stub = Stub.__new__(Stub)
        stub.seat, stub.size = seat, self.estimator.ticket_size
        if stub.size:
            stub.numbers = <double*>PyMem_Calloc(stub.size, sizeof(double))
            if stub.numbers == NULL:
                raise MemoryError
        return stub

    def _stub(self, arm, bint live, list ticket not None):
        """A saved Stub. `live` says that its arm had not been removed."""
        cdef Stub stub = self.new_stub(self.roster.seats[arm] if live else Seat())
        stub.seat.removed = not live
        if len(ticket) != stub.size or (live and stub.seat.slot < self.estimator.shared):
            raise ValueError(f"expected a trained arm and a ticket of {stub.size} numbers")
        for i in range(stub.size):
            stub.numbers[i] = as_number(ticket[i], "a ticket")
        return stub

    def _correct(self, Decision decision not None, Stub stub, double old, double new):
        """Changes a reward that `_show` counted. False if the arm has been removed since."""
        cdef Workspace work = self.borrow(decision.context, True)
        self.gate.enter(True, False)
        try:
            if stub is None or stub.seat.removed:
                return False
            self.estimator.read(&work.query)
            self.estimator.amend(&work.query, stub.seat.slot, old, new, stub.numbers)
        finally:
            self.gate.leave(True)
        self.spare = work
        return True

    def _ready(self):
        self.estimator.ready()

    def _close(self, list closed not None, double default):
        """Takes each (decision, stubs, rewards) as final; a reward of None is the default."""
        if not self.estimator.deferred:
            return
        cdef Workspace work = self.borrow(None, False)
        cdef Decision decision
        cdef Stub stub
        self.gate.enter(True, False)
        try:
            for decision, stubs, rewards in closed:
                self.encoder.write(decision.context, work.query.own_context)
                self.estimator.read(&work.query)
                for stub, reward in zip(stubs, rewards):
                    if stub is not None and (self.estimator.routes or not stub.seat.removed):
                        self.estimator.close(
                            &work.query, -1 if stub.seat.removed else stub.seat.slot,
                            default if reward is None else reward, stub.numbers,
                        )
            self.estimator.settle()
        finally:
            self.gate.leave(True)
        self.spare = work

    def _reward(self, value):
        """A checked reward."""
        cdef double reward = as_number(value, "reward")
        self.check_reward(reward)
        return reward
