/* A Feistel network with cycle walking. */
#include "kernels.h"

#define AT_ONCE 8 /* One value's rounds wait for each other; several values' rounds overlap. */

static inline void feistel(uint64_t *values, size_t count, uint64_t size, const uint64_t *key) {
    int bits = (64 - __builtin_clzll(size)) / 2;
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
