/* CRC-32C by the processor's instruction, for a loop that checks each record while it is in cache
 * and so cannot stop to call the crc32c package. */
#include "kernels.h"

#if defined(__x86_64__) && !defined(PORTABLE)
#define LANE 2048 /* bytes */

/* For each byte of a register, what it has become after a lane of zeros. */
static uint32_t after_a_lane[4][256];

bool can_check_large(void) { return __builtin_cpu_supports("sse4.2"); }

static inline uint64_t word_at(const uint8_t *data) {
    uint64_t word;
    memcpy(&word, data, 8);
    return word;
}

__attribute__((target("sse4.2"))) static void fill_table(void) {
    for (int place = 0; place < 4; place++)
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint64_t crc = byte << 8 * place;
            for (int done = 0; done < LANE; done += 8) crc = _mm_crc32_u64(crc, 0);
            after_a_lane[place][byte] = (uint32_t)crc;
        }
}

void init_checksum(void) {
    if (can_check_large()) fill_table();
}

static inline uint64_t past_a_lane(uint64_t crc) {
    uint32_t moved = 0;
    for (int place = 0; place < 4; place++) moved ^= after_a_lane[place][crc >> 8 * place & 0xff];
    return moved;
}

/* The instruction takes three cycles and one can start in each, so three lanes run side by side. */
__attribute__((target("sse4.2"))) uint32_t extend_crc(uint32_t crc, const uint8_t *data, size_t size) {
    for (; size >= 3 * LANE; size -= 3 * LANE, data += 3 * LANE) {
        uint64_t first = crc, second = 0, third = 0;
        for (const uint8_t *at = data; at < data + LANE; at += 8) {
            first = _mm_crc32_u64(first, word_at(at));
            second = _mm_crc32_u64(second, word_at(at + LANE));
            third = _mm_crc32_u64(third, word_at(at + 2 * LANE));
        }
        crc = (uint32_t)(past_a_lane(past_a_lane(first) ^ second) ^ third);
    }
    for (; size >= 8; size -= 8, data += 8) crc = (uint32_t)_mm_crc32_u64(crc, word_at(data));
    for (; size; size--) crc = _mm_crc32_u8(crc, *data++);
    return crc;
}
#else
bool can_check_large(void) { return false; }
void init_checksum(void) {}
uint32_t extend_crc(uint32_t crc, const uint8_t *data, size_t size) { __builtin_trap(); }
#endif
