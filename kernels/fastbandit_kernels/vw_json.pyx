"""Reads Vowpal Wabbit's features out of JSON whose syntax a JSON library has already checked.

It walks the text because an object may repeat a key, and each repeat is a feature.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memchr, memcmp

from fastbandit_kernels.checks cimport is_usable
from fastbandit_kernels.decimals cimport read_decimal
from fastbandit_kernels.growing cimport push_double, push_int
from fastbandit_kernels.spellings cimport Spellings, find
from fastbandit_kernels.tokens cimport skip_spaces
from fastbandit_kernels.vw_features cimport Rows, prefix_of

from fastbandit_kernels.vw_features import SLACK

# What is looked up within one namespace.
cdef enum:
    FEATURES, WORDS, CHILDREN, ITEMS, LOOKUPS

cdef bytes PADDING = b"\n" * SLACK


class Skipped(ValueError):
    """A line that Vowpal Wabbit's parser skips."""


@cython.final
cdef class JsonFeatures:
    cdef Rows rows
    cdef object decode
    cdef Spellings spellings
    cdef list prefixes  # by namespace, how its features' names start
    cdef list categories  # by namespace, how the names of the levels in its array start
    cdef dict reserved
    cdef bytes actions  # the last '_multi', which the next mostly repeats
    cdef const char* end

    def __init__(self, Rows rows not None, decode):
        """decode: turns a JSON string with escapes into a str."""
        self.rows, self.decode, self.spellings = rows, decode, Spellings()
        self.prefixes, self.categories, self.actions = [""], [""], b"[]"

    def add(self, bytes text not None):
        """Adds an object's features, and returns the text of its members that start with '_'."""
        cdef bytes padded = text + PADDING
        cdef const char* at = padded
        self.reserved, self.end = {}, at + len(text)
        if at[0] != b"{":
            raise Skipped(f"expected an object, got {text[:40].decode('utf-8', 'replace')}")
        self.read_object(at, 0)
        return self.reserved

    cdef const char* read_object(self, const char* at, int space) except NULL:
        cdef const char* key
        cdef const char* stop
        cdef double value
        at = skip_spaces(at + 1)
        while at[0] == b'"':
            key, stop = at, self.string_end(at)
            at = skip_spaces(skip_spaces(stop) + 1)
            if key[1] == b"_":
                at = self.read_reserved(self.text_of(key, stop), at, space)
            elif at[0] == b'"':
                at = self.read_category(key, stop, at, space)
            elif at[0] == b"{":
                at = self.read_object(at, self.child_of(space, key, stop))
            elif at[0] == b"[":
                at = self.read_array(at, self.child_of(space, key, stop))
            elif at[0] == b"n":
                at += 4
            else:
                at = read_value(at, &value)
                self.push(self.code_of_number(space, key, stop), value)
            at = skip_comma(at)
        return at + 1

    cdef const char* read_array(self, const char* at, int space) except NULL:
        cdef uint64_t[2] index = [0, 0]  # with room for the hash to read past it
        cdef int lookup = LOOKUPS * space + ITEMS, code
        cdef const char* start
        cdef double value
        at = skip_spaces(at + 1)
        while at[0] != b"]":
            if at[0] == b"{":
                at = self.read_object(at, space)
            elif at[0] == b"[":
                raise Skipped("an array inside an array is no feature")
            elif at[0] == b"n":
                at += 4
            elif at[0] == b'"':
                start, at = at, self.string_end(at)
                code = find(self.spellings, lookup, start, at - start)
                if code < 0:
                    name = self.categories[space] + self.text_of(start, at)
                    code = self.learn(lookup, start, at - start, name)
                self.push(code, 1)
            else:
                at = read_value(at, &value)
                code = find(self.spellings, lookup, <char*>index, 8)
                if code < 0:
                    code = self.learn(lookup, <char*>index, 8, f"{self.prefixes[space]}{index[0]}")
                self.push(code, value)
                index[0] += 1
            at = skip_comma(at)
        return at + 1

    cdef inline const char* read_category(
        self, const char* key, const char* stop, const char* level, int space
    ) except NULL:
        cdef const char* at = self.string_end(level)
        cdef int code = find(self.spellings, LOOKUPS * space + FEATURES, key, at - key)
        if code < 0:
            name = f"{self.prefixes[space]}{self.text_of(key, stop)}={self.text_of(level, at)}"
            code = self.learn(LOOKUPS * space + FEATURES, key, at - key, name)
        self.push(code, 1)
        return at

    cdef const char* read_reserved(self, str key, const char* at, int space) except NULL:
        cdef Py_ssize_t size = len(self.actions)
        cdef bint lists_actions = key == "_multi" and at[0] == b"[" and space == 0
        if lists_actions and size <= self.end - at and not memcmp(at, <char*>self.actions, size):
            self.reserved[key] = self.actions
            return at + size
        cdef const char* stop = self.value_end(at)
        if key == "_text" and at[0] == b'"':
            self.add_words(self.text_of(at, stop).encode(), space)
            return stop
        text = at[:stop - at]
        if space == 0 or key not in self.reserved:  # the object's own outranks a namespace's
            self.reserved[key] = text
        if lists_actions:
            self.actions = text
        return stop

    cdef int add_words(self, bytes text, int space) except -1:
        cdef bytes padded = text + PADDING
        cdef const char* at = padded
        cdef const char* end = at + len(text)
        cdef const char* start
        cdef int lookup = LOOKUPS * space + WORDS, code
        while at < end:
            start = at
            while at < end and at[0] != b" " and at[0] != b"\t":
                at += 1
            if at > start:
                code = find(self.spellings, lookup, start, at - start)
                if code < 0:
                    name = self.prefixes[space] + start[:at - start].decode()
                    code = self.learn(lookup, start, at - start, name)
                self.push(code, 1)
            at += 1
        return 0

    cdef inline int code_of_number(self, int space, const char* key, const char* stop) except -1:
        cdef int code = find(self.spellings, LOOKUPS * space + FEATURES, key, stop - key)
        if code < 0:
            name = self.prefixes[space] + self.text_of(key, stop)
            code = self.learn(LOOKUPS * space + FEATURES, key, stop - key, name)
        return code

    cdef inline int child_of(self, int space, const char* key, const char* stop) except -1:
        cdef int lookup = LOOKUPS * space + CHILDREN
        cdef int child = find(self.spellings, lookup, key, stop - key)
        if child < 0:
            name = self.text_of(key, stop)
            child = self.spellings.add(lookup, key, stop - key, len(self.prefixes))
            self.prefixes.append(prefix_of(name))
            self.categories.append(f"{self.prefixes[space]}{name}=")
        return child

    cdef int learn(self, int lookup, const char* spelling, int size, str name) except -1:
        return self.spellings.add(lookup, spelling, size, self.rows.code_of(name))

    cdef inline int push(self, int code, double value) except -1:
        push_int(self.rows.codes, code)
        return push_double(self.rows.values, value)

    cdef str text_of(self, const char* start, const char* stop):
        if memchr(start, b"\\", stop - start):
            return self.decode(start[:stop - start])
        return start[1:stop - start - 1].decode()

    cdef inline const char* string_end(self, const char* at) except NULL:
        """Just past the closing quote."""
        at += 1
        while at < self.end:
            if at[0] == b'"':
                return at + 1
            at += 1 + (at[0] == b"\\")
        raise Skipped("a string is not closed")

    cdef const char* value_end(self, const char* at) except NULL:
        if at[0] == b'"':
            return self.string_end(at)
        cdef int depth = 0
        while at < self.end and (depth or at[0] not in b",} \t\r"):
            if at[0] == b'"':
                at = self.string_end(at)
            else:
                depth += (at[0] in b"[{") - (at[0] in b"]}")
                at += 1
        return at


cdef inline const char* read_value(const char* start, double* value) except NULL:
    if start[0] == b"t" or start[0] == b"f":
        value[0] = start[0] == b"t"
        return start + 4 + (start[0] == b"f")
    cdef const char* at = read_decimal(start, value)
    if at == start:
        raise Skipped("expected a JSON value")
    if not is_usable(value[0]):
        raise ValueError(f"expected a value no larger than 1e30, got {value[0]}")
    return at


cdef inline const char* skip_comma(const char* at) noexcept:
    at = skip_spaces(at)
    return skip_spaces(at + 1) if at[0] == b"," else at
