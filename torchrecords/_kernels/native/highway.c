/* 64-bit HighwayHash under Riegeli's key. The state is four vectors of four 64-bit lanes. */
#include "kernels.h"

#define PACKET 32 /* bytes absorbed at a time */
#define FINAL_ROUNDS 4

typedef struct {
    uint64_t v0[4], v1[4], mul0[4], mul1[4];
} State;

static const uint8_t KEY[PACKET + 1] = "Riegeli/records\nRiegeli/records\n";
static const uint8_t ZIPPER[16] = {3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7};

static uint64_t swap_halves(uint64_t lane) { return lane << 32 | lane >> 32; }

static State initial_state(void) {
    State state = {
        .mul0 = {0xdbe6d5d5fe4cce2f, 0xa4093822299f31d0, 0x13198a2e03707344, 0x243f6a8885a308d3},
        .mul1 = {0x3bd39e10cb0ef593, 0xc0acf169b5f18a8c, 0xbe5466cf34e90c6c, 0x452821e638d01377},
    };
    uint64_t key[4];
    memcpy(key, KEY, PACKET);
    for (int i = 0; i < 4; i++) {
        state.v0[i] = state.mul0[i] ^ key[i];
        state.v1[i] = state.mul1[i] ^ swap_halves(key[i]);
    }
    return state;
}

/* Fills a zeroed packet with the last 1 to 31 bytes of the input. */
static void pad_tail(Span tail, uint8_t *packet) {
    size_t size = span_size(tail), odd = size % 4, whole = size - odd;
    memcpy(packet, tail.at, whole);
    if (size >= 16) {
        memcpy(packet + 28, tail.end - 4, 4);
    } else if (odd) {
        packet[16] = tail.at[whole];
        packet[17] = tail.at[whole + odd / 2];
        packet[18] = tail.end[-1];
    }
}

/* Portable */

static inline void add_zipped(uint64_t *lanes, const uint64_t *from) {
    for (int i = 0; i < 4; i++) {
        const uint64_t *pair = from + i / 2 * 2;
        uint64_t zipped = 0;
        for (int byte = 0; byte < 8; byte++) {
            int source = ZIPPER[i % 2 * 8 + byte];
            zipped |= (pair[source / 8] >> source % 8 * 8 & 0xFF) << byte * 8;
        }
        lanes[i] += zipped;
    }
}

static inline void absorb(State *state, const void *packet) {
    uint64_t lanes[4];
    memcpy(lanes, packet, PACKET);
    for (int i = 0; i < 4; i++) {
        state->v1[i] += state->mul0[i] + lanes[i];
        state->mul0[i] ^= (uint32_t)state->v1[i] * (state->v0[i] >> 32);
        state->v0[i] += state->mul1[i];
        state->mul1[i] ^= (uint32_t)state->v0[i] * (state->v1[i] >> 32);
    }
    add_zipped(state->v0, state->v1);
    add_zipped(state->v1, state->v0);
}

static uint64_t hash_portable(const State *initial, Span data) {
    State state = *initial;
    for (; span_size(data) >= PACKET; data.at += PACKET) absorb(&state, data.at);
    uint64_t left = span_size(data);
    if (left) {
        for (int i = 0; i < 4; i++) {
            uint32_t low = (uint32_t)state.v1[i], high = (uint32_t)(state.v1[i] >> 32);
            low = low << left | low >> (32 - left);
            high = high << left | high >> (32 - left);
            state.v1[i] = (uint64_t)high << 32 | low;
            state.v0[i] += left << 32 | left;
        }
        uint8_t packet[PACKET] = {0};
        pad_tail(data, packet);
        absorb(&state, packet);
    }
    for (int round = 0; round < FINAL_ROUNDS; round++) {
        uint64_t permuted[4];
        for (int i = 0; i < 4; i++) permuted[i] = swap_halves(state.v0[i ^ 2]);
        absorb(&state, permuted);
    }
    return state.v0[0] + state.v1[0] + state.mul0[0] + state.mul1[0];
}

/* The same steps, with each vector in one register */

#ifdef AVX2
#include <immintrin.h>

typedef struct {
    __m256i v0, v1, mul0, mul1;
} Registers;

AVX2 static inline __m256i load(const void *from) { return _mm256_loadu_si256(from); }

AVX2 static inline void absorb_avx2(Registers *state, __m256i packet) {
    __m256i zipper = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)ZIPPER));
    state->v1 = _mm256_add_epi64(state->v1, _mm256_add_epi64(state->mul0, packet));
    state->mul0 ^= _mm256_mul_epu32(state->v1, _mm256_srli_epi64(state->v0, 32));
    state->v0 = _mm256_add_epi64(state->v0, state->mul1);
    state->mul1 ^= _mm256_mul_epu32(state->v0, _mm256_srli_epi64(state->v1, 32));
    state->v0 = _mm256_add_epi64(state->v0, _mm256_shuffle_epi8(state->v1, zipper));
    state->v1 = _mm256_add_epi64(state->v1, _mm256_shuffle_epi8(state->v0, zipper));
}

AVX2 static uint64_t hash_avx2(const State *initial, Span data) {
    Registers state = {load(initial->v0), load(initial->v1), load(initial->mul0), load(initial->mul1)};
    for (; span_size(data) >= PACKET; data.at += PACKET) absorb_avx2(&state, load(data.at));
    int left = (int)span_size(data);
    if (left) {
        state.v1 = _mm256_slli_epi32(state.v1, left) | _mm256_srli_epi32(state.v1, 32 - left);
        state.v0 = _mm256_add_epi64(state.v0, _mm256_set1_epi32(left));
        uint8_t packet[PACKET] = {0};
        pad_tail(data, packet);
        absorb_avx2(&state, load(packet));
    }
    __m256i permutation = _mm256_setr_epi32(5, 4, 7, 6, 1, 0, 3, 2);
    for (int round = 0; round < FINAL_ROUNDS; round++)
        absorb_avx2(&state, _mm256_permutevar8x32_epi32(state.v0, permutation));
    return (uint64_t)state.v0[0] + (uint64_t)state.v1[0] + (uint64_t)state.mul0[0] +
           (uint64_t)state.mul1[0];
}
#endif

uint64_t riegeli_hash(Span data) {
    State initial = initial_state();
#ifdef AVX2
    if (has_avx2()) return hash_avx2(&initial, data);
#endif
    return hash_portable(&initial, data);
}

void hash_ranges(const uint8_t *buffer, Ranges ranges, uint64_t *out) {
    for (size_t i = 0; i < ranges.count; i++) {
        const uint8_t *start = buffer + ranges.start[i];
        out[i] = riegeli_hash((Span){start, start + ranges.size[i]});
    }
}
