"""A readers-writer lock whose own state the GIL guards, so passing a free one costs nanoseconds."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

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
        self.reset()

    cdef reset(self):
        self.readers, self.writing, self.process = 0, False, token
        self.queue, self.lengthy_readers = [], []

    def __enter__(self):
        self.enter(True, False)

    def __exit__(self, kind, error, trace):
        self.leave(True)

    cdef int enter(self, bint write, bint lengthy) except -1:
        """Short calls keep the GIL and so delay nobody: they may pass those who wait."""
        if self.process != token:  # forked: the threads that were inside do not exist here
            self.reset()
        if self.writing or (write and self.readers) or (lengthy and self.queue):
            self.wait(write)
        if write:
            self.writing, self.writer, self.staged = True, PyThread_get_thread_ident(), lengthy
        else:
            self.readers += 1
            if lengthy:
                self.lengthy_readers.append(PyThread_get_thread_ident())
        return 0

    cdef int leave(self, bint write) except -1:
        if write:
            self.writing = False
        else:
            self.readers -= 1
            if self.lengthy_readers and PyThread_get_thread_ident() in self.lengthy_readers:
                self.lengthy_readers.remove(PyThread_get_thread_ident())
        return self.wake() if self.queue else 0

    cdef int wait(self, bint write) except -1:
        # A signal handler runs on a thread that may be inside, or in the queue, already.
        me = PyThread_get_thread_ident()
        if (self.writing and self.writer == me) or me in self.lengthy_readers:
            if write or (self.writing and not self.staged):
                raise RuntimeError("this thread is in the middle of another call on this object")
            return 0  # a lengthy write works on copies, so reading is safe
        turn = me, allocate_lock()
        waits_already = any([thread == me for thread, _ in self.queue])
        self.queue.insert(0 if waits_already else len(self.queue), turn)
        try:
            while self.queue[0] is not turn or self.writing or (write and self.readers):
                turn[1].acquire()
        finally:
            self.queue.remove(turn)
            self.wake()
        return 0

    cdef int wake(self) except -1:
        if self.queue and self.queue[0][1].locked():
            self.queue[0][1].release()
        return 0
