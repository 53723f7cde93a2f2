cimport cython
from cpython.array cimport array
from libc.stdint cimport uint64_t


cdef struct Spelling:
    uint64_t head, tail  # the first 16 bytes; in the table, a longer text's tail is its address
    unsigned int hash  # 0 in a free slot
    int size, space, code


@cython.final
cdef class Spellings:
    cdef Spelling* slots
    cdef size_t mask, count
    cdef list texts  # those of more than 16 bytes

    cdef inline int find(self, int space, const char* text, int size) noexcept
    cdef int add(self, int space, const char* text, int size, int code) except -1
    cdef void place(self, Spelling spelling) noexcept
    cdef int grow(self, size_t room) except -1


@cython.final
cdef class Rows:
    cdef readonly array codes, values, bounds
    cdef readonly list names
    cdef dict vocabulary
    cdef object next_code
    cdef list prefixes
    cdef Spellings spellings

    cdef const char* read_text(self, const char* at) except NULL
    cdef inline const char* read_features(self, const char* at, int space, double scale) except NULL
    cdef int code_of(self, str name) except -1
    cdef inline int add(self, int code, double value) except -1
    cpdef add_json(self, str prefix, str key, object value)
    cpdef add_object(self, str prefix, dict members)
    cdef int end_row(self) except -1
    cdef int drop_row(self) except -1
