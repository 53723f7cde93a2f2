# cython: nonecheck=True
"""The calls of a service: decide a slate now, and learn from it later."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, NAN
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
from fastbandit_kernels.provisional cimport (
    Provisional, note_closing, note_reward, provisional_reward, uses_estimates
)
from fastbandit_kernels.records cimport Query, set_candidates
from fastbandit_kernels.roster cimport Pool, Seat

import numpy as np

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Stub:
    """What it takes to find a shown slot again: its arm's seat, and the estimator's ticket."""

    cdef Seat seat
    cdef double counted  # the reward that the policy holds for it
    cdef double* numbers
    cdef int size

    def __dealloc__(self):
        PyMem_Free(self.numbers)


@cython.final
cdef class ProvisionalRewards:
    """What one Joiner knows of the rewards so far, as `provisional_reward` needs it."""

    cdef Provisional rule
    cdef dict new_arms  # by Seat: those that came while estimates count, with no outcome yet

    def __init__(self, double default):
        self.rule, self.new_arms = Provisional(default, INFINITY, 0, 0), {}

    cdef inline int note_outcome(self, Seat seat, double reward) except -1:
        note_reward(&self.rule, reward)
        if self.new_arms:
            self.new_arms.pop(seat, None)
        return 0

    def export(self):
        """The lowest reward or None, the arms that have had no outcome, and recent closings."""
        arms = [arm for seat, arm in self.new_arms.items() if not seat.removed]
        lowest = None if self.rule.lowest == INFINITY else self.rule.lowest
        return lowest, arms, (self.rule.closed, self.rule.default_share)

    def adopt(self, Entry policy not None, rewards, arms, double closed, double default_share):
        self.rule.closed, self.rule.default_share = closed, default_share
        for reward in rewards:
            note_reward(&self.rule, policy._reward(reward))
        self.new_arms = {policy.roster.seats[arm]: arm for arm in arms}


cdef tuple bar_full(
    Pool pool, int* slots, int* places, int* left, const int* groups, const int* room
):
    """Takes out the arms whose group has no room, and returns them."""
    cdef list barred = []
    cdef int at, kept = 0
    for at in range(left[0]):
        if groups[places[at]] >= 0 and room[groups[places[at]]] <= 0:
            barred.append(pool.arms[places[at]])
        else:
            slots[kept], places[kept], kept = slots[at], places[at], kept + 1
    left[0] = kept
    return tuple(barred)


cdef class SlateEntry(Entry):
    cdef public object _arm_watchers  # None, or a WeakSet to tell of described and removed arms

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
            self.fill(decision, pool, k, work, lengthy, NULL, NULL)
        finally:
            self.gate.leave(False)
        self.spare = work
        decision.id = new_id(decision.time)
        return decision

    def _decide_page(
        self, x, tuple items, Py_ssize_t k, now, dict pins, dict reasons, groups, room
    ):
        """`pins` maps slots to arms beside the items. Item i is of group groups[i], or of none
        for -1, and a group has `room` for so many. Rules may leave the page short."""
        cdef Decision decision = Decision.__new__(Decision)
        decision.time = as_time(now)
        cdef Workspace work = self.borrow(x, True)
        decision.context = self.copy_context(x, work)
        decision.arms = decision.probabilities = decision.seats = decision.barred = ()
        cdef bint lengthy = self.is_lengthy(items, 1)
        cdef list pinned_seats
        self.gate.enter(False, lengthy)
        try:
            if items and k > len(pins):
                self.fill(
                    decision, self.roster.pool(items), min(k - len(pins), len(items)), work,
                    lengthy, NULL if groups is None else ints(groups, len(items)),
                    NULL if groups is None else ints(room, len(room)),
                )
            pinned_seats = [self.roster.seats.get(arm) for arm in pins.values()]
        finally:
            self.gate.leave(False)
        self.spare = work
        cdef list slots = [
            (arm, chance, seat, barred, reasons[arm])
            for arm, chance, seat, barred in zip(
                decision.arms, decision.probabilities, decision.seats,
                decision.barred or [()] * len(decision.arms),
            )
        ]
        for (slot, arm), seat in zip(pins.items(), pinned_seats):
            slots.insert(slot, (arm, 1.0, seat, None, "pinned"))
        decision.arms, decision.probabilities, decision.seats, decision.barred, decision.reasons = (
            zip(*slots)
        )
        decision.candidates, decision.id = items + tuple(pins.values()), new_id(decision.time)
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

    cdef fill(
        self, Decision decision, Pool pool, int k, Workspace work, bint lengthy, const int* groups,
        int* room,
    ):
        cdef Query* query = work.offer(pool.slots, pool.count)
        cdef uint64_t key = substream(self.random_key(), self.decisions)
        self.decisions += 1
        cdef int* slots = work.spare_ints  # those still eligible, and their places in the pool
        cdef int* places = slots + pool.count
        cdef int i, at, left = pool.count
        cdef bint is_full = groups != NULL  # some group may have no room
        memcpy(slots, pool.slots, pool.count * sizeof(int))
        for i in range(pool.count):
            places[i] = i
        cdef list arms = [], chances = [], seats = [], barred = []
        query.lengthy = lengthy
        self.estimator.read(query)
        for i in range(k):
            if groups:
                barred.append(bar_full(pool, slots, places, &left, groups, room) if is_full else ())
            if not left:
                break
            set_candidates(query, slots, left)
            self.agent.chances(query)
            at = draw_from(query.chances, left, substream(key, i))
            arm = pool.arms[places[at]]
            arms.append(arm)
            chances.append(min(query.chances[at], 1.0))
            seats.append(self.roster.seats.get(arm))
            self.agent.observe(query, at, 0)
            is_full = False
            if groups != NULL and groups[places[at]] >= 0:
                room[groups[places[at]]] -= 1
                is_full = not room[groups[places[at]]]
            left -= 1
            memmove(slots + at, slots + at + 1, (left - at) * sizeof(int))
            memmove(places + at, places + at + 1, (left - at) * sizeof(int))
        if groups:
            decision.barred = tuple(barred)
        decision.arms, decision.probabilities = tuple(arms), tuple(chances)
        decision.candidates, decision.seats = pool.arms, tuple(seats)
        at = self.agent.conclude(query, substream(key, k)) if arms else -1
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
        self.teach(decision, values, (), None, None)

    def _show(self, Decision decision not None, ProvisionalRewards provisional not None, skipped):
        """Counts a provisional reward for every slot. Returns a Stub a slot."""
        cdef list stubs = [None] * len(decision.arms)
        self.teach(decision, None, skipped, stubs, provisional)
        return stubs

    cdef int teach(
        self, Decision decision, list rewards, object skipped, list stubs,
        ProvisionalRewards provisional,
    ) except -1:
        """Takes final rewards, or else `stubs` to fill."""
        cdef Workspace work = self.borrow(decision.context, True)
        cdef Py_ssize_t i
        cdef list taught = []
        cdef Seat seat
        cdef Stub stub
        cdef int slot, fresh = 0, route = self.checked_route(decision)
        cdef bint is_untrained
        for reward in rewards or ():
            self.check_reward(reward)
        self.estimator.ready()
        if not work.room:
            work.offer(NULL, 1)  # for one arm's estimate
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
                is_untrained = fresh and not self.roster.is_trained(decision.arms[i])
                slot = self.roster.own_slot(decision.arms[i])
                self.estimator.read(&work.query)  # the last slot may have changed how it reads
                if self.estimator.routes:
                    _rivals = self.offer_rivals(work, decision, i)
                    work.query.route = route
                if stubs is None:
                    self.estimator.teach(&work.query, slot, rewards[i], 1)
                else:
                    stubs[i] = stub = self.new_stub(self.roster.seats[decision.arms[i]])
                    if is_untrained and uses_estimates(&provisional.rule):
                        provisional.new_arms[stub.seat] = decision.arms[i]
                    stub.counted = provisional_reward(
                        &provisional.rule, self.estimator, &work.query, slot,
                        provisional.new_arms and stub.seat in provisional.new_arms,
                    )
                    self.estimator.show(&work.query, slot, stub.counted, stub.numbers)
                self.sample.note(
                    decision.arms[i], work.query.own_context, self.estimator.inputs,
                    rewards[i] if stubs is None else NAN, decision.id,
                )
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
        slots = np.array([
            self.roster.slot(arm) for arm in decision.eligible(slot)
            if not self.roster.closed or arm in self.roster.seats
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

    def _stubs(self, Decision decision not None, live, counted, tickets):
        """A saved decision's Stubs, from the columns of `_export_open`."""
        self.spare = self.borrow(decision.context, True)  # or its reward would be what fails
        return [
            None if ticket is None else self.saved_stub(arm, is_live, reward, ticket)
            for arm, is_live, reward, ticket
            in zip(decision.arms, live, counted, tickets, strict=True)
        ]

    cdef Stub saved_stub(self, arm, bint live, counted, ticket):
        # Version 0.3.1 could save the policy just after a removal, and the stub just before it.
        live = live and self.roster.is_trained(arm)
        cdef Stub stub = self.new_stub(self.roster.seats[arm] if live else Seat())
        stub.seat.removed = not live
        if live:
            stub.counted = self._reward(counted)
        if len(ticket) != stub.size:
            raise ValueError(f"expected a ticket of {stub.size} numbers")
        for i in range(stub.size):
            stub.numbers[i] = as_number(ticket[i], "a ticket")
        return stub

    def _export_open(self, list opened not None, export):
        """What `export()` returns, and at the same instant of the policy, four columns with an
        item for each open slot: whether its arm is live, its reward, what is counted, its ticket.
        """
        cdef list live = [], rewards = [], counted = [], tickets = []
        cdef tuple entry
        cdef Stub stub
        cdef int i
        self.gate.enter(False, True)
        try:
            for entry in opened:
                rewards.extend(entry[2])
                for stub in <list>entry[1]:
                    live.append(stub is not None and not stub.seat.removed)
                    counted.append(None if stub is None else stub.counted)
                    tickets.append(
                        None if stub is None
                        else tuple([stub.numbers[i] for i in range(stub.size)]) if stub.size
                        else ()
                    )
            return export(), (live, rewards, counted, tickets)
        finally:
            self.gate.leave(False)

    def _correct(
        self, Decision decision not None, Stub stub, ProvisionalRewards provisional not None,
        double reward,
    ):
        """Changes a reward that `_show` counted. False if the arm has been removed since."""
        cdef Workspace work = self.borrow(decision.context, True)
        self.gate.enter(True, False)
        try:
            if stub is None or stub.seat.removed:
                return False
            self.estimator.read(&work.query)
            self.estimator.amend(&work.query, stub.seat.slot, stub.counted, reward, stub.numbers)
            stub.counted = reward
            provisional.note_outcome(stub.seat, reward)
            self.estimator.settle()
        finally:
            self.gate.leave(True)
        self.spare = work
        return True

    def _ready(self):
        self.estimator.ready()

    def _close(self, list closed not None, ProvisionalRewards provisional not None):
        """Takes each (decision, stubs, rewards, _) as final; a reward of None is the default."""
        cdef Workspace work = self.borrow(None, False)
        cdef Decision decision
        cdef Stub stub
        cdef double reward
        self.gate.enter(True, False)
        try:
            for decision, stubs, rewards, _ in closed:
                for stub, given in zip(stubs, rewards):
                    if stub is not None:
                        reward = provisional.rule.default_reward if given is None else given
                        provisional.note_outcome(stub.seat, reward)
                        note_closing(&provisional.rule, reward)
                        self.close_slot(work, decision, stub, reward)
            self.estimator.settle()
        finally:
            self.gate.leave(True)
        self.spare = work

    cdef int close_slot(
        self, Workspace work, Decision decision, Stub stub, double reward
    ) except -1:
        cdef int slot = -1 if stub.seat.removed else stub.seat.slot
        cdef bint amends = slot >= 0 and stub.counted != reward
        cdef bint closes = self.estimator.deferred and (slot >= 0 or self.estimator.routes)
        if amends or closes:
            if self.encoder is not None:
                self.encoder.write(decision.context, work.query.own_context)
            self.estimator.read(&work.query)
        if amends:
            self.estimator.amend(&work.query, slot, stub.counted, reward, stub.numbers)
        return self.estimator.close(&work.query, slot, reward, stub.numbers) if closes else 0

    def _features_of(self, arms=None):
        """By arm, the encoded features of those of these arms, or of all, that have any."""
        cdef Seat seat
        cdef dict slots = {}
        self.gate.enter(False, True)
        try:
            for arm in self.roster.seats if arms is None else arms:
                seat = self.roster.seats.get(arm)
                if seat is not None and self.estimator.is_described(seat.slot):
                    slots[arm] = seat.slot
            ordered = np.array(list(slots.values()), np.int32)
            step = 1 + (1 << 20) // self.estimator.record_size  # a record may dwarf its features
            rows = [
                row for start in range(0, len(slots), step)
                for row in self.estimator.descriptions(ordered[start:start + step]).copy()
            ]
        finally:
            self.gate.leave(False)
        return dict(zip(slots, rows))

    def _describe(self, tuple arms not None, features, bint gaps_only=False):
        try:
            Entry._describe(self, arms, features, gaps_only)
        finally:
            for watcher in self._arm_watchers or ():
                watcher.described(arms)

    def _remove(self, tuple arms not None, bint strict=False):
        for watcher in self._arm_watchers or ():
            watcher.removing(self._features_of(arms))
        Entry._remove(self, arms, strict)

    def _reward(self, value):
        """A checked reward."""
        cdef double reward = as_number(value, "reward")
        self.check_reward(reward)
        return reward
