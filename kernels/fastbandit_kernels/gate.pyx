"""A readers-writer lock whose own state the GIL guards, so passing a free one costs nanoseconds."""

cimport cython

import os
from _thread import allocate_lock

cdef unsigned long long token


def _renew_token():
    global token
    token = int.from_bytes(os.urandom(8))


_renew_token()
os.register_at_fork(after_in_child=_renew_token)


cdef unsigned long long process_token() noexcept:
    """A random number that differs in every process, forked ones included."""
    return token


@cython.final
cdef class Gate:
    def __cinit__(self):
        self.queue, self.process = [], token

    cdef int enter(self, bint write, bint lengthy) except -1:
        """Short calls keep the GIL and so delay nobody: they may pass those who wait."""
        if self.process != token:  # forked: the threads that were inside do not exist here
            self.readers, self.writing, self.queue, self.process = 0, False, [], token
        if self.writing or (write and self.readers) or (lengthy and self.queue):
            self.wait(write)
        if write:
            self.writing = True
        else:
            self.readers += 1
        return 0

    cdef int leave(self, bint write) except -1:
        if write:
            self.writing = False
        else:
            self.readers -= 1
        return self.wake() if self.queue else 0

    cdef int wait(self, bint write) except -1:
        bell = allocate_lock()
        self.queue.append(bell)
        try:
            while self.queue[0] is not bell or self.writing or (write and self.readers):
                bell.acquire()
        finally:
            self.queue.remove(bell)
            self.wake()
        return 0

    cdef int wake(self) except -1:
        if self.queue and self.queue[0].locked():
            self.queue[0].release()
        return 0
