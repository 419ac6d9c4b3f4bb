/* Decoding a packed run of varints: AVX2 where the processor has it, and a portable loop. */
#include "kernels.h"

static int64_t decode_portably(Span run, int64_t *out, int64_t count) {
    /* If the last byte ends a value, no value can run past it. */
    if (run.at < run.end && run.end[-1] >= 0x80) return -1;
    while (run.at < run.end) {
        uint64_t byte = *run.at++, value = byte & 0x7f;
#pragma GCC unroll 9
        for (int shift = 7; shift < 70 && byte >= 0x80; shift += 7) {
            byte = *run.at++;
            value |= (byte & 0x7f) << shift;
        }
        if (byte >= 0x80) return -1;
        out[count++] = (int64_t)value;
    }
    return count;
}

#ifdef AVX2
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

/* Steps eight bytes at a time whatever they hold, so that no step waits for the one before. Leaves
 * `run` at the first value not decoded: near the end, or near one of more than four bytes. */
AVX2 static int64_t decode_short(Span *run, int64_t *out) {
    const __m256i high_bits = _mm256_set1_epi8((char)0x80);
    const uint8_t *at = run->at;
    int64_t count = 0;
    unsigned at_start = 1;
    for (; run->end - at >= 16; at += 8) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        unsigned ends = ~(unsigned)_mm_movemask_epi8(bytes) & 0xff;
        unsigned starts = (ends << 1 | at_start) & 0xff;
        __m256i lanes = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes),
                                            _mm256_load_si256((const __m256i *)lanes_for[starts]));
        __m256i stops = _mm256_andnot_si256(lanes, high_bits);
        if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(stops, _mm256_setzero_si256()))) break;
        __m256i to_first_stop = _mm256_xor_si256(stops, _mm256_sub_epi32(stops, _mm256_set1_epi32(1)));
        __m256i septets = _mm256_andnot_si256(high_bits, _mm256_and_si256(lanes, to_first_stop));
        __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi16((short)0x8001), septets); /* 1, 2^7 */
        __m256i values = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x40000001));        /* 1, 2^14 */
        __m256i *to = (__m256i *)(out + count);
        _mm256_storeu_si256(to, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(values)));
        _mm256_storeu_si256(to + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(values, 1)));
        count += __builtin_popcount(starts);
        at_start = ends >> 7;
    }
    /* A value that began in the last step is decoded already, and ends within three bytes. */
    while (!at_start) at_start = *at++ < 0x80;
    run->at = at;
    return count;
}

int64_t decode_varints(Span run, int64_t *out) {
    int64_t count = has_avx2() && span_size(run) >= 16 ? decode_short(&run, out) : 0;
    return decode_portably(run, out, count);
}

#else

void init_varints(void) {}

int64_t decode_varints(Span run, int64_t *out) { return decode_portably(run, out, 0); }

#endif
