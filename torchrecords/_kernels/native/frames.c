/* TFRecord framing: uint64 length, masked CRC of the length, payload, masked CRC of the payload. */
#include "kernels.h"

#define FRAMING (HEADER + FOOTER)
#define MAX_RECORD 0x7fffffffu
#define SEAL 0x9be09babu

/* A CRC of fixed length is affine: that of eight zeros, XOR one table entry for each byte.
 * Lengths within the limit have four bytes that count. */
static uint32_t crc_of_zeros, crc_change[4][256];

static uint32_t slow_crc(uint64_t length) {
    uint32_t crc = ~0u;
    for (int bit = 0; bit < 64; bit++)
        crc = crc >> 1 ^ ((crc ^ length >> bit) & 1 ? 0x82f63b78u : 0);
    return ~crc;
}

void init_frames(void) {
    crc_of_zeros = slow_crc(0);
    for (int place = 0; place < 4; place++)
        for (uint64_t byte = 0; byte < 256; byte++)
            crc_change[place][byte] = slow_crc(byte << 8 * place) ^ crc_of_zeros;
}

static inline uint64_t stored_length(const uint8_t *header) {
    uint64_t length;
    memcpy(&length, header, 8);
    return length;
}

static inline bool is_header(const uint8_t *at) {
    if (stored_length(at) > MAX_RECORD) return false;
    uint32_t crc = crc_of_zeros;
    for (int place = 0; place < 4; place++) crc ^= crc_change[place][at[place]];
    return crc == stored_crc(at + 8);
}

size_t walk_frames(Span data, int64_t *starts, size_t capacity, int64_t *stop) {
    uint64_t position = 0;
    size_t count = 0;
    while (count < capacity && position + HEADER <= span_size(data) &&
           is_header(data.at + position)) {
        starts[count++] = (int64_t)position;
        position += stored_length(data.at + position) + FRAMING;
    }
    *stop = (int64_t)position;
    return count;
}

int64_t find_header(Span data) {
    for (size_t position = 0; position + HEADER <= span_size(data); position++)
        if (is_header(data.at + position)) return (int64_t)position;
    return -1;
}

static inline void seal(uint8_t *at) {
    uint32_t sealed = stored_crc(at) ^ SEAL;
    memcpy(at, &sealed, 4);
}

int64_t seal_frames(uint8_t *frames, const int64_t *sizes, size_t count) {
    for (size_t i = 0; i < count; frames += sizes[i++]) {
        if (sizes[i] < FRAMING || stored_length(frames) != (uint64_t)sizes[i] - FRAMING)
            return (int64_t)i;
        seal(frames + 8);
        seal(frames + sizes[i] - 4);
    }
    return -1;
}
