from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query


cdef double lowest_estimate(Estimator estimator, Query* query, int slot) except? -1 nogil
