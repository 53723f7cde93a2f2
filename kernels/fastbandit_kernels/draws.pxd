"""Counter-based random numbers (SplitMix64).

Decision t of a policy draws from stream (key, t). So threads share nothing but a counter, a batch
repeats what single calls would do, and a replay does not depend on how its log is cut up.
"""

from libc.stdint cimport uint64_t

ctypedef uint64_t Stream


cdef inline uint64_t scramble(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline Stream substream(uint64_t key, uint64_t number) noexcept nogil:
    return scramble(key + (number + 1) * 0xD1B54A32D192ED03ULL)


cdef inline uint64_t next_bits(Stream* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    return scramble(stream[0])


cdef inline double next_unit(Stream* stream) noexcept nogil:
    """Uniform on [0, 1)."""
    return <long long>(next_bits(stream) >> 11) * (1.0 / 9007199254740992.0)


cdef inline int next_below(Stream* stream, int count) noexcept nogil:
    return <int>(next_unit(stream) * count)
