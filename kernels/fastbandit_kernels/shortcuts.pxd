"""A direct-mapped cache from int ids to objects that something else keeps alive.

Among many arms, a dict lookup waits for memory three times in a row. This waits once, and for many
ids at a time.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.object cimport PyObject

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*)


cdef struct Shortcut:
    long long key
    PyObject* value  # NULL for none


cdef struct Shortcuts:
    Shortcut* entries
    int bits  # 0 for no cache


cdef inline Shortcut* shortcut_for(Shortcuts cache, object arm, long long* key) except? NULL:
    """Where this id would stand, or NULL if it can't."""
    cdef int overflow
    if not cache.bits or not PyLong_CheckExact(arm):
        return NULL
    key[0] = PyLong_AsLongLongAndOverflow(arm, &overflow)
    if overflow:
        return NULL
    return cache.entries + (<unsigned long long>key[0] * 0x9E3779B97F4A7C15ULL >> (64 - cache.bits))
