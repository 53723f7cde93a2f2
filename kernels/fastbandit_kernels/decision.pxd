cimport cython


@cython.final
cdef class Decision:
    cdef readonly str id
    cdef readonly double time
    cdef readonly tuple arms
    cdef readonly tuple probabilities
    cdef readonly tuple candidates
    cdef readonly object route
    cdef readonly tuple reasons
    cdef tuple barred  # None; or by slot, the arms that rules took out there, or None if pinned
    cdef object context  # None, a read-only array, or a dict that is never handed out
    cdef tuple seats  # each arm's Seat when it was chosen, or None; they don't leave the process


cpdef double as_time(object now) except? -1
cdef str new_id(double time)
cdef object frozen_array(const double* values, Py_ssize_t size)
cdef object frozen_context(object x)
cpdef object category(object value)
