cimport cython


@cython.final
cdef class Crosses:
    cdef object arrays
    cdef const int* spans  # (categories, 2) each one's first column, and its number of levels
    cdef const int* members  # for each cross, how many categories it joins and then which
    cdef int categories
    cdef readonly int count, buckets
    cdef bint hashed

    cdef void find(self, const double* context, int* levels, double* buckets) noexcept nogil
