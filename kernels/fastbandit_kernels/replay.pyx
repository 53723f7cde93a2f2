"""The replay loop, the same for every policy.

Sums are kept by group, a group being every GROUPS-th slate. Groups are independent, so their
spread gives the sampling noise of any figure, and the covariance of any two, in fixed memory.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastbandit_kernels.agents cimport ELSEWHERE, Agent
from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport Stream, next_unit, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Workspace
from fastbandit_kernels.interrupts cimport spend
from fastbandit_kernels.records cimport Query, promote, set_candidates

import numpy as np

cnp.import_array()

cdef enum:
    GROUPS = 1024

cdef Py_ssize_t NEVER = 1LL << 62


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
        self.largest_pool = offers.largest_pool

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
cdef class Backlog:
    """Rewards on their way: rows of (event when due, slot, reward, context), oldest first."""

    cdef object memory
    cdef double* rows
    cdef Py_ssize_t width, room, start, stop

    def __cinit__(self, Py_ssize_t features):
        self.width = 3 + features

    cdef int push(self, Py_ssize_t due, int slot, double reward, const double* x) except -1 nogil:
        if self.stop == self.room:
            with gil:
                self.make_room()
        cdef double* row = self.rows + self.stop * self.width
        row[0], row[1], row[2] = due, slot, reward
        memcpy(row + 3, x, (self.width - 3) * sizeof(double))
        self.stop += 1
        return 0

    cdef int make_room(self) except -1:
        cdef Py_ssize_t count = self.stop - self.start
        memory = np.empty((2 * count + 1024, self.width))
        if count:
            memory[:count] = self.memory[self.start:self.stop]
        self.memory, self.rows = memory, doubles(memory, memory.size)
        self.room, self.start, self.stop = len(memory), 0, count
        return 0

    cdef inline Py_ssize_t next_due(self) noexcept nogil:
        return <Py_ssize_t>self.rows[self.start * self.width] if self.start < self.stop else NEVER

    cdef void deliver(self, Agent agent, Query* query, Py_ssize_t now) noexcept nogil:
        cdef const double* row
        while self.next_due() <= now:
            row = self.rows + self.start * self.width
            query.context, query.weighed = row + 3, False
            agent.estimator.read(query)
            agent.estimator.correct(query, <int>row[1], row[2])
            self.start += 1


@cython.final
cdef class Run:
    """One pass of a policy over a log. It trains the policy, which nothing else may be using."""

    cdef readonly Entry policy
    cdef Workspace work
    cdef bint watchful
    cdef Py_ssize_t delay
    cdef Backlog backlog
    cdef uint64_t key, survival_key
    cdef object ids, slot_array
    cdef int* slot_of  # by arm code
    cdef readonly object sums  # (2, GROUPS) matched rewards and rows, weighted by pool size
    cdef double* sum
    cdef readonly Py_ssize_t seen, rejected, matched
    cdef readonly double total_reward

    def __init__(self, Entry policy not None, uint64_t key, uint64_t run, Py_ssize_t delay):
        self.delay, self.backlog = delay, Backlog(policy.estimator.table.features)
        self.policy, self.work = policy, Workspace(policy.estimator)
        self.key, self.survival_key = substream(key, 2 * run), substream(key, 2 * run + 1)
        self.sums = np.zeros((2, GROUPS))
        self.sum = doubles(self.sums, 2 * GROUPS)
        policy._seed(self.key, True)

    def feed(self, Events events not None, contexts, bint watchful):
        """Replays the next stretch of the log. A watchful run looks out for Ctrl-C itself."""
        self.watchful = watchful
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

    def finish(self):
        """Teaches the policy the rewards that were still on their way when the log ended."""
        self.backlog.deliver(self.policy.agent, &self.work.query, NEVER - 1)

    cdef int loop(
        self, Agent agent, Events events, const double* contexts, Query* query, int* slots
    ) except -1 nogil:
        cdef Py_ssize_t features = agent.estimator.table.features, row = 0, same_pool = 0
        cdef Py_ssize_t steady, beaten
        cdef int logged, chosen
        cdef double spent = 0
        cdef bint sifts = features and not events.survival, sifted
        while row < events.size and not events.cancelled:
            if row == same_pool:
                self.open_pool(events, events.pool[row], query, slots)
                while same_pool < events.size and events.pool[same_pool] == events.pool[row]:
                    same_pool += 1
            steady = same_pool  # where the candidates or the policy will next change
            if self.delay:
                self.backlog.deliver(agent, query, events.first + row)
                steady = min(steady, self.backlog.next_due() - events.first)
            beaten, sifted = row, False
            if sifts and steady - row >= 8:
                query.context = contexts + row * features
                chosen = agent.sift(query, min(steady - row - 1, 256), events.place + row)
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
            if self.watchful:
                spend(&spent, query.count * agent.estimator.cost)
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
        cdef Py_ssize_t due
        if slots[place] < agent.estimator.shared:
            with gil:
                slots[place] = self.slot_of[code] = self.policy.roster.own_slot(self.ids[code])
        if agent.epsilon:  # exploring chooses without reading the context
            agent.estimator.read(query)
        agent.estimator.learn(query, slots[place], 0 if self.delay else reward, 1)
        if self.delay and reward:
            due = events.first + row + self.delay + 1
            self.backlog.push(due, slots[place], reward, query.context)
        agent.estimator.total_weight += 1
        query.weighed = False
        self.matched += 1
        self.total_reward += reward
        # A large pool matches less often, so each of its matches stands for more traffic.
        self.sum[events.group(row)] += query.count * reward
        self.sum[GROUPS + events.group(row)] += query.count
        return 0
