# cython: nonecheck=True
"""The methods that users call, with no Python frame above them.

Each one first converts and checks its input, which may run the caller's code; then passes the
gate; and only then looks at state. So bad input changes nothing.
"""

cimport numpy as cnp
from libc.math cimport INFINITY

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.batches cimport choose_rows, learn_in_order, learn_rows
from fastbandit_kernels.checks cimport as_number
from fastbandit_kernels.codes cimport as_arm, as_arms
from fastbandit_kernels.draws cimport substream
from fastbandit_kernels.gate cimport process_token
from fastbandit_kernels.records cimport Query
from fastbandit_kernels.roster cimport Seat

import numpy as np

cnp.import_array()

# Calls with more arithmetic than this release the GIL. Shorter ones would lose by it: under
# contention, getting it back takes milliseconds.
cdef double LENGTHY = 1e6


def seed_key(seed):
    """Folds a seed of any size into 64 well-mixed bits."""
    cdef uint64_t key = 0
    for shift in range(0, max(seed.bit_length(), 1), 64):
        key = substream(key, (seed >> shift) & 0xFFFFFFFFFFFFFFFF)
    return key


cdef class Entry:
    def _start(
        self, Agent agent not None, Encoder encoder, dict priors, bint closed,
        bint has_item_features=False,
    ):
        self.agent, self.estimator, self.encoder = agent, agent.estimator, encoder
        self.roster = Roster(self.estimator, priors, closed, has_item_features)
        self.gate, self.spare, self.sample = Gate(), None, TrainingSample()

    def _seed(self, uint64_t key, bint seeded, uint64_t decisions=0):
        self.key, self.seeded, self.decisions = key, seeded, decisions
        self.estimator.reseed(key)

    def select(self, x=None, candidates=None):
        """Chooses one of the candidates, or of all known arms, for the context x."""
        cdef Workspace work = self.borrow(x, True)
        cdef tuple arms = self.roster.listed(candidates)
        cdef bint lengthy = self.is_lengthy(arms, 1)
        cdef Pool pool
        cdef Query* query
        cdef uint64_t stream
        cdef int place
        self.gate.enter(False, lengthy)
        try:
            pool = self.roster.pool(arms)
            query = work.offer(pool.slots, pool.count)
            stream = substream(self.random_key(), self.decisions)
            self.decisions += 1
            if lengthy:
                with nogil:
                    place = self.agent.choose(query, stream, -1, -1)
            else:
                place = self.agent.choose(query, stream, -1, -1)
            self.estimator.check()
        finally:
            self.gate.leave(False)
        self.spare = work
        return pool.arms[place]

    def update(self, arm, reward, x=None, *, weight=1.0):
        """Learns that showing the arm in context x earned this reward."""
        arm = as_arm(arm)
        cdef double value = as_number(reward, "reward"), times = as_number(weight, "weight")
        if times < 0:
            raise ValueError(f"weight must be at least 0, got {times}")
        cdef Workspace work = self.borrow(x, True)
        self.check_reward(value)
        self.estimator.ready()
        cdef Pool everyone
        cdef int slot
        self.gate.enter(True, False)
        try:
            slot = self.roster.own_slot(arm)
            if times:
                if self.estimator.routes:
                    everyone = self.roster.pool(None)
                    work.offer(everyone.slots, everyone.count)
                self.estimator.read(&work.query)
                self.estimator.teach(&work.query, slot, value, times)
                self.sample.note(arm, work.query.own_context, self.estimator.inputs, value, None)
                self.estimator.settle()
        finally:
            self.gate.leave(True)
        self.spare = work

    def probabilities(self, x=None, candidates=None):
        """The probability with which `select` would choose each candidate."""
        cdef Workspace work = self.borrow(x, True)
        cdef tuple arms = self.roster.listed(candidates)
        cdef Pool pool
        cdef Query* query
        cdef int place
        cdef bint lengthy = self.is_lengthy(arms, 1)
        self.gate.enter(False, lengthy)
        try:
            pool = self.roster.pool(arms)
            query = work.offer(pool.slots, pool.count)
            query.lengthy = lengthy
            self.estimator.read(query)
            self.agent.chances(query)
        finally:
            self.gate.leave(False)
        result = {pool.arms[place]: query.chances[place] for place in range(pool.count)}
        self.spare = work
        return result

    def _scores(self, x, candidates, type pair):
        cdef Workspace work = self.borrow(x, True)
        cdef tuple arms = self.roster.listed(candidates)
        cdef bint lengthy = self.is_lengthy(arms, 1)
        cdef Pool pool
        cdef Query* query
        cdef int place
        self.gate.enter(False, lengthy)
        try:
            pool = self.roster.pool(arms)
            query = work.offer(pool.slots, pool.count)
            self.estimator.read(query)
            if lengthy:
                with nogil:
                    self.estimator.assess(query, self.agent.alpha)
            else:
                self.estimator.assess(query, self.agent.alpha)
            self.estimator.check()
        finally:
            self.gate.leave(False)
        make = tuple.__new__
        result = {
            pool.arms[place]: make(pair, (query.mean[place], query.spread[place]))
            for place in range(pool.count)
        }
        self.spare = work
        return result

    @property
    def arms(self):
        """The known arms, in the order in which they were added."""
        self.gate.enter(False, False)
        try:
            return list(self.roster.seats)
        finally:
            self.gate.leave(False)

    def _add(self, tuple arms not None):
        self.gate.enter(True, False)
        try:
            for arm in arms:
                if arm not in self.roster.seats:
                    self.roster.seat(arm, self.roster.priors.get(arm, 0))
        finally:
            self.gate.leave(True)

    def _describe(self, tuple arms not None, features, bint gaps_only=False):
        """Adds each arm with its row of features. `gaps_only` passes over arms that have some,
        and over strangers to a closed set."""
        self.gate.enter(True, False)
        try:
            self.estimator.reserve(sum([not self.roster.is_trained(arm) for arm in arms]))
            for arm, row in zip(arms, features, strict=True):
                if arm not in self.roster.seats:
                    if gaps_only and self.roster.closed:
                        continue
                    self.roster.seat(arm, self.roster.priors.get(arm, 0))
                if not (gaps_only and self.estimator.is_described(self.roster.slot(arm))):
                    self.estimator.describe(self.roster.own_slot(arm), row)
        finally:
            self.gate.leave(True)

    def remove_arms(self, arms):
        """Forgets these arms. One that comes back starts afresh."""
        self._remove(as_arms(arms, "arms"), True)

    def _remove(self, tuple arms not None, bint strict=False):
        self.gate.enter(True, False)
        try:
            for arm in arms:
                if strict and arm not in self.roster.seats:
                    raise ValueError(f"unknown arm {arm!r:.60}: expected one of this policy's arms")
            for arm in arms:
                if arm in self.roster.seats:
                    self.roster.remove(arm)
        finally:
            self.gate.leave(True)

    def _select_rows(self, contexts, tuple arms, tuple lists=None):
        """Returns the arms, with None resolved, and each row's place among its candidates.

        Those are all the arms, or else from `lists`: the members, offsets and codes of a Lists.
        """
        cdef Workspace work = self.borrow(None, False)
        cdef Py_ssize_t rows = len(contexts)
        cdef double share = 1  # of all the arms, in a row
        if lists is not None:
            share = np.diff(lists[1])[lists[2]].mean() / len(arms)
        cdef bint lengthy = self.is_lengthy(arms, rows * share)
        cdef uint64_t first
        cdef Pool pool
        self.gate.enter(False, lengthy)
        try:
            pool = self.roster.pool(arms)
            first = self.decisions
            self.decisions += rows
            places = choose_rows(
                self.agent, work, contexts, pool, lists, self.random_key(), first, lengthy
            )
            self.estimator.check()
        finally:
            self.gate.leave(False)
        self.spare = work
        return pool.arms, places

    def _update_rows(self, list arms, which, rewards, contexts, weights):
        """Row i teaches arms[which[i]]."""
        cdef Workspace work = self.borrow(None, False)
        cdef const double* reward = doubles(rewards, len(which))
        cdef Py_ssize_t rows = len(which), row
        cdef double low = self.estimator.lowest_reward, high = self.estimator.highest_reward
        for row in range(rows if low > -INFINITY or high < INFINITY else 0):
            if not low <= reward[row] <= high:
                try:
                    self.check_reward(reward[row])
                except ValueError as error:
                    raise ValueError(f"{error} in row {row}") from None
        self.estimator.ready()
        cdef bint lengthy = self.is_lengthy_batch(len(which))
        cdef Entry draft = self._blank() if lengthy and self.estimator.entangled else self
        self.gate.enter(True, lengthy)
        try:
            if not self.estimator.entangled:
                learn_rows(self.roster, work, arms, which, rewards, contexts, weights, lengthy)
            elif draft is self:
                learn_in_order(self.roster, work, arms, which, rewards, contexts, weights, False)
            else:
                draft._import(self.snapshot(), True)
                learn_in_order(draft.roster, work, arms, which, rewards, contexts, weights, True)
                self.roster.follow(draft.roster)
                self.agent, self.estimator = draft.agent, draft.estimator
            self.sample.note_rows(arms, which, rewards, contexts, weights)
        finally:
            self.gate.leave(True)
        self.spare = work

    cdef bint is_lengthy_batch(self, double rows) noexcept:
        cdef Estimator estimator = self.estimator
        cdef double work = rows * estimator.cost
        if estimator.routes:
            work *= 1 + len(self.roster.seats)
        if estimator.entangled:  # being lengthy then costs a copy of the whole model
            work -= estimator.used * estimator.record_size
        return work > LENGTHY or estimator.may_fail(rows)

    def _export(self):
        """Everything learnt, at one instant, in plain values and arrays."""
        self.gate.enter(False, True)
        try:
            return self.snapshot()
        finally:
            self.gate.leave(False)

    cdef dict snapshot(self):
        cdef Seat seat
        slots = np.array([seat.slot for seat in self.roster.seats.values()], np.int32)
        trained = slots >= self.estimator.shared
        return {
            "arms": list(self.roster.seats),
            "trained": trained,
            "records": self.estimator.export(slots[trained]),
            "common": self.estimator.export_common(),
            "total_weight": self.estimator.total_weight,
            "key": self.key if self.seeded else None,
            "decisions": self.decisions,
            "training_sample": self.sample.export(),
        }

    def _import(self, dict state, bint keep):
        """Fills a policy that has just been started from what `_export` gave. See `adopt`."""
        self._add(as_arms(state["arms"], "arms"))
        slots = self.estimator.adopt(state["records"], keep)
        for slot, index in zip(slots, np.flatnonzero(state["trained"]).tolist(), strict=True):
            self.roster.seat(state["arms"][index], slot)
        self.estimator.total_weight = state["total_weight"]
        if state["key"] is not None:
            self._seed(state["key"], True, state["decisions"])
        self.estimator.adopt_common(state["common"])
        self.sample = TrainingSample(state["training_sample"])

    @property
    def _training_sample(self):
        return self.sample

    @property
    def _estimator(self):
        return self.estimator

    def _seat(self, arm):
        """What stands for a known arm until it is removed; one added again gets another."""
        return self.roster.seats.get(arm)

    cdef Workspace borrow(self, object x, bint with_context):
        """Scratch space for one call, holding its context. Put it back in `spare` when done."""
        cdef Workspace work = self.spare
        self.spare = None
        if work is None:
            work = Workspace(self.estimator)
        if with_context and self.encoder is not None:
            self.encoder.write(x, work.query.own_context)
        work.query.context = work.query.own_context
        return work

    cdef bint is_lengthy(self, tuple arms, double rows) noexcept:
        cdef Py_ssize_t count = len(self.roster.seats) if arms is None else len(arms)
        return rows * count * self.estimator.cost > LENGTHY

    cdef uint64_t random_key(self) noexcept:
        return self.key if self.seeded else self.key ^ process_token()

    cdef int check_reward(self, double reward) except -1:
        cdef double low = self.estimator.lowest_reward, high = self.estimator.highest_reward
        if not low <= reward <= high:
            raise ValueError(
                f"{type(self).__name__} takes rewards from {low:g} to {high:g}, got {reward}"
            )
        return 0
