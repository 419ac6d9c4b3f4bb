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

static uint64_t rank_by_hash(uint64_t value, uint64_t size, uint64_t key) {
    uint64_t own = scramble(value, key) << 32 | value, rank = 0;
    for (uint64_t other = 0; other < size; other++)
        rank += (scramble(other, key) << 32 | other) < own;
    return rank;
}

static uint64_t walk_feistel(uint64_t value, uint64_t size, uint64_t key) {
    uint64_t round_keys[ROUNDS];
    for (uint64_t round = 0; round < ROUNDS; round++)
        round_keys[round] = key + round * 0x9e3779b97f4a7c15u;
    do feistel(&value, 1, size, round_keys);
    while (value >= size);
    return value;
}

/* A value's low bits are its place in a period, and the others count periods. */
static inline uint64_t period_bits(uint64_t period) {
    return period > 1 ? (uint64_t)(64 - leading_zeros(period - 1)) : 0;
}

bool fits_shuffle(uint64_t value, uint64_t size, uint64_t period) {
    if (!period || period > INT64_MAX || size > INT64_MAX) return false;
    uint64_t whole = value >> period_bits(period), place = value - (whole << period_bits(period));
    return value <= INT64_MAX && place < period && whole * period + place < size;
}

void shuffle_in_place(uint64_t *values, size_t count, Strided sizes, Strided keys, Strided periods,
                      Strided depths) {
    uint64_t divided = 0, divisor = 1, each = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t rest = values[i], first = 0, size = sizes.at[i * sizes.stride], level = 0;
        uint64_t key = keys.at[i * keys.stride], depth = depths.at[i * depths.stride];
        uint64_t strata = periods.at[i * periods.stride], bits = period_bits(strata);
        if (size != divided || strata != divisor) /* Neighbours mostly share both. */
            each = (divided = size) / (divisor = strata);
        uint64_t longer = size - each * strata;
        for (; level < bits; level++, rest >>= 1) {
            uint64_t flip = key >> level & 1, odd = rest & 1;
            first += (((strata + 1 - flip) >> 1) * each + ((longer + 1 - flip) >> 1)) * (odd ^ flip);
            strata = (strata + 1 - odd) >> 1;
            longer = (longer + 1 - odd) >> 1;
        }
        for (size = each + longer; level < depth; level++, rest >>= 1) {
            uint64_t flip = key >> level & 1, odd = rest & 1;
            first += ((size + 1 - flip) >> 1) * (odd ^ flip);
            size = (size + 1 - odd) >> 1;
        }
        key += first * 0xd6e8feb86659fd93u;
        rest = size <= RANKED_UP_TO ? rank_by_hash(rest, size, key) : walk_feistel(rest, size, key);
        values[i] = first + rest;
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
