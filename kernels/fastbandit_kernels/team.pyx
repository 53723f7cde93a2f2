"""A router and its experts as one estimator and one agent, so that every loop serves them too.

An arm has the same slot in every expert, and its record is theirs side by side. The router's
records, one for each expert, count as common. A route is the expert's number; if that expert has
routes of its own, its route plus 1, times the number of experts, is added.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport INFINITY

from fastbandit_kernels.agents cimport Agent, draw_from
from fastbandit_kernels.arrays cimport ints
from fastbandit_kernels.draws cimport Stream, next_unit, substream
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.loops cimport UNDECIDED
from fastbandit_kernels.records cimport HANDFUL, Query, promote, set_candidates

import numpy as np

cnp.import_array()

cdef enum:
    ROUTER = 0  # among the parts; expert e is part e + 1
    EXPERT = 0  # a ticket: these two, the router's ticket, then the expert's
    CREDITED = 1  # whether the router learnt too
    SPAN = 16  # rows to route at a time in replay


@cython.final
cdef class Team(Estimator):
    cdef tuple agents
    cdef PyObject** agent_at  # the same, for use without the GIL
    cdef Agent router
    cdef list experts  # their estimators
    cdef int count
    cdef bint explores  # some part has an epsilon
    cdef object route_array
    cdef const int* route_slots

    def __init__(self, Agent router not None, list experts, routes, list priors):
        """`routes` are the router's prior slots, and `priors` each expert's for each of ours."""
        cdef Estimator part
        self.router, self.agents, self.count = router, (router, *experts), len(experts)
        self.agent_at = PySequence_Fast_ITEMS(self.agents)
        self.parts = [agent.estimator for agent in self.agents]
        self.experts = self.parts[1:]
        self.explores = any([agent.epsilon for agent in self.agents])
        slots = router.estimator.adopt(router.estimator.export(routes), False)
        self.route_array = np.array(slots, np.int32)
        self.route_slots = ints(self.route_array, self.count)
        self.cost, self.entangled = 0, True
        paths = len(experts) * (1 + max([(<Estimator>each).routes for each in self.experts]))
        if paths >> 31:
            raise ValueError(f"nested experts may make 2³¹ routes, got {paths:,}")
        self.routes = paths
        for part in self.parts:
            self.inputs, self.cost = max(self.inputs, part.inputs), max(self.cost, part.cost)
            self.lowest_reward = max(self.lowest_reward, part.lowest_reward)
            self.highest_reward = min(self.highest_reward, part.highest_reward)
            self.deferred |= part.deferred
            self.fallible |= part.fallible
            self.foreign |= part.foreign
        self.ticket_size = 2 + router.estimator.ticket_size
        self.ticket_size += max([(<Estimator>each).ticket_size for each in self.experts])

        for part, own in zip(self.experts, priors, strict=True):
            records = part.export(own)
            part.reserve(len(own))
            part.put(np.arange(len(own), dtype=np.int32), records)
            self.record_size += part.record_size
        self.occupy(len(own), len(own))

    # The store is the experts', kept in step.

    cdef int reserve(self, Py_ssize_t count) except -1:
        count = max(count - len(self.freed), 0)
        self.most_slots(self.used + count)
        for expert in self.experts:
            (<Estimator>expert).reserve(count)
        return 0

    cdef void occupy(self, int shared, int used) noexcept:
        self.shared, self.used = shared, used
        for expert in self.experts:
            (<Estimator>expert).occupy(shared, used)

    cdef void copy_record(self, int slot, int source) noexcept nogil:
        cdef int part
        for part in range(1, 1 + self.count):
            (<Agent>self.agent_at[part]).estimator.copy_record(slot, source)

    def export(self, slots):
        return np.hstack([expert.export(slots) for expert in self.experts])

    def put(self, slots, records):
        for expert, columns in zip(self.experts, self.split_records(records)):
            expert.put(slots, columns)

    def adopt(self, records, bint keep):
        return Estimator.adopt(self, records, False)

    def split_records(self, records):
        ends = np.cumsum([expert.record_size for expert in self.experts])
        return np.split(records, ends[:self.count - 1], axis=1)

    def export_common(self):
        return self.join_common(
            self.router.estimator.export(self.route_array),
            [(part.total_weight, part.export_common()) for part in self.parts],
        )

    def adopt_common(self, common):
        routes, each = self.split_common(common)
        self.router.estimator.put(self.route_array, routes)
        for part, (total_weight, own) in zip(self.parts, each):
            part.total_weight = total_weight
            part.adopt_common(own)

    def join_common(self, routes, list each):
        """From the router's records, and each part's total weight and common numbers."""
        pieces = [np.append([weight, len(common)], common) for weight, common in each]
        return np.concatenate([routes.ravel(), *pieces])

    def split_common(self, common):
        start, each = self.count * self.router.estimator.record_size, []
        routes = common[:start].reshape(self.count, -1)
        for _ in self.parts:
            stop = start + 2 + int(common[start + 1])
            each.append((common[start], common[start + 2:stop]))
            start = stop
        return routes, each

    cdef int discard(self, int slot) except -1:
        for expert in self.experts:
            (<Estimator>expert).discard(slot)
        return 0

    cdef int reseed(self, Stream key) except -1:
        for number, part in enumerate(self.parts):
            (<Estimator>part).reseed(substream(~key, number))
        return 0

    cdef int resume(self, Stream key) except -1:
        for part in self.parts:
            (<Estimator>part).resume(key)
        return 0

    cdef int describe(self, int slot, object features) except -1:
        for expert in self.experts:
            (<Estimator>expert).describe(slot, features)
        return 0

    cdef bint is_described(self, int slot) noexcept:
        return any([(<Estimator>expert).is_described(slot) for expert in self.experts])

    def descriptions(self, slots):
        experts = [expert for expert in self.experts if hasattr(expert, "descriptions")]
        return experts[0].descriptions(slots)

    # Reading and learning go to the parts.

    cdef inline Query* consult(self, Query* query, int part) noexcept nogil:
        """That part's query, set for this decision but not yet read."""
        cdef Query* own = query.parts[part]
        cdef const int* slots = query.slots if part else self.route_slots
        cdef int count = query.count if part else self.count
        if own.slots != slots or own.count != count:
            set_candidates(own, slots, count)
        own.context, own.lengthy, own.weighed = query.context, query.lengthy, False
        return own

    cdef inline Query* brief(self, Query* query, int part) noexcept nogil:
        cdef Query* own = self.consult(query, part)
        (<Agent>self.agent_at[part]).estimator.read(own)
        return own

    cdef void read(self, Query* query) noexcept nogil:
        query.route, query.blending = -1, False

    cdef int favourite(self, Query* query, int slot) noexcept nogil:
        """The expert that the router rates highest, of those that favour this slot; -1 for none.

        A slot of -1 asks about all experts.
        """
        cdef Query* routes = self.brief(query, ROUTER)
        cdef double top = -INFINITY, score
        cdef int expert, best = -1
        self.router.estimator.assess(routes, self.router.alpha)
        for expert in range(self.count):
            score = routes.mean[expert] + routes.spread[expert]
            if (score > top or best < 0) and (
                slot < 0
                or (<Agent>self.agent_at[1 + expert]).favours(self.brief(query, 1 + expert), slot)
            ):
                best, top = expert, score
        return best

    cdef void estimate(self, Query* query) noexcept nogil:
        """The favourite expert's scores."""
        cdef int place, part = 1 + self.favourite(query, -1)
        cdef Query* own = self.brief(query, part)
        (<Agent>self.agent_at[part]).estimator.assess(own, (<Agent>self.agent_at[part]).alpha)
        for place in range(query.count):
            query.mean[place], query.spread[place] = own.mean[place], own.spread[place]

    cdef int assign(self, Query* query, int slot, bint* credited) except -1 nogil:
        """The expert to learn this event, and whether the router learns it too."""
        cdef int expert = query.route
        if expert < 0:
            self.settle()
            expert = self.favourite(query, slot)
        credited[0] = expert >= 0
        return expert % self.count if expert >= 0 else self.favourite(query, -1)

    cdef inline Query* follow(self, Query* query, int expert) noexcept nogil:
        """The expert's query, read, with its part of the route."""
        cdef Query* own = self.brief(query, 1 + expert)
        own.route = query.route // self.count - 1 if query.route >= 0 else -1
        return own

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        cdef bint credited
        cdef int expert = self.assign(query, slot, &credited)
        (<Agent>self.agent_at[1 + expert]).estimator.teach(
            self.follow(query, expert), slot, reward, weight
        )
        if credited:
            self.router.estimator.teach(
                self.brief(query, ROUTER), self.route_slots[expert], reward, weight
            )
        self.total_weight += weight
        return 0

    cdef int show(self, Query* query, int slot, double reward, double* ticket) except -1 nogil:
        cdef bint credited
        cdef int expert = self.assign(query, slot, &credited)
        ticket[<int>EXPERT], ticket[<int>CREDITED] = expert, credited
        (<Agent>self.agent_at[1 + expert]).estimator.show(
            self.follow(query, expert), slot, reward,
            ticket + 2 + self.router.estimator.ticket_size,
        )
        if credited:
            self.router.estimator.show(
                self.brief(query, ROUTER), self.route_slots[expert], reward, ticket + 2
            )
        self.total_weight += 1
        return 0

    cdef inline int expert_of(self, const double* ticket) noexcept nogil:
        return <int>min(max(ticket[<int>EXPERT], 0.0), self.count - 1.0)  # it may be from a file

    cdef void amend(
        self, Query* query, int slot, double old, double new, double* ticket
    ) noexcept nogil:
        cdef int expert = self.expert_of(ticket)
        (<Agent>self.agent_at[1 + expert]).estimator.amend(
            self.brief(query, 1 + expert), slot, old, new,
            ticket + 2 + self.router.estimator.ticket_size,
        )
        if ticket[<int>CREDITED]:
            self.router.estimator.amend(
                self.brief(query, ROUTER), self.route_slots[expert], old, new, ticket + 2
            )

    cdef int close(
        self, Query* query, int slot, double reward, const double* ticket
    ) except -1 nogil:
        """A slot of -1 is for an arm that is gone, whose impression the router must still close."""
        cdef int expert = self.expert_of(ticket)
        if slot >= 0 or (<Agent>self.agent_at[1 + expert]).estimator.routes:
            (<Agent>self.agent_at[1 + expert]).estimator.close(
                self.brief(query, 1 + expert), slot, reward,
                ticket + 2 + self.router.estimator.ticket_size,
            )
        if ticket[<int>CREDITED]:
            self.router.estimator.close(
                self.brief(query, ROUTER), self.route_slots[expert], reward, ticket + 2
            )
        return 0

    cdef int ready(self) except -1:
        if self.fallible:
            for part in self.parts:
                (<Estimator>part).ready()
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return any([(<Estimator>part).may_fail(rows) for part in self.parts])

    cdef int settle(self) except -1 nogil:
        cdef int part
        for part in range((1 + self.count) * self.fallible):
            (<Agent>self.agent_at[part]).estimator.settle()
        return 0


cdef double lowest_estimate(Estimator estimator, Query* query, int slot) except? -1 nogil:
    """The slot's expected reward; of a team, the lowest among the parts that would learn of it."""
    cdef const int* slots = query.slots
    cdef int count = query.count
    if estimator.routes:
        return team_estimate(<Team>estimator, query, slot)
    if estimator.foreign:  # it hears of an impression only once the reward is final
        return INFINITY
    query.slots, query.count = &slot, 1
    estimator.assess(query, 0)
    query.slots, query.count, query.weighed = slots, count, False
    return query.mean[0]


cdef double team_estimate(Team team, Query* query, int slot) except? -1 nogil:
    cdef bint credited
    cdef int expert = team.assign(query, slot, &credited)
    cdef double lowest = lowest_estimate(
        (<Agent>team.agent_at[1 + expert]).estimator, team.follow(query, expert), slot
    )
    if not credited:
        return lowest
    return min(lowest, lowest_estimate(
        team.router.estimator, team.brief(query, ROUTER), team.route_slots[expert]
    ))


@cython.final
cdef class Router(Agent):
    """The router draws an expert, and the expert an arm."""

    cdef Team team

    def __init__(self, Team team not None):
        self.estimator = self.team = team
        self.alpha = 1

    cdef int route(self, Query* query, Stream stream) noexcept nogil:
        cdef Query* routes = self.team.consult(query, ROUTER)
        query.route = self.team.router.choose(routes, substream(stream, ROUTER), -1, -1)
        return 1 + query.route

    cdef int draw(self, Query* query, Stream stream) noexcept nogil:
        cdef int part = self.route(query, stream)
        cdef Query* own = self.team.consult(query, part)
        cdef int place = (<Agent>self.team.agent_at[part]).choose(own, substream(stream, 1), -1, -1)
        promote(own, place)
        if (<Agent>self.team.agent_at[part]).estimator.routes:
            self.retrace_expert(query, part, stream)
        return place

    cdef void retrace_expert(self, Query* query, int part, Stream stream) noexcept nogil:
        cdef Query* own = self.team.consult(query, part)
        (<Agent>self.team.agent_at[part]).retrace(own, substream(stream, 1))
        query.route += self.team.count * (own.route + 1)

    cdef bint rules_out(self, Query* query, Stream stream, int place) noexcept nogil:
        cdef int part = self.route(query, stream)
        if (<Agent>self.team.agent_at[part]).epsilon:
            return False
        cdef Query* own = self.team.brief(query, part)
        return (<Agent>self.team.agent_at[part]).rules_out(own, substream(stream, 1), place)

    cdef int sift(
        self, Query* query, int rows, const int* logged, Stream key, Py_ssize_t first
    ) noexcept nogil:
        """Each expert sifts the rows that may be routed to it."""
        cdef int routes[SPAN]
        cdef int own[SPAN]
        cdef int i, expert, span, wanted, passed, done = 0
        if self.team.explores:
            return -1
        while done + HANDFUL <= rows:
            passed = span = min(<int>SPAN, (rows - done) // HANDFUL * HANDFUL)
            for i in range(span):
                routes[i] = UNDECIDED
            self.team.router.foresee(self.team.consult(query, ROUTER), span, routes, key, -1)
            for expert in range(self.team.count):
                wanted = 0
                for i in range(span):
                    own[i] = logged[done + i] if routes[i] in (expert, UNDECIDED) else -1
                    wanted |= (own[i] >= 0) & (i < passed)
                if wanted:
                    passed = min(passed, (<Agent>self.team.agent_at[1 + expert]).sift(
                        self.team.consult(query, 1 + expert),
                        (passed + HANDFUL - 1) // HANDFUL * HANDFUL, own, key, -1,
                    ))
            if passed < span:
                return done + passed if passed >= 0 else -1
            done += span
            query.context += span * self.team.inputs
        return done

    cdef void retrace(self, Query* query, Stream stream) noexcept nogil:
        if self.epsilon:
            next_unit(&stream)  # as `choose` spent on whether to explore
        cdef int part = self.route(query, stream)
        if (<Agent>self.team.agent_at[part]).estimator.routes:
            self.retrace_expert(query, part, stream)

    cdef int draw_chances(self, Query* query, double* chances) except -1:
        """One expert fills a whole slate, so each slot tells more of which one it is. The router's
        chances hold that belief."""
        cdef Query* own
        cdef int expert, place
        if not query.blending:
            self.team.router.chances(self.team.brief(query, ROUTER))
        cdef const double* belief = query.parts[<int>ROUTER].chances
        for place in range(query.count):
            chances[place] = 0
        for expert in range(self.team.count):
            if belief[expert]:
                own = self.team.consult(query, 1 + expert)
                if not query.blending:
                    (<Estimator>self.team.experts[expert]).read(own)
                (<Agent>self.team.agents[1 + expert]).chances(own)
                for place in range(query.count):
                    chances[place] += belief[expert] * own.chances[place]
        query.blending = True
        return 0

    cdef void observe(self, Query* query, int place, double epsilon) noexcept:
        cdef double* belief = query.parts[<int>ROUTER].chances
        cdef double total = (1 - epsilon) * query.chances[place] + epsilon / query.count
        cdef Query* own
        cdef int expert
        epsilon += (1 - epsilon) * self.epsilon
        for expert in range(self.team.count):
            own = query.parts[1 + expert]
            if belief[expert]:
                belief[expert] *= ((1 - epsilon) * own.chances[place] + epsilon / own.count) / total
            if belief[expert]:
                (<Agent>self.team.agents[1 + expert]).observe(own, place, epsilon)

    cdef int conclude(self, Query* query, Stream stream) noexcept:
        cdef int expert = draw_from(query.parts[<int>ROUTER].chances, self.team.count, stream)
        cdef Agent agent = self.team.agents[1 + expert]
        cdef int inner = agent.conclude(query.parts[1 + expert], substream(stream, 1))
        return expert + self.team.count * (inner + 1)
