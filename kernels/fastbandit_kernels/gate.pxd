cimport cython


@cython.final
cdef class Gate:
    cdef int readers
    cdef bint writing
    cdef long writer
    cdef bint staged
    cdef list lengthy_readers
    cdef list queue  # of (thread, the lock that it sleeps on)
    cdef unsigned long long process

    cdef reset(self)
    cdef int enter(self, bint write, bint lengthy) except -1
    cdef int leave(self, bint write) except -1
    cdef int wait(self, bint write) except -1
    cdef int wake(self) except -1


cdef unsigned long long process_token() noexcept
