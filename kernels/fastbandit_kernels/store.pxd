from fastbandit_kernels.records cimport Table


cdef class Store:
    cdef Table table
    cdef int shared  # slots below this are priors, which any number of arms read and none writes
    cdef int used
    cdef int capacity
    cdef readonly Py_ssize_t record_size
    cdef list freed
    cdef list storage
    cdef object heads
    cdef double* common  # what belongs to no one arm
    cdef object common_array

    cdef int shape(self, Py_ssize_t head_size, Py_ssize_t body_size, int priors) except -1
    cdef int shape_common(self, Py_ssize_t size) except -1
    cdef int reserve(self, Py_ssize_t count) except -1
    cdef Py_ssize_t most_slots(self, Py_ssize_t wanted) except -1
    cdef int extend(self, object chunk, Py_ssize_t skip) except -1
    cdef int claim(self) except -1
    cdef void occupy(self, int shared, int used) noexcept
    cdef void copy_record(self, int slot, int source) noexcept nogil
