# cython: nonecheck=True
"""The calls of a service: decide a slate now, and learn from it later."""

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from fastbandit_kernels.checks cimport as_number
from fastbandit_kernels.decision cimport (
    Decision, as_time, category, frozen_array, frozen_context, new_id
)
from fastbandit_kernels.draws cimport Stream, next_unit, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Workspace
from fastbandit_kernels.records cimport Query, set_candidates
from fastbandit_kernels.roster cimport Pool, Seat

import numpy as np

cnp.import_array()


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
        if not self.encoder.is_named(x):
            return frozen_array(work.context, self.encoder.width)
        return {
            name: work.context[<Py_ssize_t>start] if levels is None else category(x[name])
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
        self.estimator.read(query)
        for i in range(k):
            left = pool.count - i
            set_candidates(query, slots, left)
            self.agent.chances(query, work.chances, lengthy)
            at = draw_from(work.chances, left, substream(key, i))
            arm = pool.arms[places[at]]
            arms.append(arm)
            chances.append(min(work.chances[at], 1.0))
            seats.append(self.roster.seats.get(arm))
            memmove(slots + at, slots + at + 1, (left - at - 1) * sizeof(int))
            memmove(places + at, places + at + 1, (left - at - 1) * sizeof(int))
        decision.arms, decision.probabilities = tuple(arms), tuple(chances)
        decision.candidates, decision.seats = pool.arms, tuple(seats)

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
        self.teach(decision, values, (), False)

    def _show(self, Decision decision not None, double reward, skipped):
        """Counts one reward for every slot. Returns their seats, None for an arm that is gone."""
        return self.teach(decision, [reward] * len(decision.arms), skipped, True)

    cdef list teach(self, Decision decision, list rewards, object skipped, bint lenient):
        cdef Workspace work = self.borrow(decision.context, True)
        cdef Py_ssize_t i, slots = len(decision.arms)
        cdef list seats = [None] * slots, taught = []
        cdef Seat seat
        cdef int slot, fresh = 0
        for reward in rewards:
            self.check_reward(reward)
        self.gate.enter(True, False)
        try:
            for i in range(slots):
                arm = decision.arms[i]
                seat = None if decision.seats is None else decision.seats[i]
                if (seat is not None and seat.removed) or arm in skipped:
                    continue
                if not (lenient and self.roster.closed and arm not in self.roster.seats):
                    fresh += self.roster.slot(arm) < self.estimator.shared
                    taught.append(i)
            self.estimator.reserve(fresh)  # so that no slot can fail after another has learnt
            self.estimator.read(&work.query)
            for i in taught:
                slot = self.roster.own_slot(decision.arms[i])
                self.estimator.learn(&work.query, slot, rewards[i], 1)
                self.estimator.total_weight += 1
                seats[i] = self.roster.seats[decision.arms[i]]
        finally:
            self.gate.leave(True)
        self.spare = work
        return seats

    def _correct(self, Decision decision not None, Seat seat, double change):
        """Changes a reward that `_show` counted. False if the arm has been removed since."""
        cdef Workspace work = self.borrow(decision.context, True)
        self.gate.enter(True, False)
        try:
            if seat is None or seat.removed:
                return False
            self.estimator.read(&work.query)
            self.estimator.correct(&work.query, seat.slot, change)
        finally:
            self.gate.leave(True)
        self.spare = work
        return True

    def _reward(self, value):
        """A checked reward."""
        cdef double reward = as_number(value, "reward")
        self.check_reward(reward)
        return reward


cdef int draw_from(const double* chances, int count, Stream stream) noexcept:
    """Never a place of chance 0, however the sum rounds."""
    cdef double left = next_unit(&stream)
    cdef int place, last = 0
    for place in range(count):
        if chances[place] > 0:
            last, left = place, left - chances[place]
            if left < 0:
                break
    return last
