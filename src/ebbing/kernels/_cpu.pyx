"""Which kernel levels this CPU and its operating system can run."""

from libc.stdint cimport uint32_t


cdef extern from "cpu_flags.h":
    void cpuid "eb_cpuid"(uint32_t leaf, uint32_t* out)
    uint32_t saved_registers "eb_saved_registers"()

cdef enum:
    EAX, EBX, ECX


cdef bint has_bits(uint32_t word, tuple bits):
    return all([word >> <int>bit & 1 for bit in bits])


cdef uint32_t read_register(uint32_t leaf, int which) noexcept:
    cdef uint32_t[4] words
    cpuid(leaf, words)
    return words[which]


def levels():
    """Return the levels that are safe to import, slowest first."""
    if not (
        read_register(0, EAX) >= 7
        # SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX, F16C
        and has_bits(read_register(1, ECX), (0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29))
        and has_bits(read_register(7, EBX), (3, 5, 8))  # BMI1, AVX2, BMI2
        and has_bits(read_register(0x80000001U, ECX), (5,))  # LZCNT
        and has_bits(saved_registers(), (1, 2))  # XMM, YMM
    ):
        return ("baseline",)
    if not (
        has_bits(read_register(7, EBX), (16, 17, 28, 30, 31))  # AVX-512 F, DQ, CD, BW, VL
        and has_bits(read_register(7, ECX), (11,))  # VNNI
        and has_bits(saved_registers(), (5, 6, 7))  # masks, ZMM
    ):
        return ("baseline", "avx2")
    return ("baseline", "avx2", "avx512")
