"""The passes over a feed's candidates, which are too many for Python at every request."""

cimport cython
cimport numpy as cnp

from fastbandit_kernels.arrays cimport ints

import numpy as np

cnp.import_array()


@cython.final
cdef class Sieve:
    """Gathers distinct items that pass every filter, each with its reason, after those `taken`."""

    cdef readonly dict found
    cdef object blocked, seen, tags_of, keep, request
    cdef set retired

    def __init__(self, request, blocked, seen, set retired, tags_of, keep, taken):
        self.request, self.blocked, self.seen, self.keep = request, blocked, seen, keep
        self.retired, self.tags_of, self.found = retired, tags_of, dict.fromkeys(taken)

    def add(self, tuple items not None, reasons, Py_ssize_t most):
        """`reasons` is one for all, or a dict by item."""
        cdef bint is_by_item = type(reasons) is dict
        most += len(self.found)
        for item in items:
            if len(self.found) >= most:
                break
            if self.seen is not None and item in self.seen:
                continue
            if (self.retired and self.is_retired(item)) or not self.allows(item):
                continue
            self.found.setdefault(item, reasons[item] if is_by_item else reasons)

    cpdef bint allows(self, item) except -1:
        if self.blocked is not None and item in self.blocked:
            return False
        return self.keep is None or self.keep(self.request, item)

    cdef bint is_retired(self, item) except -1:
        tags = look_up(self.tags_of, item)
        if tags is None or isinstance(tags, (str, int)) or cnp.PyArray_IsAnyScalar(tags):
            return tags in self.retired
        for tag in tags:
            if tag in self.retired:
                return True
        return False


cdef inline object look_up(table, item):
    return (<dict>table).get(item) if type(table) is dict else table(item)


def code_groups(tuple items not None, group_of):
    """A code for each item's group, or -1 for a missing one; and how many there are."""
    cdef dict known = {None: -1}
    codes = np.empty(len(items), np.int32)
    cdef int* code = ints(codes, len(items))
    for item in items:
        group = look_up(group_of, item)
        try:
            number = known.get(group)
        except TypeError:
            raise TypeError(f"{item!r:.60} needs one category, got {group!r:.60}") from None
        if number is None:
            same = group == group  # not so for NaN, or pandas' NA
            is_missing = same is not True and same is not np.True_
            number = -1 if is_missing else known.setdefault(group, len(known) - 1)
        code[0] = number
        code += 1
    return codes, len(known) - 1
