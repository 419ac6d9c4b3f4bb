/* Keyed permutations: a Feistel network with cycle walking, and shuffles. */
#include "kernels.h"

#define AT_ONCE 8 /* One value's rounds wait for each other; several values' rounds overlap. */

static inline void feistel(uint64_t *values, size_t count, uint64_t size, const uint64_t *key) {
    int bits = (64 - leading_zeros(size)) / 2;
    uint64_t mask = ((uint64_t)1 << bits) - 1, rows = (size + mask) >> bits;
    for (int round = 0; round < ROUNDS; round += 2)
        for (size_t i = 0; i < count; i++) {
            uint64_t high = values[i] >> bits;
            uint64_t low = (values[i] ^ scramble(high, key[round])) & mask;
            high += scramble(low, key[round + 1]) * rows >> 32;
            values[i] = (high < rows ? high : high - rows) << bits | low;
        }
}

void permute_in_place(uint64_t *values, size_t count, uint64_t size, const uint64_t *key) {
    for (size_t i = 0; i < count; i += AT_ONCE)
        feistel(values + i, count - i < AT_ONCE ? count - i : AT_ONCE, size, key);
    for (size_t i = 0; i < count; i++)
        while (values[i] >= size) feistel(values + i, 1, size, key);
}

#define RANKED_UP_TO 16
#define SHUFFLED_AT_ONCE 64

static uint64_t rank_by_hash(uint64_t value, uint64_t size, uint64_t key) {
    uint64_t own = scramble(value, key) << 32 | value, rank = 0;
    for (uint64_t other = 0; other < size; other++)
        rank += (scramble(other, key) << 32 | other) < own;
    return rank;
}

static inline uint64_t keyed_feistel(uint64_t value, uint64_t size, uint64_t key) {
    uint64_t round_keys[ROUNDS];
    for (uint64_t round = 0; round < ROUNDS; round++)
        round_keys[round] = key + round * 0x9e3779b97f4a7c15u;
    feistel(&value, 1, size, round_keys);
    return value;
}

/* Each stage goes through all the values before the next, so that their work overlaps. */
static void shuffle_some(uint64_t *rest, size_t count, uint64_t *size, uint64_t *key,
                         const uint64_t *depth) {
    uint64_t first[SHUFFLED_AT_ONCE] = {0}, deepest = 0;
    for (size_t i = 0; i < count; i++) deepest = depth[i] > deepest ? depth[i] : deepest;
    for (uint64_t level = 0; level < deepest; level++)
        for (size_t i = 0; i < count; i++) {
            uint64_t halves = 0 - ((level - depth[i]) >> 63); /* All ones, down to its depth. */
            uint64_t flip = key[i] >> level & 1, odd = rest[i] & 1;
            first[i] += (size[i] + 1 - flip) >> 1 & (0 - (odd ^ flip)) & halves;
            size[i] -= (size[i] + odd) >> 1 & halves;
            rest[i] -= (rest[i] + 1) >> 1 & halves;
        }
    for (size_t i = 0; i < count; i++) {
        key[i] += first[i] * 0xd6e8feb86659fd93u;
        rest[i] = size[i] <= RANKED_UP_TO ? rank_by_hash(rest[i], size[i], key[i])
                                          : keyed_feistel(rest[i], size[i], key[i]);
    }
    for (size_t i = 0; i < count; i++) {
        while (rest[i] >= size[i]) rest[i] = keyed_feistel(rest[i], size[i], key[i]);
        rest[i] += first[i];
    }
}

void shuffle_in_place(uint64_t *values, size_t count, Strided sizes, Strided keys, Strided depths) {
    uint64_t size[SHUFFLED_AT_ONCE], key[SHUFFLED_AT_ONCE], depth[SHUFFLED_AT_ONCE];
    for (size_t at = 0; at < count; at += SHUFFLED_AT_ONCE) {
        size_t some = count - at < SHUFFLED_AT_ONCE ? count - at : SHUFFLED_AT_ONCE;
        for (size_t i = 0; i < some; i++) {
            size[i] = sizes.at[(at + i) * sizes.stride];
            key[i] = keys.at[(at + i) * keys.stride];
            depth[i] = depths.at[(at + i) * depths.stride];
        }
        shuffle_some(values + at, some, size, key, depth);
    }
}

void mix_in_place(uint64_t *values, const uint64_t *sizes, const uint64_t *keys, size_t groups) {
    for (size_t group = 0; group < groups; values += sizes[group++])
        for (uint64_t own = 0; own < sizes[group]; own++) {
            uint64_t other = scramble(own, keys[group]) * (own + 1) >> 32, value = values[own];
            values[own] = values[other];
            values[other] = value;
        }
}
