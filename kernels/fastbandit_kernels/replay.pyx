"""The replay loop, the same for every policy.

Sums are kept by group, a group being every GROUPS-th slate. Groups are independent, so their
spread gives the sampling noise of any figure, and the covariance of any two, in fixed memory.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from fastbandit_kernels.agents cimport ELSEWHERE, Agent
from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport Stream, next_below, next_unit, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Estimator, Workspace
from fastbandit_kernels.interrupts cimport spend
from fastbandit_kernels.provisional cimport (
    Provisional, note_closing, note_reward, provisional_reward, uses_estimates
)
from fastbandit_kernels.records cimport Query, promote, set_candidates

import numpy as np

cnp.import_array()

cdef enum:
    GROUPS = 1024
    NO_MATCH = -2
    DUE = 0  # a row of the backlog: the event at which it is due, then these, then a ticket
    SLOT = 1
    REWARD = 2
    COUNTED = 3
    CONTEXT = 4

cdef Py_ssize_t NEVER = 1LL << 62


@cython.final
cdef class Events:
    """A stretch of a log, which any number of runs read at once."""

    cdef readonly object offers, reward_array
    cdef object keep_alive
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

    def __init__(self, Py_ssize_t first, offers, rewards, survival, slates, weights=None):
        self.first, self.size = first, len(rewards)
        self.offers, self.reward_array, self.keep_alive = offers, rewards, (survival, slates)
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
        cdef const double* weight = NULL if weights is None else doubles(weights, self.size)
        while weight and row < self.size:
            sums[self.group(row)] += weight[row] * reward[row]
            sums[GROUPS + self.group(row)] += weight[row]
            row += 1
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

    @property
    def is_cancelled(self):
        return self.cancelled

    cdef inline int count(self, Py_ssize_t row) noexcept nogil:
        return self.offsets[self.pool[row] + 1] - self.offsets[self.pool[row]]

    cdef inline Py_ssize_t group(self, Py_ssize_t row) noexcept nogil:
        return (self.slate[row] if self.slate else self.first + row) & (GROUPS - 1)


cdef inline Py_ssize_t end_of_run(const int* codes, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    """The first place with another code than the one at `at`."""
    at += 1
    while at + 64 <= end and codes[at] == codes[at - 1]:
        if memcmp(codes + at, codes + at - 1, 64 * sizeof(int)):
            break
        at += 64
    while at < end and codes[at] == codes[at - 1]:
        at += 1
    return at


@cython.final
cdef class Backlog:
    """Rewards on their way, oldest first."""

    cdef object memory
    cdef double* rows
    cdef Py_ssize_t inputs, width, room, start, stop
    cdef Provisional rule
    cdef object new_array
    cdef int* is_new  # by slot: whether the arm's first reward has yet to come
    cdef int slots

    def __cinit__(self, Estimator estimator not None):
        self.inputs = estimator.inputs
        self.width = CONTEXT + estimator.inputs + estimator.ticket_size
        self.rule, self.new_array = Provisional(0, INFINITY, 0, 0), np.zeros(0, np.int32)

    cdef int add_arm(self, int slot) except -1:
        """An arm that has learnt nothing has been given this slot."""
        if slot >= self.slots:
            self.new_array = np.pad(self.new_array, (0, 2 * slot - self.slots))
            self.is_new, self.slots = ints(self.new_array, 2 * slot), 2 * slot
        self.is_new[slot] = uses_estimates(&self.rule)
        return 0

    cdef int show(
        self, Estimator estimator, Query* query, int slot, double reward, Py_ssize_t due
    ) except -1 nogil:
        if self.stop == self.room:
            with gil:
                self.make_room()
        cdef bint is_new = slot < self.slots and self.is_new[slot]
        cdef double counted = provisional_reward(&self.rule, estimator, query, slot, is_new)
        cdef double* row = self.rows + self.stop * self.width
        row[<int>DUE], row[<int>SLOT] = due, slot
        row[<int>REWARD], row[<int>COUNTED] = reward, counted
        memcpy(row + <int>CONTEXT, query.context, self.inputs * sizeof(double))
        if reward != 0 or counted != 0 or is_new or estimator.deferred:
            self.stop += 1
        else:  # nothing is left to deliver
            note_closing(&self.rule, 0)
        return estimator.show(query, slot, counted, row + <int>CONTEXT + self.inputs)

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

    cdef int deliver(self, Estimator estimator, Query* query, Py_ssize_t now) except -1 nogil:
        cdef double* row
        cdef double* ticket
        cdef double reward
        cdef int slot
        while self.next_due() <= now:
            row = self.rows + self.start * self.width
            slot, reward = <int>row[<int>SLOT], row[<int>REWARD]
            query.context, query.weighed = row + <int>CONTEXT, False
            ticket = row + <int>CONTEXT + self.inputs
            estimator.read(query)
            if reward != row[<int>COUNTED]:
                estimator.amend(query, slot, row[<int>COUNTED], reward, ticket)
            estimator.close(query, slot, reward, ticket)
            note_reward(&self.rule, reward)
            note_closing(&self.rule, reward)
            if slot < self.slots:
                self.is_new[slot] = False
            self.start += 1
        return estimator.settle()


@cython.final
cdef class Run:
    """One pass of a policy over a log. It trains the policy, which nothing else may be using."""

    cdef readonly Entry policy
    cdef Workspace work
    cdef bint watchful
    cdef Py_ssize_t delay
    cdef Backlog backlog
    cdef readonly uint64_t key, number
    cdef uint64_t survival_key
    cdef object trail_array
    cdef int* trail  # while it is watched: for each row, the route of its match or NO_MATCH
    cdef object ids, slot_array
    cdef int* slot_of  # by arm code
    cdef readonly object sums  # (2, GROUPS) matched rewards and rows, weighted by pool size
    cdef double* sum
    cdef readonly Py_ssize_t seen, rejected, matched
    cdef readonly double total_reward

    def __init__(self, Entry policy not None, uint64_t key, uint64_t run, Py_ssize_t delay):
        self.delay, self.backlog = delay, Backlog(policy.estimator)
        self.policy, self.work = policy, Workspace(policy.estimator)
        self.key, self.survival_key = substream(key, 2 * run), substream(key, 2 * run + 1)
        self.number, self.sums = run, np.zeros((2, GROUPS))
        self.sum = doubles(self.sums, 2 * GROUPS)
        policy._seed(self.key, True)

    def describe(self, tuple arms not None, features):
        """Gives the policy those of the log's arm features that it lacks."""
        self.policy._describe(arms, features, True)
        self.ids = None  # they have new slots

    def watch(self, Events events not None):
        self.trail_array = np.full(events.size, NO_MATCH, np.int32)
        self.trail = ints(self.trail_array, events.size)

    def watched(self):
        """The rows that matched since `watch`, and the expert that chose each, or -1."""
        rows, self.trail = np.flatnonzero(self.trail_array != NO_MATCH), NULL
        routes = self.trail_array[rows]
        if self.policy.estimator.routes:  # leave out what nested experts add
            routes %= len(self.policy.estimator.parts) - 1
        return rows.astype(np.int32), routes

    def feed(
        self, Events events not None, contexts, bint watchful, Py_ssize_t start=0, stop=None
    ):
        """Replays the next stretch of the log, or rows of it. A watchful run looks out for Ctrl-C
        itself."""
        self.watchful = watchful
        cdef Agent agent = self.policy.agent
        cdef const double* rows = doubles(contexts, events.size * agent.estimator.inputs)
        cdef Py_ssize_t end = events.size if stop is None else min(stop, events.size)
        self.begin(events)
        slots = np.empty(events.largest_pool, np.int32)
        cdef Query* query = self.work.offer(ints(slots, len(slots)), len(slots))
        with nogil:
            self.loop(agent, events, rows, query, start, end)
        self.policy.decisions = self.seen
        agent.estimator.check()

    cdef int begin(self, Events events) except -1:
        self.policy.check_reward(events.lowest)
        self.policy.check_reward(events.highest)
        self.policy.estimator.ready()
        self.policy.estimator.resume(substream(~self.key, events.first))
        if events.offers.ids is not self.ids:
            self.ids = events.offers.ids
            self.slot_array = np.full(len(self.ids), -1, np.int32)
            self.slot_of = ints(self.slot_array, len(self.ids))
        return 0

    # For a loop that runs elsewhere, on the same draws.

    def draws(self, Events events not None, Py_ssize_t start, Py_ssize_t stop, bint first_tie):
        """Each row's uniform number; -1 if it matches whatever the policy thinks, 2 if it can't."""
        cdef Agent agent = self.policy.agent
        cdef Py_ssize_t row
        cdef Stream stream
        draws = np.empty(stop - start)
        cdef double* draw = doubles(draws, stop - start)
        for row in range(start, stop):
            stream = substream(self.key, events.first + row)
            if events.survival and not self.survives(events, row):
                draw[0] = 2
            elif agent.epsilon and next_unit(&stream) < agent.epsilon:
                draw[0] = -1 if next_below(&stream, events.count(row)) == events.place[row] else 2
            else:
                draw[0] = 0 if first_tie else min(next_unit(&stream), 1 - 1e-7)  # even as a float
            draw += 1
        return draws

    def slots(self, Events events not None, codes):
        self.begin(events)
        self.look_up(ints(codes, len(codes)), len(codes))
        return self.slot_array[codes]

    def credit(self, Events events not None, matched, Py_ssize_t stop):
        """Counts these rows as matches, and gives their arms slots of their own."""
        cdef const cnp.int64_t* row = longs(matched, len(matched))
        cdef Py_ssize_t i
        for i in range(len(matched)):
            self.count_match(self.policy.estimator, events, row[i])
            if self.trail:
                self.trail[row[i]] = -1
        self.policy.estimator.total_weight += len(matched)
        self.policy.decisions = self.seen = events.first + stop

    def finish(self):
        """Teaches the policy the rewards that were still on their way when the log ended."""
        self.backlog.deliver(self.policy.estimator, &self.work.query, NEVER - 1)

    cdef int loop(
        self, Agent agent, Events events, const double* contexts, Query* query, Py_ssize_t row,
        Py_ssize_t end,
    ) except -1 nogil:
        cdef Py_ssize_t features = agent.estimator.inputs, same_pool = row
        cdef Py_ssize_t steady, beaten
        cdef int logged, chosen
        cdef double spent = 0
        cdef bint sifts = features and not events.survival, sifted
        while row < end and not events.cancelled:
            if row == same_pool:
                self.open_pool(events, events.pool[row], query)
                same_pool = end_of_run(events.pool, row, end)
            steady = same_pool  # where the candidates or the policy will next change
            if self.delay:
                self.backlog.deliver(agent.estimator, query, events.first + row)
                steady = min(steady, self.backlog.next_due() - events.first)
            beaten, sifted = row, False
            if sifts and steady - row >= 8:
                query.context = contexts + row * features
                chosen = agent.sift(
                    query, min(steady - row - 1, 256), events.place + row, self.key,
                    events.first + row,
                )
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
                    self.learn(agent, events, row - 1, query)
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

    cdef int open_pool(self, Events events, int pool, Query* query) except -1 nogil:
        cdef int* slots = <int*>query.slots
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

    cdef int learn(self, Agent agent, Events events, Py_ssize_t row, Query* query) except -1 nogil:
        cdef int slot = self.count_match(agent.estimator, events, row)
        (<int*>query.slots)[events.place[row]] = slot
        if agent.epsilon:
            agent.retrace(query, substream(self.key, events.first + row))
        query.weighed = False
        if self.trail:
            self.trail[row] = query.route if agent.estimator.routes else -1
        if self.delay:
            return self.backlog.show(
                agent.estimator, query, slot, events.rewards[row],
                events.first + row + self.delay + 1,
            )
        agent.estimator.teach(query, slot, events.rewards[row], 1)
        return agent.estimator.settle()

    cdef inline int count_match(
        self, Estimator estimator, Events events, Py_ssize_t row
    ) except -1 nogil:
        """Returns the arm's own slot."""
        cdef int code = events.members[events.offsets[events.pool[row]] + events.place[row]]
        if self.slot_of[code] < estimator.shared:
            with gil:
                self.slot_of[code] = self.policy.roster.own_slot(self.ids[code])
                self.backlog.add_arm(self.slot_of[code])
        self.matched += 1
        self.total_reward += events.rewards[row]
        # A large pool matches less often, so each of its matches stands for more traffic.
        self.sum[events.group(row)] += events.count(row) * events.rewards[row]
        self.sum[GROUPS + events.group(row)] += events.count(row)
        return self.slot_of[code]
