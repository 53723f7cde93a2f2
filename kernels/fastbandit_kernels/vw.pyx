"""Parses the labels and events of Vowpal Wabbit's --cb and multi-line text.

An action's line mostly repeats the one at its place in the event before, so those bytes are
compared, and only handed on to be named when they differ.
"""

cimport cython
from cpython.array cimport array
from libc.string cimport memchr, memcmp

from fastbandit_kernels.checks cimport is_usable
from fastbandit_kernels.decimals cimport read_decimal
from fastbandit_kernels.growing cimport push_double, push_int
from fastbandit_kernels.tokens cimport (
    ends_token,
    expected,
    is_digit,
    is_space,
    quoted,
    skip_spaces,
    token_end,
)
from fastbandit_kernels.vw_features cimport Rows

import re

from fastbandit_kernels.vw_features import SLACK

cdef object WHOLE_LABEL = re.compile(rb"\d+:[-+.\deE]+:(1|[01]?\.\d*|[.\d]+[eE]-\d+)")


cdef struct Label:
    long long action
    double cost, probability
    int fields  # 1 for an action alone, 2 with a cost, 3 with a probability too


@cython.final
cdef class Events:
    """The labelled events so far, in any of the formats."""

    cdef public Py_ssize_t line  # the number of the line being read
    cdef public Py_ssize_t unlabelled
    cdef readonly Rows rows
    cdef readonly dict arms, pools  # from each one to its code
    cdef readonly array shown, offered, rewards, probabilities

    def __cinit__(self):
        self.rows, self.arms, self.pools = Rows(), {}, {}
        self.shown, self.offered = array("i"), array("i")
        self.rewards, self.probabilities = array("d"), array("d")

    cpdef int code_of_pool(self, tuple pool) except -1:
        code = self.pools.get(pool)
        if code is None:
            if len(set(pool)) < len(pool):
                raise ValueError(f"the event lists action {max(pool, key=pool.count)!r:.60} twice")
            code = self.pools[pool] = len(self.pools)
        return code

    cpdef add(self, arm, int pool, double cost, double probability):
        """Ends an event, whose features are those added to `rows` since the last."""
        check_outcome(cost, probability)
        push_int(self.shown, self.arms.setdefault(arm, len(self.arms)))
        push_int(self.offered, pool)
        push_double(self.rewards, 0 - cost)  # unlike -cost, never -0.0
        push_double(self.probabilities, probability)
        self.rows.end_row()


@cython.final
cdef class Parser:
    """Adds the events of lines of text. Bad lines raise ValueError; see `events.line`."""

    cdef Events events
    cdef object actions
    cdef readonly Py_ssize_t other_costs  # of actions that were not the logged one
    cdef readonly bint is_eval  # whether lines start with another policy's action, as for --eval

    # The multi-line event being read. Its lists run on into what earlier events left there.
    cdef list texts, arms
    cdef Label label
    cdef Py_ssize_t size, chosen, pool_size
    cdef int pool
    cdef bint has_shared, names_actions

    def __init__(self, Events events not None, actions):
        """actions: what names the actions of multi-line events, or None for --cb."""
        self.events, self.actions, self.names_actions = events, actions, True
        self.texts, self.arms, self.chosen = [], [], -1
        self.pool = events.code_of_pool(()) if actions is None else -1

    def feed(self, bytearray buffer not None, Py_ssize_t start, Py_ssize_t stop):
        if not (0 <= start < stop <= len(buffer) - SLACK and buffer[stop - 1] == 10):
            raise ValueError("the parser needs whole lines, with slack after them")
        cdef const char* base = buffer
        cdef const char* at = base + start
        cdef const char* end = base + stop
        while at < end:
            self.events.line += 1
            at = skip_spaces(at)
            if at[0] == b"\n":
                self.end_event()
            elif self.actions is None:
                at = self.read_event(at)
            elif not memcmp(at, b"shared", 6) and is_space(at[6]):
                at = self.read_shared(skip_spaces(at + 6))
            else:
                at = self.read_action(at, <char*>memchr(at, b"\n", end - at))
            at += 1

    cdef const char* read_event(self, const char* at) except NULL:
        """One line of --cb. The empty pool stands for all actions."""
        cdef Label label, logged = Label(0, 0, 0, 0)
        cdef const char* first = at
        cdef list listed = None
        cdef long long first_action = 0
        cdef int costs = 0
        while is_label(at):
            at = read_label(at, &label)
            if not label.action:
                raise ValueError(
                    "got action 0, but --cb actions count from 1 (and the events of a multi-line "
                    "log need blank lines between them)"
                )
            if label.probability and logged.probability:
                raise ValueError("two labels have a probability, but one action is logged")
            if label.fields == 3 and not logged.probability:
                logged = label
            costs += label.fields > 1
            if not first_action:
                first_action = label.action
            elif listed is None:
                listed = [first_action, label.action]
            else:
                listed.append(label.action)
        at = skip_tag(at)
        if not logged.fields:
            if costs:
                raise expected("a label with a probability, as action:cost:probability", first)
            self.events.unlabelled += 1
            return line_end(at)
        at = self.events.rows.read_text(at)
        self.other_costs += costs - 1
        if listed is not None and costs == 1 and label.fields == 3 and listed == [label.action] * 2:
            self.is_eval, listed = True, None
        cdef int pool = self.pool if listed is None else self.events.code_of_pool(tuple(listed))
        self.events.add(logged.action, pool, logged.cost, logged.probability)
        return at

    cdef const char* read_shared(self, const char* at) except NULL:
        if self.size or self.has_shared:
            raise ValueError("'shared' must start an event: expected a blank line before it")
        self.has_shared = True
        return self.events.rows.read_text(skip_tag(at))

    cdef const char* read_action(self, const char* at, const char* end) except NULL:
        cdef const char* first = at
        if is_label(at):
            if self.chosen >= 0:
                raise ValueError("a second label: expected blank lines between events")
            at, self.chosen = read_label(at, &self.label), self.size
            if self.label.fields < 3:
                raise expected("a label action:cost:probability", first)
            check_outcome(self.label.cost, self.label.probability)
        cdef const char* bar = skip_tag(at)
        if self.size == len(self.texts):
            self.texts.append(None)
            self.arms.append(None)
        cdef bytes known = self.texts[self.size]
        if known is None or (
            self.names_actions and (len(known) != end - at or memcmp(<char*>known, at, end - at))
        ):
            tag = at[:bar - at].strip().removeprefix(b"'").decode()
            arm = self.actions.name_text(self.size, tag, bar[:end - bar])
            if arm != self.arms[self.size]:
                self.arms[self.size], self.pool = arm, -1
            self.texts[self.size], self.names_actions = at[:end - at], not self.actions.is_settled
        self.size += 1
        return end

    cdef end_event(self):
        if self.chosen >= 0:
            if self.pool < 0 or self.pool_size != self.size:
                self.pool = self.events.code_of_pool(tuple(self.arms[:self.size]))
                self.pool_size = self.size
            arm = self.arms[self.chosen]
            self.events.add(arm, self.pool, self.label.cost, self.label.probability)
        elif self.size:
            self.events.unlabelled += 1
            self.events.rows.drop_row()
        elif self.has_shared:
            raise ValueError("the event ends after its 'shared' line: expected actions")
        self.size, self.chosen, self.has_shared = 0, -1, False


cdef inline int check_outcome(double cost, double probability) except -1:
    if not 0 < probability <= 1:
        raise ValueError(f"expected a probability above 0 and at most 1, got {probability}")
    if not is_usable(cost):
        raise ValueError(f"expected a cost no larger than 1e30, got {cost}")
    return 0


cdef inline bint is_label(const char* at) noexcept:
    """A last token that touches the '|', or starts with a quote, is a tag."""
    return at[0] != b"|" and at[0] != b"'" and at[0] != b"\n" and token_end(at)[0] != b"|"


cdef inline const char* read_label(const char* start, Label* label) except NULL:
    cdef const char* at = start
    cdef const char* stop
    label[0] = Label(0, 0, 0, 1)
    while is_digit(at[0]) and at - start < 18:
        label.action = 10 * label.action + (at[0] - c"0")
        at += 1
    while at[0] == b":" and is_digit(start[0]) and label.fields < 3:
        stop = read_decimal(at + 1, &label.cost if label.fields == 1 else &label.probability)
        if stop == at + 1:
            break
        at, label.fields = stop, label.fields + 1
    if not ends_token(at[0]):
        raise expected("a label action:cost:probability", start)
    return skip_spaces(at)


cdef inline const char* skip_tag(const char* start) except NULL:
    """Returns the first '|'."""
    if start[0] == b"|":
        return start
    cdef const char* at = token_end(start)
    if at[0] == b"|" and (not memcmp(start, b"shared|", 7) or is_whole_label(start, at)):
        raise ValueError(f"{quoted(start)} touches the '|', which makes it a tag: add a space")
    if start[0] == b"'":
        at = skip_spaces(at)
    if at[0] != b"|":
        raise expected("'|' and features", at if start[0] == b"'" else start)
    return at


cdef inline bint is_whole_label(const char* start, const char* stop) except -1:
    return is_digit(start[0]) and WHOLE_LABEL.fullmatch(start[:stop - start]) is not None


cdef inline const char* line_end(const char* at) noexcept:
    while at[0] != b"\n":
        at += 1
    return at
