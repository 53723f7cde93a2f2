"""The replay loop, the same for every policy.

Sums are kept by group, a group being every GROUPS-th slate. Groups are independent, so their
spread gives the sampling noise of any figure, and the covariance of any two, in fixed memory.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from fastbandit_kernels.agents cimport ELSEWHERE, Agent
from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport Stream, next_unit, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Workspace
from fastbandit_kernels.records cimport Query, promote, set_candidates

import numpy as np

cnp.import_array()

cdef enum:
    GROUPS = 1024


@cython.final
cdef class Events:
    """A stretch of a log, which any number of runs read at once."""

    cdef object offers, keep_alive
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t first
    cdef const cnp.int64_t* offsets
    cdef const int* members
    cdef const int* pool
    cdef const int* place
    cdef const double* rewards
    cdef const double* survival  # each row's chance in rejection sampling, or NULL
    cdef const cnp.int64_t* slate  # each row's slate, or NULL for a slate a row
    cdef int largest_pool
    cdef readonly object sums  # (2, GROUPS) rewards and rows
    cdef readonly Py_ssize_t nonzero, ones
    cdef double lowest, highest
    cdef volatile bint cancelled

    def __init__(self, Py_ssize_t first, offers, rewards, survival, slates):
        self.first, self.size = first, len(rewards)
        self.offers, self.keep_alive = offers, (rewards, survival, slates)
        self.offsets = longs(offers.offsets, len(offers.offsets))
        self.members = ints(offers.members, len(offers.members))
        self.pool, self.place = ints(offers.pool, self.size), ints(offers.place, self.size)
        self.rewards = doubles(rewards, self.size)
        self.survival = NULL if survival is None else doubles(survival, self.size)
        self.slate = NULL if slates is None else longs(slates, self.size)
        self.largest_pool = np.diff(offers.offsets).max()

        self.sums = np.zeros((2, GROUPS))
        cdef double* sums = doubles(self.sums, 2 * GROUPS)
        cdef const double* reward = self.rewards
        cdef Py_ssize_t row = 0, group, count, i
        while row < self.size:
            group = self.group(row)
            count = 1 if self.slate else min(GROUPS - group, self.size - row)
            for i in range(count):
                sums[group + i] += reward[row + i]
            for i in range(count):
                sums[GROUPS + group + i] += 1
            row += count
        self.nonzero, self.ones = np.count_nonzero(rewards != 0), np.count_nonzero(rewards == 1)
        self.lowest, self.highest = 0, 1
        if self.ones < self.nonzero:
            self.lowest, self.highest = rewards.min(), rewards.max()

    def cancel(self):
        """Makes every run that is reading these events return soon."""
        self.cancelled = True

    cdef inline Py_ssize_t group(self, Py_ssize_t row) noexcept nogil:
        return (self.slate[row] if self.slate else self.first + row) & (GROUPS - 1)


@cython.final
cdef class Run:
    """One pass of a policy over a log. It trains the policy, which nothing else may be using."""

    cdef readonly Entry policy
    cdef Workspace work
    cdef uint64_t key, survival_key
    cdef object ids, slot_array
    cdef int* slot_of  # by arm code
    cdef readonly object sums  # (2, GROUPS) matched rewards and rows, weighted by pool size
    cdef double* sum
    cdef readonly Py_ssize_t seen, rejected, matched
    cdef readonly double total_reward

    def __init__(self, Entry policy not None, uint64_t key, uint64_t run):
        self.policy, self.work = policy, Workspace(policy.estimator)
        self.key, self.survival_key = substream(key, 2 * run), substream(key, 2 * run + 1)
        self.sums = np.zeros((2, GROUPS))
        self.sum = doubles(self.sums, 2 * GROUPS)
        policy._seed(self.key, True)

    def feed(self, Events events not None, contexts):
        """Replays the next stretch of the log."""
        cdef Agent agent = self.policy.agent
        cdef const double* rows = doubles(contexts, events.size * agent.estimator.table.features)
        self.policy.check_reward(events.lowest)
        self.policy.check_reward(events.highest)
        if events.offers.ids is not self.ids:
            self.ids = events.offers.ids
            self.slot_array = np.full(len(self.ids), -1, np.int32)
            self.slot_of = ints(self.slot_array, len(self.ids))
        slots = np.empty(events.largest_pool, np.int32)
        cdef int* pool_slots = ints(slots, events.largest_pool)
        cdef Query* query = self.work.offer(pool_slots, events.largest_pool)
        with nogil:
            self.loop(agent, events, rows, query, pool_slots)
        self.policy.decisions = self.seen

    cdef int loop(
        self, Agent agent, Events events, const double* contexts, Query* query, int* slots
    ) except -1 nogil:
        cdef Py_ssize_t features = agent.estimator.table.features, row = 0, same_pool = 0, beaten
        cdef int logged, chosen
        cdef bint sifts = features and not events.survival, sifted
        while row < events.size and not events.cancelled:
            if row == same_pool:
                self.open_pool(events, events.pool[row], query, slots)
                while same_pool < events.size and events.pool[same_pool] == events.pool[row]:
                    same_pool += 1
            beaten, sifted = row, False
            if sifts and same_pool - row >= 8:
                query.context = contexts + row * features
                chosen = agent.sift(query, min(same_pool - row - 1, 256), events.place + row)
                sifts = sifted = chosen >= 0
                beaten += max(chosen, 0)
                if not agent.epsilon:  # otherwise exploration may still pick the logged arm
                    row = beaten

            while row <= beaten:
                query.context, logged = contexts + row * features, events.place[row]
                row += 1
                if events.survival and not self.survives(events, row - 1):
                    continue
                chosen = agent.choose(
                    query,
                    substream(self.key, events.first + row - 1),
                    ELSEWHERE if row <= beaten else -1,
                    -1 if sifted and query.count <= 64 else logged,  # it probably matches
                )
                if sifted and chosen >= 0:
                    promote(query, chosen)
                if chosen == logged:
                    self.learn(agent, events, row - 1, query, slots)
                    break  # what was sifted no longer holds
            self.seen = events.first + row
        return 0

    cdef inline bint survives(self, Events events, Py_ssize_t row) noexcept nogil:
        cdef Stream stream = substream(self.survival_key, events.first + row)
        cdef bint kept = next_unit(&stream) < events.survival[row]
        self.rejected += not kept
        return kept

    cdef int open_pool(self, Events events, int pool, Query* query, int* slots) except -1 nogil:
        cdef const int* codes = events.members + events.offsets[pool]
        cdef int place, count = events.offsets[pool + 1] - events.offsets[pool]
        for place in range(count):
            if self.slot_of[codes[place]] < 0:
                with gil:
                    self.look_up(codes + place, count - place)
            slots[place] = self.slot_of[codes[place]]
        set_candidates(query, slots, count)
        return 0

    cdef int look_up(self, const int* codes, int count) except -1:
        cdef int i
        for i in range(count):
            if self.slot_of[codes[i]] < 0:
                self.slot_of[codes[i]] = self.policy.roster.slot(self.ids[codes[i]])
        return 0

    cdef int learn(
        self, Agent agent, Events events, Py_ssize_t row, Query* query, int* slots
    ) except -1 nogil:
        cdef int place = events.place[row]
        cdef int code = events.members[events.offsets[events.pool[row]] + place]
        cdef double reward = events.rewards[row]
        if slots[place] < agent.estimator.shared:
            with gil:
                slots[place] = self.slot_of[code] = self.policy.roster.own_slot(self.ids[code])
        if agent.epsilon:  # exploring chooses without reading the context
            agent.estimator.read(query)
        agent.estimator.learn(query, slots[place], reward, 1)
        agent.estimator.total_weight += 1
        query.weighed = False
        self.matched += 1
        self.total_reward += reward
        # A large pool matches less often, so each of its matches stands for more traffic.
        self.sum[events.group(row)] += query.count * reward
        self.sum[GROUPS + events.group(row)] += query.count
        return 0
