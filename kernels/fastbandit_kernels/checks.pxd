from cpython.float cimport PyFloat_AS_DOUBLE
from libc.math cimport fabs


cdef inline bint is_usable(double value) noexcept nogil:
    """False for NaN, infinity, and sizes whose products could overflow."""
    return fabs(value) <= 1e30


cdef double convert_number(object value, object name) except? -1
cpdef object as_numbers(object values, str name)
cpdef check_category(object value, object name)


cdef inline double as_number(object value, object name) except? -1:
    if type(value) is float and is_usable(PyFloat_AS_DOUBLE(value)):
        return PyFloat_AS_DOUBLE(value)
    return convert_number(value, name)
