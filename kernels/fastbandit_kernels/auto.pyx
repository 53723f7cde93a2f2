"""Auto's estimator: a Bayesian line for each arm, and its nearest events where those say more.

An arm's record is a ridge model in units of the noise, then its sums, from which `auto_priors` now
and then makes every model afresh. Common numbers are the clock, the Gauges, and a Memory whose
weights are the bounds, the traffic's sums, the variance's line and the metric. When they are
exported, the cold arms' record goes first.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport cbrt, fmod, log, sqrt
from libc.string cimport memset

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.contest cimport Contest, Forecast, Verdict, enter, judge, score_forecast
from fastbandit_kernels.estimator cimport CLOCK, Estimator
from fastbandit_kernels.loops cimport OWN_FIELDS, WEIGHT
from fastbandit_kernels.memory cimport Memory
from fastbandit_kernels.moments cimport Moments, combine
from fastbandit_kernels.neighbours cimport Blend, Neighbours
from fastbandit_kernels.records cimport RIVALS, Query, promote
from fastbandit_kernels.ridge cimport Ridge, fields_of
from fastbandit_kernels.sums cimport (
    Errors, add_outer, add_scaled, centre, restrain, restrained, widen
)

import numpy as np

from fastbandit_kernels import auto_metric, auto_priors

cnp.import_array()

cdef double DARING = 0.6  # in standard deviations, for each root of the log of what is left to gain

cdef enum:
    SERIAL = OWN_FIELDS  # in an arm's head
    FIRST = OWN_FIELDS + 1  # the number of its first event
    LATEST = OWN_FIELDS + 2
    SETTLED = 10  # events before which no number is restrained
    REMEMBERED = 1 << 14  # events, or fewer where they would pass these numbers:
    REMEMBERED_NUMBERS = 1 << 21


cdef struct Gauges:
    double revised  # the clock at the last revision
    double revise_at
    double measure_at  # when the metric is next made
    double noise
    double peril  # from 0 to 1: how far the rewards' variance is made of rare losses
    double horizon  # the events that will gain from what one teaches
    double spreads[2]  # of arms' levels and slopes
    double least_weight  # an arm with less is tried whatever the others suggest of it
    double lowest
    double highest
    Moments rewards
    Contest contest
    Verdict verdict


cdef struct Ticket:  # what it takes to correct an event
    double number  # 0 for one that has not been learnt
    double reward  # as it was counted
    double weight  # in the arm's model
    double foretold
    double telling  # how much its squared error says of the noise
    Forecast forecast


@cython.final
cdef class Adaptive(Ridge):
    cdef Gauges* gauges
    cdef Memory memory
    cdef Neighbours neighbours
    cdef list views  # of the memory's weights, in the order of these pointers; then the metric
    cdef double* bounds
    cdef double* traffic
    cdef double* variances  # a line for the noise's variance, against its mean
    cdef Py_ssize_t width

    def __init__(self, int features):
        cdef Py_ssize_t width = features + 1, dimensions = min(features, auto_metric.DIMENSIONS)
        self.build(features, True, 1, None, (width + 1) * width + sizeof(Errors) // 8)
        sizes = [3 * features, (width + 2) * width, width, 2 * features + width * dimensions]
        self.memory = Memory(
            self, 1 + sizeof(Gauges) // 8, sum(sizes),
            min(<int>REMEMBERED, REMEMBERED_NUMBERS // width) if features else 1,
        )
        self.views = np.split(self.memory.weight_array(), np.cumsum(sizes)[:3])
        self.bounds = self.memory.weights
        self.traffic, self.variances = self.bounds + 3 * features, doubles(self.views[2], width)
        self.neighbours = Neighbours(self.memory, self.views[3], dimensions)
        self.gauges, self.width = <Gauges*>(self.common + 1), width
        self.gauges.noise = self.gauges.horizon = self.variances[0] = 1
        self.entangled = self.fallible = self.deferred = True
        self.ticket_size, self.scratch = sizeof(Ticket) // 8, width + self.neighbours.scratch
        self.weigh_cost()

    cdef inline bint is_local(self) noexcept nogil:
        return self.gauges.verdict.share > 0

    cdef void weigh_cost(self) noexcept nogil:
        self.cost = 50 + 2 * self.factor_size + self.is_local() * 200 * (20 + self.width)

    cdef inline double* sums(self, int slot) noexcept nogil:
        return self.table.bodies[slot] + self.factor_size

    cdef inline Errors* errors(self, int slot) noexcept nogil:
        return <Errors*>(self.sums(slot) + (self.width + 1) * self.width)

    cdef int discard(self, int slot) except -1:
        self.copy_record(slot, 0)
        return 0

    # Reading.

    cdef void read(self, Query* query) noexcept nogil:
        """Leaves in `norm` how much an event here weighs, by its noise."""
        cdef const double* given = query.context
        if self.common[<int>CLOCK] >= <int>SETTLED:
            restrain(self.bounds, given, self.inputs, query.scratch)
            query.context = query.scratch
        self.loops.read(&self.table, query)
        query.context = given
        query.norm = 1 / min(max(self.loops.inner(self.variances, query.x, self.width), 0.25), 4.0)

    cdef inline double bonus(self, const Query* query, int slot) noexcept nogil:
        """More standard deviations the more there is left to gain, as in a Gittins index."""
        cdef double variance = self.loops.variance(&self.table, query, slot)
        cdef double doubt = self.gauges.noise * variance
        if self.gauges.peril:
            doubt = self.own_noise(slot) * variance + self.misfortune(slot)
        doubt *= log(1 + self.gauges.horizon * query.norm * variance)
        return DARING * sqrt(doubt) + self.neglect(slot)

    cdef inline double neglect(self, int slot) noexcept nogil:
        if fields_of(&self.table, slot)[<int>WEIGHT] < self.gauges.least_weight:
            return self.gauges.highest - self.gauges.lowest
        return 0

    cdef double own_noise(self, int slot) noexcept nogil:
        """Where noise comes of rare losses, an arm that has none hides no gain either."""
        cdef double noise = self.gauges.noise, weight = fields_of(&self.table, slot)[<int>WEIGHT]
        cdef double own = (4 * noise + max(self.errors(slot).squares, 0.0)) / (4 + weight)
        return (1 - self.gauges.peril) * noise + self.gauges.peril * own

    cdef double misfortune(self, int slot) noexcept nogil:
        """A variance for such a loss having struck an arm's first few events."""
        cdef const double* sums = self.sums(slot)
        cdef double lost = self.gauges.rewards.mean * sums[0] - sums[self.width * self.width]
        return 8 * self.gauges.peril * (max(lost, 0.0) / (1 + sums[0]) ** 2) ** 2

    cdef void estimate(self, Query* query) noexcept nogil:
        """The spread is the bonus."""
        cdef int place, slot
        if self.is_local():
            self.neighbours.survey(query.x + 1, query.scratch + self.width)
        for place in range(query.count):
            slot = query.slots[place]
            if place and slot == query.slots[place - 1]:  # cold arms are all alike
                query.mean[place] = query.mean[place - 1]
                query.spread[place] = query.spread[place - 1]
                continue
            query.mean[place] = self.loops.mean(&self.table, query, slot)
            query.spread[place] = self.bonus(query, slot)
            if self.is_local():
                self.consult(query, slot, query.mean + place, query.spread + place)

    cdef inline Blend blend(self, Query* query, int slot) noexcept nogil:
        return self.neighbours.blend(
            fields_of(&self.table, slot)[<int>LATEST], query.scratch + self.width
        )

    cdef void consult(self, Query* query, int slot, double* mean, double* bonus) noexcept nogil:
        """After a survey, moves the line's estimate and bonus towards the neighbours'."""
        cdef const Verdict* verdict = &self.gauges.verdict
        cdef Blend blend = self.blend(query, slot)
        cdef double novelty = 0.1 + 3 / sqrt(3 + fields_of(&self.table, slot)[<int>WEIGHT])
        cdef double doubt = blend.doubt * min(self.own_noise(slot) / self.gauges.noise, 1.0)
        cdef double hope = verdict.scatter * sqrt(doubt) * novelty
        hope += 0.7 * sqrt(self.misfortune(slot) * log(1 + self.common[<int>CLOCK]))
        mean[0] += verdict.share * (blend.reward + blend.far * verdict.level - mean[0])
        bonus[0] += verdict.share * (hope + self.neglect(slot) - bonus[0])

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        Estimator.contend(self, query, alpha)

    cdef inline double score(self, const Query* query, int place) noexcept nogil:
        cdef int slot = query.slots[place]
        return self.loops.mean(&self.table, query, slot) + self.bonus(query, slot)

    cdef bint is_beaten(self, Query* query, double alpha, int logged) noexcept nogil:
        if self.is_local():
            return False
        cdef double own = self.score(query, logged)
        cdef int i, place
        own += 1e-9 * abs(own)
        for i in range(RIVALS + query.count):
            place = query.rivals[i] if i < RIVALS else i - RIVALS
            if place != logged and self.score(query, place) > own:
                promote(query, place)
                return True
        promote(query, logged)
        return False

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        return -1

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        pass

    # Learning.

    cdef bint may_fail(self, double rows) noexcept:
        return self.common[<int>CLOCK] + rows >= self.gauges.revise_at

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        cdef Ticket ticket
        self.take(query, slot, reward, weight, &ticket)
        return self.settle()

    cdef int show(self, Query* query, int slot, double reward, double* ticket) except -1 nogil:
        """Settings learnt from a provisional reward can't be corrected. So an impression waits for
        its own outcome while the rewards' scale is unknown, or if it would lie four deviations off
        that scale. Clicks have no deviation until a miss has counted, and don't wait."""
        cdef const Moments* seen = &self.gauges.rewards
        cdef bint is_off_scale = (
            reward < self.gauges.lowest < self.gauges.highest
            and seen.weight * (seen.mean - reward) ** 2 > 16 * seen.m2
        )
        if self.common[<int>CLOCK] < 3 or is_off_scale:
            memset(ticket, 0, sizeof(Ticket))
            return 0
        if reward == self.loops.mean(&self.table, query, slot):  # which may overshoot wildly
            reward = min(max(reward, self.gauges.lowest), self.gauges.highest)
        self.take(query, slot, reward, 1, <Ticket*>ticket)
        return self.settle()

    cdef int close(
        self, Query* query, int slot, double reward, const double* ticket
    ) except -1 nogil:
        cdef Ticket learnt
        if not (<const Ticket*>ticket).number:
            self.take_awaited(query, slot, reward, &learnt)
        return 0

    cdef void take_awaited(
        self, Query* query, int slot, double reward, Ticket* ticket
    ) noexcept nogil:
        """Such outcomes come sorted, clicks first and the rest at the window's end. So neither what
        the line misses them by, nor their number, may count towards drift."""
        cdef double missed = self.errors(slot).missed
        self.take(query, slot, reward, 1, ticket)
        self.errors(slot).missed = missed
        self.gauges.revised += ticket.number > 1

    cdef int settle(self) except -1 nogil:
        if self.common[<int>CLOCK] >= max(self.gauges.revise_at, 1.0):
            with gil:
                self.revise()
        return 0

    cdef void take(
        self, Query* query, int slot, double reward, double weight, Ticket* ticket
    ) noexcept nogil:
        cdef double* fields = fields_of(&self.table, slot)
        cdef double number = self.common[<int>CLOCK] + 1
        cdef Py_ssize_t width = self.width
        memset(ticket, 0, sizeof(Ticket))
        ticket.number, ticket.weight = number, weight * query.norm
        # An early line may overshoot wildly, and its error would outweigh a day's others.
        ticket.foretold = self.loops.mean(&self.table, query, slot)
        ticket.foretold = min(max(ticket.foretold, self.gauges.lowest), self.gauges.highest)
        ticket.reward = reward = self.admit(reward)
        if number > 1:
            ticket.telling = 1 / (1 + query.norm * self.loops.variance(&self.table, query, slot))
            if self.inputs and not fmod(number, self.contest_stride(number)):
                # A line may miss wildly where it knows that it knows nothing.
                self.enter_contest(query, slot, weight * min(20 * ticket.telling, 1.0), ticket)
        widen(self.bounds, query.x + 1, self.inputs, number == 1)
        centre(self.bounds, query.x + 1, self.inputs, query.scratch)
        add_outer(self.sums(slot), query.scratch, width, ticket.weight)
        add_outer(self.traffic, query.scratch, width, weight * number)
        self.errors(slot).evidence += weight / query.norm
        self.loops.learn(&self.table, query, slot, reward, ticket.weight)
        self.count_reward(query, slot, reward, weight, ticket)

        cdef const double* given = query.context
        query.context = query.x + 1
        self.memory.keep(fields + <int>SERIAL, query, reward, weight)
        query.context = given
        self.neighbours.place(<Py_ssize_t>number, fields[<int>LATEST], query.scratch + width)
        fields[<int>FIRST], fields[<int>LATEST] = fields[<int>FIRST] or number, number
        self.total_weight += weight

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* stub
    ) noexcept nogil:
        cdef Ticket* ticket = <Ticket*>stub
        if not ticket.number:
            self.take_awaited(query, slot, new, ticket)
            return
        old, new = ticket.reward, self.admit(new)
        ticket.reward = new
        centre(self.bounds, query.x + 1, self.inputs, query.scratch)
        if old == ticket.foretold and ticket.number <= self.gauges.revised:
            # Drift is told by what today's line misses; an older one's errors are already mended.
            self.errors(slot).missed += old - self.loops.mean(&self.table, query, slot)
        self.count_reward(query, slot, new, 1, ticket)
        self.count_reward(query, slot, old, -1, ticket)
        self.correct(query, slot, old, new, ticket.weight)
        self.memory.amend(ticket.number, new)

    cdef double admit(self, double reward) noexcept nogil:
        cdef Gauges* gauges = self.gauges
        if not self.common[<int>CLOCK]:
            gauges.lowest = gauges.highest = reward
        elif self.common[<int>CLOCK] >= <int>SETTLED:
            reward = restrained(reward, gauges.lowest, gauges.highest, 30)
        gauges.lowest, gauges.highest = min(gauges.lowest, reward), max(gauges.highest, reward)
        return reward

    cdef void count_reward(
        self, Query* query, int slot, double reward, double weight, const Ticket* ticket
    ) noexcept nogil:
        """Adds to every sum that depends on a reward; a weight of -1 takes it out again."""
        cdef Py_ssize_t width = self.width
        cdef double* shared = self.traffic + width * width
        cdef double miss = reward - ticket.foretold, sign = -1 if weight < 0 else 1
        cdef double recency = weight * ticket.number, square = ticket.telling * miss * miss
        cdef double own = sign * ticket.weight
        add_scaled(self.sums(slot) + width * width, query.scratch, width, own * reward)
        add_scaled(shared, query.scratch, width, recency * reward)
        add_scaled(shared + width, query.scratch, width, recency * square)
        self.errors(slot).squares += own * square
        self.errors(slot).missed += weight * miss * (ticket.number > 1)
        cdef bint was_flat = not self.gauges.rewards.m2
        combine(&self.gauges.rewards, Moments(weight, reward, 0, 0, 0))
        if was_flat and self.gauges.rewards.m2:  # the first word of the rewards' scale
            self.gauges.revise_at = 0
        score_forecast(&self.gauges.contest, &ticket.forecast, reward, miss, sign)

    cdef inline double contest_stride(self, double number) noexcept nogil:
        """A survey costs as much as hundreds of events, so ever fewer take part."""
        return min(1 + number // (2048 if self.is_local() else 256), 256.0)

    cdef void enter_contest(
        self, Query* query, int slot, double weight, Ticket* ticket
    ) noexcept nogil:
        self.neighbours.survey(query.x + 1, query.scratch + self.width)
        cdef Blend blend = self.blend(query, slot)
        cdef double local = blend.reward + blend.far * self.gauges.verdict.level
        ticket.forecast = Forecast(weight, local - ticket.foretold, blend.far, blend.reward)
        enter(&self.gauges.contest, &ticket.forecast)

    cdef int revise(self) except -1:
        """Learns the settings again. Nothing changes until all is worked out."""
        cdef Gauges* gauges = self.gauges
        cdef double clock = self.common[<int>CLOCK]
        cdef Py_ssize_t start = self.table.head_size + self.factor_size, width = self.width
        serials = self.heads[:self.used, self.table.padded + SERIAL]
        # By serial, so that sums round alike after loading. Slot 0 leads, as the cold arms'.
        slots = np.argsort(serials, kind="stable").astype(np.int32)
        cold = np.count_nonzero(serials == 0)
        records = self.export(np.append(slots[:1], slots[cold:]))
        sums = records[:, start:start + (width + 1) * width + 2]
        revision = auto_priors.revise(
            self.views[0].reshape(3, -1), self.views[1].reshape(-1, width), sums,
            clock - records[:, self.table.padded + FIRST], clock, clock - gauges.revised,
            gauges.rewards, gauges.spreads,
        )
        peril, is_binary = auto_priors.tails(gauges.rewards)
        cdef Verdict verdict = judge(&gauges.contest, gauges.rewards.mean, is_binary)
        metric = None
        if self.inputs and clock >= gauges.measure_at:
            metric = auto_metric.measure(*self.memory.recall(serials), verdict.level)

        if revision is not None:
            model, sums[:], self.views[2][:], gauges.noise, gauges.horizon, spreads = revision
            self.set_factors(records, model)
            self.put(slots[cold:], records[1:])
            self.put(slots[:1], records[:1])
            for slot in slots[1:cold].tolist():
                self.copy_record(slot, 0)
            gauges.peril = peril
            gauges.spreads[0], gauges.spreads[1] = spreads
        gauges.verdict = verdict
        self.weigh_cost()
        if metric is not None:
            self.views[3][:] = metric
            self.neighbours.place_all()
            gauges.measure_at = clock + min(clock, 4.0 * self.memory.capacity) * (
                0.125 if self.is_local() else 2
            )
        arms = len(records)
        gauges.least_weight = cbrt(min(self.total_weight, clock) / (20 * arms)) - 1
        gauges.revised, gauges.revise_at = clock, clock + auto_priors.pause(clock, arms, width)
        return 0

    def export_common(self):
        cold = self.export(np.zeros(1, np.int32))[0]
        return np.concatenate([cold, self.memory.in_use(self.common[<int>CLOCK])])

    def adopt_common(self, common):
        cold, rest = common[:self.record_size], common[self.record_size:]
        self.memory.adopt(rest, self.heads[:self.used, self.table.padded + SERIAL])
        cdef Moments seen = self.gauges.rewards
        if not (abs(seen.mean) < 1e100 and (seen.weight > 0 or seen.weight == seen.m2 == 0)):
            raise ValueError(f"expected the rewards' moments, got {seen}")
        self.put(np.zeros(1, np.int32), cold)
        self.neighbours.place_all()
        self.weigh_cost()
