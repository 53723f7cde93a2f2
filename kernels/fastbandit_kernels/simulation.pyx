"""The simulation loop, the same for every policy and environment."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastbandit_kernels.agents cimport Agent
from fastbandit_kernels.arrays cimport doubles, ints
from fastbandit_kernels.draws cimport Stream, next_below, next_unit, substream
from fastbandit_kernels.entry cimport Entry
from fastbandit_kernels.estimator cimport Estimator, Workspace
from fastbandit_kernels.records cimport Query
from fastbandit_kernels.variates cimport bitgen_t, random_standard_normal, source_of

import numpy as np

cnp.import_array()


@cython.final
cdef class Steps:
    """Steps with the same candidates. `means` has a row for each step, or one for them all.

    A reward is normal with this `sd`, or a click if that is None. A step's luck is the same
    whichever arm is chosen, so that policies can be paired.
    """

    cdef readonly tuple arms
    cdef readonly Py_ssize_t size
    cdef object mean_array
    cdef const double* means
    cdef Py_ssize_t stride, first
    cdef int count
    cdef double sd
    cdef uint64_t key

    def __init__(self, Trial trial not None, tuple arms not None, means, Py_ssize_t size, sd):
        self.arms, self.count, self.size, self.mean_array = arms, len(arms), size, means
        self.stride = self.count if means.ndim == 2 else 0
        self.means = doubles(means, size * self.stride if self.stride else self.count)
        self.sd, self.key, self.first = -1 if sd is None else sd, trial.luck_key, trial.seen

    cdef inline double pay(self, Py_ssize_t row, int place) noexcept nogil:
        cdef double mean = self.means[row * self.stride + place]
        cdef Stream stream = substream(self.key, self.first + row)
        if self.sd < 0:
            return next_unit(&stream) < mean
        cdef bitgen_t source = source_of(&stream)
        return mean + self.sd * random_standard_normal(&source) if self.sd else mean

    def reward(self, Py_ssize_t row, int place):
        if not (0 <= row < self.size and 0 <= place < self.count):
            raise IndexError((row, place))
        return self.pay(row, place)

    def rewards(self, Py_ssize_t start, Py_ssize_t stop):
        """What every candidate would pay in these rows."""
        start, stop = max(start, 0), min(stop, self.size)
        table = np.empty((stop - start, self.count))
        cdef double* cell = doubles(table, table.size)
        cdef Py_ssize_t row
        cdef int place
        for row in range(start, stop):
            for place in range(self.count):
                cell[(row - start) * self.count + place] = self.pay(row, place)
        return table


@cython.final
cdef class Trial:
    """One run of a policy in an environment. It trains the policy, which nothing else may use."""

    cdef readonly Entry policy
    cdef readonly uint64_t key, luck_key
    cdef readonly Py_ssize_t seen, delay
    cdef readonly double reward, regret
    cdef Workspace work
    cdef object keep_alive
    cdef const volatile int* halt
    cdef double* waiting  # a ring of delay + 1 rows: slot, route, reward, context

    def __init__(self, Entry policy not None, uint64_t key, uint64_t run, Py_ssize_t delay, halt):
        """The loop returns soon after another thread sets halt[0]."""
        self.policy, self.work, self.delay = policy, Workspace(policy.estimator), delay
        self.key, self.luck_key = substream(key, 2 * run), substream(key, 2 * run + 1)
        ring = np.empty((delay + 1) * (3 + policy.estimator.inputs))
        self.keep_alive = ring, halt
        self.waiting, self.halt = doubles(ring, len(ring)), ints(halt, 1)
        policy._seed(self.key, True)

    def slots(self, Steps steps not None):
        self.policy.estimator.ready()
        return np.array([self.policy.roster.slot(arm) for arm in steps.arms], np.int32)

    def play(self, Steps steps not None, contexts):
        """Returns the place chosen at each step."""
        cdef Agent agent = self.policy.agent
        slots, places = self.slots(steps), np.zeros(steps.size, np.int32)
        agent.estimator.resume(substream(~self.key, self.seen))
        cdef Query* query = self.work.offer(ints(slots, steps.count), steps.count)
        cdef const double* rows = doubles(contexts, steps.size * agent.estimator.inputs)
        cdef int* chosen = ints(places, steps.size)
        with nogil:
            self.loop(agent, steps, rows, query, chosen)
        agent.estimator.check()
        return places

    cdef int loop(
        self, Agent agent, Steps steps, const double* contexts, Query* query, int* places
    ) except -1 nogil:
        cdef int* slots = <int*>query.slots
        cdef Py_ssize_t row
        cdef Stream stream
        cdef double reward
        cdef int place
        for row in range(steps.size):
            if self.halt[0]:
                break
            query.context = contexts + row * agent.estimator.inputs
            stream = substream(self.key, self.seen + row)
            places[row] = place = agent.choose(query, stream, -1, -1)
            reward = steps.pay(row, place)
            if not agent.estimator.lowest_reward <= reward <= agent.estimator.highest_reward:
                with gil:
                    self.policy.check_reward(reward)
            if slots[place] < agent.estimator.shared:
                with gil:
                    slots[place] = self.policy.roster.own_slot(steps.arms[place])
            if agent.epsilon and (agent.estimator.inputs or agent.estimator.routes):
                agent.retrace(query, stream)
            if self.delay:
                self.pass_on(agent.estimator, query, slots[place], reward, self.seen + row)
            else:
                agent.estimator.teach(query, slots[place], reward, 1)
            if agent.estimator.fallible:
                agent.estimator.settle()
            query.weighed = False
        return 0

    cdef int pass_on(
        self, Estimator estimator, Query* query, int slot, double reward, Py_ssize_t now
    ) except -1 nogil:
        """Queues this step's feedback, and teaches that of `delay` steps ago."""
        cdef Py_ssize_t width = 3 + estimator.inputs
        cdef double* row = self.waiting + now % (self.delay + 1) * width
        row[0], row[1], row[2] = slot, query.route, reward
        memcpy(row + 3, query.context, 8 * estimator.inputs)
        if now < self.delay:
            return 0
        row = self.waiting + (now + 1) % (self.delay + 1) * width
        query.context = row + 3
        estimator.read(query)
        query.route = <int>row[1]
        return estimator.teach(query, <int>row[0], row[2], 1)

    def count(self, Steps steps not None, places, sums, Py_ssize_t span):
        """Adds each step's reward, regret and whether it was best to sums, `span` steps a row."""
        cdef const int* chosen = ints(places, steps.size)
        cdef double* row_sums = doubles(sums, 3 * len(sums)) + 3 * (self.seen // span)
        cdef const double* means = steps.means
        cdef Py_ssize_t row, left = span - self.seen % span
        cdef double best = 0, reward, regret, earned = 0, lost = 0
        cdef int place
        if self.seen + steps.size > span * len(sums):
            raise ValueError("the environment gave more steps than were asked for")
        with nogil:
            for row in range(steps.size):
                if steps.stride or not row:
                    best = means[0]
                    for place in range(steps.count):
                        best = max(best, means[place])
                reward, regret = steps.pay(row, chosen[row]), best - means[chosen[row]]
                row_sums[0] += reward
                row_sums[1] += regret
                row_sums[2] += regret == 0
                earned, lost = earned + reward, lost + regret
                means, left = means + steps.stride, left - 1
                if not left:
                    row_sums, left = row_sums + 3, span
        self.reward, self.regret = self.reward + earned, self.regret + lost
        self.policy.decisions = self.seen = self.seen + steps.size

    # For a loop that runs elsewhere, on the same draws.

    def draws(self, Steps steps not None, Py_ssize_t start, Py_ssize_t stop, bint first_tie):
        """Each row's uniform number, or -1 - place where epsilon chooses."""
        cdef double epsilon = self.policy.agent.epsilon
        cdef Py_ssize_t row
        cdef Stream stream
        draws = np.empty(stop - start)
        cdef double* draw = doubles(draws, stop - start)
        for row in range(start, stop):
            stream = substream(self.key, self.seen + row)
            if epsilon and next_unit(&stream) < epsilon:
                draw[row - start] = -1 - next_below(&stream, steps.count)
            else:
                draw[row - start] = 0 if first_tie else min(next_unit(&stream), 1 - 1e-7)
        return draws

    def own_slots(self, list arms not None):
        return np.array([self.policy.roster.own_slot(arm) for arm in arms], np.int32)

    @property
    def is_halted(self):
        return self.halt[0] != 0
