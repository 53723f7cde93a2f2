cimport cython

from fastbandit_kernels.draws cimport Stream


@cython.final
cdef class Trunk:
    cdef object size_array
    cdef const int* sizes
    cdef int layers
    cdef int outputs
    cdef Py_ssize_t size  # of its weights
    cdef Py_ssize_t scratch

    cdef void start(self, double* weights, Stream stream) noexcept
    cdef double* forward(
        self, const double* weights, const double* context, double* scratch
    ) noexcept nogil
