/* Decoding a packed run of varints: AVX2 where the processor has it, and a portable loop.
 *
 * Both look past the end of the run, but never past `limit`, where the buffer ends. The run's last
 * byte is known to end a value, so nothing past it becomes part of one. */
#include "kernels.h"

#define HIGH_BITS 0x8080808080808080u

/* The value of up to eight bytes, with no branch. */
static inline uint64_t join_septets(uint64_t bytes) {
    bytes = (bytes & 0x007f007f007f007fu) | (bytes & 0x7f007f007f007f00u) >> 1;
    bytes = (bytes & 0x00003fff00003fffu) | (bytes & 0x3fff00003fff0000u) >> 2;
    return (bytes & 0x000000000fffffffu) | (bytes & 0x0fffffff00000000u) >> 4;
}

static inline int64_t decode_portably(Span run, const uint8_t *limit, int64_t *out, int64_t count) {
    while (run.at < run.end) {
        uint64_t value = 0, word, byte = 0x80;
        int shift = 0;
        if (limit - run.at >= 8) {
            memcpy(&word, run.at, 8);
            uint64_t stops = ~word & HIGH_BITS;
            value = join_septets(word & (stops ^ (stops - 1)));
            if (stops) {
                run.at += trailing_zeros(stops) / 8 + 1;
                out[count++] = (int64_t)value;
                continue;
            }
            run.at += 8, shift = 56;
        }
        for (; shift < 70 && byte >= 0x80; shift += 7) {
            byte = *run.at++;
            value |= (byte & 0x7f) << shift;
        }
        if (byte >= 0x80) return -1;
        out[count++] = (int64_t)value;
    }
    return count;
}

#ifdef AVX2
#include <immintrin.h>

#define WORTH_VECTORS 6 /* bytes */

/* For each pattern of starts among eight bytes: a shuffle that gives each start a 32-bit lane with
 * the four bytes from there on. Spare lanes get zeros. */
static _Alignas(32) uint8_t lanes_for[256][32];

void init_varints(void) {
    memset(lanes_for, 0x80, sizeof lanes_for);
    for (int starts = 0; starts < 256; starts++)
        for (int byte = 0, filled = 0; byte < 8; byte++)
            for (int i = 0; i < 4 && starts >> byte & 1; i++)
                lanes_for[starts][filled++] = (uint8_t)(byte + i);
}

/* Writes eight values: those that start where `starts` says, then zeros. None of them may have
 * more than four bytes. */
AVX2 static inline int64_t *decode_step(const uint8_t *at, unsigned starts, int64_t *out) {
    const __m256i high_bits = _mm256_set1_epi8((char)0x80);
    __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)at));
    __m256i lanes = _mm256_shuffle_epi8(bytes, _mm256_load_si256((const __m256i *)lanes_for[starts]));
    __m256i stops = _mm256_andnot_si256(lanes, high_bits);
    __m256i before_first_stop = _mm256_add_epi32(stops, _mm256_set1_epi32(-1));
    __m256i septets = _mm256_and_si256(_mm256_andnot_si256(high_bits, lanes), before_first_stop);
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi16((short)0x8001), septets); /* 1, 2^7 */
    __m256i values = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x40000001));        /* 1, 2^14 */
    __m256i *to = (__m256i *)out;
    _mm256_storeu_si256(to, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(values)));
    _mm256_storeu_si256(to + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(values, 1)));
    return out + _mm_popcnt_u32(starts);
}

/* A bit for each of 32 bytes, set where a value goes on. */
AVX2 static inline uint64_t high_bits_at(const uint8_t *at) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const __m256i *)at));
}

/* Steps eight bytes at a time whatever they hold, so that no step waits for the one before. Leaves
 * the rest to the portable loop near the end of the buffer, or near a value of over four bytes. */
AVX2 static int64_t decode_avx2(Span run, const uint8_t *limit, int64_t *first) {
    int64_t *out = first;
    uint64_t at_start = 1;
    for (; limit - run.at >= 64; run.at += 32) {
        uint64_t going_on = high_bits_at(run.at) | high_bits_at(run.at + 32) << 32;
        size_t size = span_size(run);
        uint64_t starts = (~going_on << 1 | at_start) & ((1ull << (size < 32 ? size : 32)) - 1);
        uint64_t two_going_on = going_on & going_on >> 1;
        if (starts & two_going_on & two_going_on >> 2) break;
        if (size <= 32) {
            for (; starts; starts >>= 8, run.at += 8) out = decode_step(run.at, starts & 0xff, out);
            return out - first;
        }
        /* Up to eight times as much is written as read, so the lines to be written are asked for. */
        for (int line = 0; line < 3; line++) prefetch_to_write(out + 256 + 8 * line);
        for (int done = 0; done < 32; done += 8)
            out = decode_step(run.at + done, starts >> done & 0xff, out);
        at_start = ~going_on >> 31 & 1;
    }
    /* A value that began in the last step is decoded already, and ends within three bytes. */
    while (!at_start) at_start = *run.at++ < 0x80;
    return decode_portably(run, limit, first, out - first);
}
#else
void init_varints(void) {}
#endif

int64_t decode_varints_in(Span buffer, Span run, int64_t *out) {
    if (run.at < run.end && run.end[-1] >= 0x80) return -1;
#ifdef AVX2
    if (span_size(run) >= WORTH_VECTORS && has_avx2()) return decode_avx2(run, buffer.end, out);
#endif
    return decode_portably(run, buffer.end, out, 0);
}
