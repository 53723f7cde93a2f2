"""Numbers from users, checked once on the way in so that no loop has to."""

cimport numpy as cnp
from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from fastbandit_kernels.arrays cimport doubles

import numpy as np

cnp.import_array()

USABLE = "a finite number no larger than 1e30"
cdef type COMPLEX = np.complexfloating, DURATION = np.timedelta64, DATE = np.datetime64


cdef inline bint is_not_real(object value) noexcept:
    """float() would drop an imaginary part, and count a time in whatever unit it has."""
    return (
        PyObject_TypeCheck(value, <PyTypeObject*>COMPLEX)
        or PyObject_TypeCheck(value, <PyTypeObject*>DURATION)
        or PyObject_TypeCheck(value, <PyTypeObject*>DATE)
    )


cdef double convert_number(object value, object name) except? -1:
    cdef double number
    try:
        if type(value) is not float and is_not_real(value):
            raise TypeError
        number = value
    except TypeError:
        raise TypeError(f"{name} must be a number, got {value!r:.60}") from None
    except OverflowError:
        raise ValueError(f"{name} must be {USABLE}, got a larger integer") from None
    if not is_usable(number):
        raise ValueError(f"{name} must be {USABLE}, got {number}")
    return number


cpdef object as_numbers(object values, str name):
    """Any array-like of real numbers as a contiguous float64 array, copied only if need be."""
    is_subclass = cnp.PyArray_Check(values) and not cnp.PyArray_CheckExact(values)
    if is_subclass and np.ma.is_masked(values):
        raise ValueError(f"{name} must hold numbers throughout, got masked values")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must hold rows of equal length") from None
    if array.dtype.kind not in "biuf":
        if array.dtype.kind not in "OUS":
            raise TypeError(f"{name} must hold real numbers, got {array.dtype}")
        converted = np.empty(array.shape)
        for index, value in np.ndenumerate(np.asarray(values, dtype=object)):
            converted[index] = as_number(value, cell_name(name, index))
        return converted
    array = cnp.PyArray_FROM_OTF(
        array, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )

    cdef Py_ssize_t size = array.size, at
    cdef const double* start = doubles(array, size)
    if size < 100_000:
        at = first_unusable(start, size)
    else:
        with nogil:
            at = first_unusable(start, size)
    if at < size:
        where = cell_name(name, np.unravel_index(at, array.shape))
        raise ValueError(f"{where} must be {USABLE}, got {start[at]}")
    return array


cpdef check_category(object value, object name):
    if type(value) is int:
        return
    if not isinstance(value, (str, int, float, np.integer, np.floating, np.bool_)):
        raise TypeError(f"{name} must be a category (a str or an int), got {value!r:.60}")
    if value != value:
        raise ValueError(f"{name} must be a category (a str or an int), got {value}")


cdef str cell_name(str name, tuple index):
    return f"{name}[{', '.join(map(str, index))}]" if index else name


cdef Py_ssize_t first_unusable(const double* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0, i, j
    cdef double sums[8]
    # Sums of magnitudes have no branches, so they vectorise; NaN and excess both survive them.
    while at + 256 <= size:
        for j in range(8):
            sums[j] = 0
        for i in range(32):
            for j in range(8):
                sums[j] += fabs(values[at + 8 * i + j])
        for j in range(1, 8):
            sums[0] += sums[j]
        if not is_usable(sums[0]):
            break
        at += 256
    while at < size and is_usable(values[at]):
        at += 1
    return at
