"""Raw access to NumPy arrays. A memoryview would cost more than a whole small decision."""

cimport numpy as cnp


cdef inline void* data(object array, int kind, Py_ssize_t size) except? NULL:
    """The start of a contiguous array of `size` elements of one NumPy type."""
    if not (
        cnp.PyArray_Check(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) == size
    ):
        raise ValueError(f"a kernel expected a contiguous array of {size} values of type {kind}")
    return cnp.PyArray_DATA(array)


cdef inline double* doubles(object array, Py_ssize_t size) except? NULL:
    return <double*>data(array, cnp.NPY_FLOAT64, size)


cdef inline int* ints(object array, Py_ssize_t size) except? NULL:
    return <int*>data(array, cnp.NPY_INT32, size)


cdef inline cnp.int64_t* longs(object array, Py_ssize_t size) except? NULL:
    return <cnp.int64_t*>data(array, cnp.NPY_INT64, size)


cdef inline double* aligned(object array) noexcept:
    """The first cache line that starts inside an array; allocate 8 doubles to spare."""
    return <double*>((<size_t>cnp.PyArray_DATA(array) + 63) & ~<size_t>63)
