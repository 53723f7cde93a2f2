"""The stream of `numpy.random.default_rng(seed)`, without the ten microseconds of making one.

That is PCG64 (XSL RR, 128 bits of state), started by SeedSequence's hash of a 32-bit seed.
"""

from libc.stdint cimport uint32_t, uint64_t

from fastbandit_kernels.variates cimport bitgen_t

cdef extern from *:
    ctypedef unsigned long long uint128 "__uint128_t"


cdef struct Pcg:
    uint128 state
    uint128 step


cdef inline uint32_t hashed(uint32_t value, uint32_t* salt, uint32_t factor) noexcept nogil:
    value ^= salt[0]
    salt[0] *= factor
    value *= salt[0]
    return value ^ (value >> 16)


cdef inline uint64_t pcg_bits(void* state) noexcept nogil:
    cdef Pcg* pcg = <Pcg*>state
    cdef uint128 factor = 0x2360ED051FC65DA4ULL
    pcg.state = pcg.state * (factor << 64 | 0x4385DF649FCCF645ULL) + pcg.step
    cdef uint64_t folded = <uint64_t>(pcg.state >> 64) ^ <uint64_t>pcg.state
    cdef int turn = <int>(pcg.state >> 122)
    return folded >> turn | folded << (-turn & 63)


cdef inline double pcg_unit(void* state) noexcept nogil:
    return <long long>(pcg_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline bitgen_t seeded_source(Pcg* pcg, uint32_t seed) noexcept nogil:
    """For samplers that take 64 bits at a time."""
    cdef uint32_t pool[4]
    cdef uint128 words[4]
    cdef uint32_t salt = 0x43B0D7E5U
    cdef int i, j
    for i in range(4):
        pool[i] = hashed(0 if i else seed, &salt, 0x931E8875U)
    for i in range(4):
        for j in range(4):
            if i != j:
                pool[j] = 0xCA01F9DDU * pool[j] - 0x4973F715U * hashed(pool[i], &salt, 0x931E8875U)
                pool[j] ^= pool[j] >> 16
    salt = 0x8B51F9DDU
    for i in range(4):
        words[i] = hashed(pool[2 * i % 4], &salt, 0x58F38DEDU)
        words[i] |= <uint128>hashed(pool[(2 * i + 1) % 4], &salt, 0x58F38DEDU) << 32
    pcg.step = (words[2] << 64 | words[3]) << 1 | 1
    pcg.state = pcg.step + (words[0] << 64 | words[1])
    pcg_bits(pcg)
    return bitgen_t(pcg, pcg_bits, NULL, pcg_unit, pcg_bits)
