/* All that the kernels take from a compiler beyond C11, each with a plain fallback for MSVC.
 * Building with -DPORTABLE selects the fallbacks, so that they can be tested anywhere. */
#ifndef TORCHRECORDS_COMPILER_H
#define TORCHRECORDS_COMPILER_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The C kernels need a little-endian processor."
#endif

/* The zeros of 0 must not be counted. */

#if defined(__GNUC__) && !defined(PORTABLE)

#define INLINE static inline __attribute__((always_inline))
#define NOT_INLINE static __attribute__((noinline, unused))
#define RARELY_CALLED static __attribute__((cold, noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOT_UNROLLED _Pragma("GCC unroll 1")

INLINE void prefetch_to_read(const void *address) { __builtin_prefetch(address); }
INLINE void prefetch_to_write(void *address) { __builtin_prefetch(address, 1); }
INLINE int leading_zeros(uint64_t value) { return __builtin_clzll(value); }
INLINE int trailing_zeros(uint64_t value) { return __builtin_ctzll(value); }
INLINE uint64_t reverse_bytes(uint64_t value) { return __builtin_bswap64(value); }

#ifdef __x86_64__
/* A function marked AVX2 may be called only where has_avx2(). */
#define AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
INLINE bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
}
#endif

#else

#ifdef _MSC_VER
#define INLINE static __forceinline
#else
#define INLINE static inline
#endif
#define NOT_INLINE static inline
#define RARELY_CALLED static
#define LIKELY(condition) (condition)
#define UNLIKELY(condition) (condition)
#define NOT_UNROLLED

INLINE void prefetch_to_read(const void *address) { (void)address; }
INLINE void prefetch_to_write(void *address) { (void)address; }

INLINE int count_ones(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (int)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}

INLINE int leading_zeros(uint64_t value) {
    for (int shift = 1; shift < 64; shift *= 2) value |= value >> shift;
    return count_ones(~value);
}

INLINE int trailing_zeros(uint64_t value) { return count_ones(~value & (value - 1)); }

INLINE uint64_t reverse_bytes(uint64_t value) {
    value = (value & 0x00ff00ff00ff00ffu) << 8 | (value >> 8 & 0x00ff00ff00ff00ffu);
    value = (value & 0x0000ffff0000ffffu) << 16 | (value >> 16 & 0x0000ffff0000ffffu);
    return value << 32 | value >> 32;
}

#endif

#endif
