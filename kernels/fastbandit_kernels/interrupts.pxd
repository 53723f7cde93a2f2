"""Long loops without the GIL look up now and then for Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    BETWEEN_LOOKS = 200_000_000  # arithmetic; a tenth of a second at the slowest


cdef inline int spend(double* spent, double amount) except -1 nogil:
    spent[0] += amount
    if spent[0] > <double>BETWEEN_LOOKS:
        spent[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0
