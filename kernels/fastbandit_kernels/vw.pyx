"""Parses the labels and events of Vowpal Wabbit's --cb and multi-line text.

An action's line mostly repeats the one at its place in the event before, so those bytes are
compared, and only handed on to be named when they differ.
"""

cimport cython
from libc.math cimport isnan
from libc.string cimport memchr, memcmp

from fastbandit_kernels.decimals cimport read_decimal
from fastbandit_kernels.tokens cimport (
    ends_token,
    expected,
    is_digit,
    line_end,
    quoted,
    skip_spaces,
    token_end,
)
from fastbandit_kernels.vw_events cimport Events

import re

from fastbandit_kernels.vw_features import SLACK

cdef object WHOLE_LABEL = re.compile(rb"\d+:[-+.\deE]+:(1|[01]?\.\d*|[.\d]+[eE]-\d+)")
cdef object ONLY_LABELS = re.compile(rb"(shared\s*+|(\d++(:[^\s:]*+)*+\s*+)*+)('\S*+\s*+)?")
cdef str A_LABEL = "a label action:cost:probability"
cdef str A_PROBABILITY = "a label with a probability above 0, as action:cost:probability"

cdef enum:
    NAMED = -1  # an action that is a word


cdef struct Label:
    long long action
    double cost, probability
    int fields  # 1 for an action alone, 2 with a cost, 3 with a probability too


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
    cdef bint has_shared, has_cost, names_actions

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
        cdef const char* labels
        while at < end:
            self.events.line += 1
            if at[0] == b"\xef" and not memcmp(at + 1, b"\xbb\xbf", 2):
                at += 3  # a byte-order mark, where files were joined
            at = skip_spaces(at)
            if at[0] == b"\n":
                self.end_event()
                at += 1
                continue
            labels = at if at[0] == b"|" else labels_start(at)
            if labels == NULL:
                self.events.others += 1
                at = line_end(at)
            elif self.actions is None:
                at = self.read_event(labels)
            elif is_shared(labels):
                at = self.read_shared(skip_spaces(labels + 6))
            else:
                at = self.read_action(labels, <char*>memchr(at, b"\n", end - at))
            at += 1

    cdef const char* read_event(self, const char* at) except NULL:
        """One line of --cb. The empty pool stands for all actions."""
        cdef Label label, logged = Label(0, 0, 0, 0)
        cdef const char* first = at
        cdef const char* start
        cdef list listed = None
        cdef long long first_action = 0
        cdef int costs = 0
        while is_label(at):
            start, at = at, self.read_label(at, &label)
            if label.action == NAMED and label.fields == 1 and not is_shared(start):
                continue  # a tag that lacks its quote
            if label.action < 1:
                raise ValueError(
                    f"got {quoted(start)}, but --cb actions count from 1 (and the events of a "
                    "multi-line log need blank lines between them)"
                )
            if label.probability > 0:
                if logged.fields:
                    self.events.flag("two labels have a probability, but one action is logged")
                else:
                    logged = label
            costs += label.fields > 1
            if not first_action:
                first_action = label.action
            elif listed is None:
                listed = [first_action, label.action]
            else:
                listed.append(label.action)
        at = self.skip_tag(at)
        if not logged.fields:
            if costs:
                self.events.reject(expected(A_PROBABILITY, first))
            self.events.drop()
            return line_end(at)
        at = self.read_context(at)
        self.other_costs += costs - 1
        if listed is not None and costs == 1 and label.fields == 3 and listed == [label.action] * 2:
            self.is_eval, listed = True, None
        cdef int pool = self.pool
        if listed is not None:
            pool = self.events.code_of_pool(tuple(listed))
        self.events.add(logged.action, pool, logged.cost, logged.probability)
        return at

    cdef inline const char* read_context(self, const char* at) except NULL:
        at = self.events.rows.read_text(at)
        if self.events.rows.fault is not None:
            self.events.flag(self.events.rows.fault)
        return at

    cdef const char* read_shared(self, const char* at) except NULL:
        if self.size or self.has_shared:
            raise ValueError("'shared' must start an event: expected a blank line before it")
        self.has_shared = True
        while is_label(at):
            at = skip_spaces(token_end(at))
        return self.read_context(self.skip_tag(at))

    cdef const char* read_action(self, const char* at, const char* end) except NULL:
        cdef const char* start
        cdef Label label
        while is_label(at):
            start, at = at, self.read_label(at, &label)
            if label.fields == 1:
                continue
            if self.has_cost:
                raise ValueError("a second label: expected blank lines between events")
            self.has_cost = True
            if label.probability > 0:
                self.events.checked(label.cost, label.probability)
                self.label, self.chosen = label, self.size
            else:
                self.events.reject(expected(A_PROBABILITY, start))
        cdef const char* bar = self.skip_tag(at)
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
            arm = (<tuple>self.events.pools[self.pool])[self.chosen]
            self.events.add(arm, self.pool, self.label.cost, self.label.probability)
        elif self.size:
            self.events.drop()
        elif self.has_shared:
            self.events.reject("the event ends after its 'shared' line: expected actions")
            self.events.drop()
        self.size, self.chosen, self.has_shared, self.has_cost = 0, -1, False, False

    cdef inline const char* read_label(self, const char* start, Label* label) except NULL:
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
            at = self.read_odd_label(start, label)
        return skip_spaces(at)

    cdef const char* read_odd_label(self, const char* start, Label* label) except NULL:
        """As in Vowpal Wabbit, an empty field is none, and a bad number is its start or 0."""
        cdef const char* stop = token_end(start)
        cdef list fields = [field for field in start[:stop - start].split(b":") if field]
        if not 1 <= len(fields) <= 3:
            raise expected(A_LABEL, start)
        cdef double[2] numbers = [0, 0]
        cdef bytes field = fields[0]
        cdef int index
        if field in (b"ccb", b"slates", b"ca") and is_label(skip_spaces(stop)):
            raise ValueError(
                f"got {quoted(start)}: conditional bandits, slates and continuous actions are "
                "not read"
            )
        label.action = int(field) if field.isdigit() and len(field) <= 18 else NAMED
        for index, field in enumerate(fields[1:]):
            try:
                numbers[index] = float(field)
            except ValueError:
                read_decimal(field, &numbers[index])
                self.events.flag(expected(A_LABEL, start))
            if isnan(numbers[index]):
                numbers[index] = 0
                self.events.flag(expected(A_LABEL, start))
        label.cost, label.probability, label.fields = numbers[0], numbers[1], len(fields)
        return stop

    cdef inline const char* skip_tag(self, const char* start) except NULL:
        """Returns the first '|', or the end of the line."""
        if start[0] == b"|":
            return start
        cdef const char* at = token_end(start)
        if not memcmp(start, b"shared|", 7):
            raise ValueError("'shared' touches the '|', which makes it a tag: add a space")
        if is_digit(start[0]) and WHOLE_LABEL.fullmatch(start[:at - start]):
            what = "touches the '|'" if at[0] == b"|" else "has no '|' after it"
            self.events.reject(f"{quoted(start)} {what}, which makes it a tag: expected ' |'")
        return skip_spaces(at)


cdef inline const char* labels_start(const char* start) except? NULL:
    """Past what precedes a tab, if a label follows it. NULL for a comment, or other prose."""
    cdef const char* at = start
    cdef const char* tab = NULL
    while at[0] != b"|" and at[0] != b"\n":
        if at[0] == b"\t" and tab == NULL:
            tab = at
        at += 1
    if tab != NULL and is_label(skip_spaces(tab)):
        start = skip_spaces(tab)
    if start[0] == b"#" and is_label(start):  # rather than a tag
        return NULL
    if at[0] == b"\n" and not ONLY_LABELS.fullmatch(start[:at - start]):
        return NULL
    return start


cdef inline bint is_shared(const char* at) noexcept:
    return at[0] == b"s" and not memcmp(at, b"shared", 6) and ends_token(at[6]) and at[6] != b"|"


cdef inline bint is_label(const char* at) noexcept:
    """The last token is a tag if it starts with a quote, or touches the '|' or the line's end."""
    if at[0] == b"|" or at[0] == b"\n":
        return False
    cdef const char* stop = token_end(at)
    if at[0] == b"'":
        stop = skip_spaces(stop)
    return stop[0] != b"|" and stop[stop[0] == b"\r"] != b"\n"
