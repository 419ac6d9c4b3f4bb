/* Riegeli's chunks, of which ArrayRecord files are made. */
#include "chunks.h"

#include "wire.h"

#define BLOCK 65536
#define BLOCK_HEADER 24
#define SIMPLE 'r'

enum { SOUND, BAD_HEADER, CUT_SHORT, BAD_DATA, NOT_SIMPLE, MALFORMED_CHUNK };

typedef struct {
    uint64_t hash, size, data_hash, type_and_count, decoded;
} Header;

/* Returns what is left of the range without its block headers. */
static Span close_up(uint8_t *start, uint64_t size, uint64_t offset) {
    uint8_t *end = start;
    for (uint64_t done = 0, step; done < size; done += step) {
        uint64_t in_block = (offset + done) % BLOCK;
        step = (in_block < BLOCK_HEADER ? BLOCK_HEADER : BLOCK) - in_block;
        if (step > size - done) step = size - done;
        if (in_block < BLOCK_HEADER) continue;
        if (end != start + done) memmove(end, start + done, step);
        end += step;
    }
    return (Span){start, end};
}

static uint64_t hash_of(Span data) {
    int64_t start = 0, size = (int64_t)span_size(data);
    uint64_t hash;
    hash_ranges(data.at, (Ranges){.start = &start, .size = &size, .count = 1}, &hash);
    return hash;
}

static bool take_section(const uint8_t *buffer, Span span, int codec, Section *section) {
    uint64_t decoded = span_size(span);
    if (codec && (!take_varint(&span, &decoded) || decoded > INT64_MAX)) return false;
    *section = (Section){span.at - buffer, (int64_t)span_size(span), (int64_t)decoded};
    return true;
}

static int describe(const uint8_t *buffer, Span rest, bool verify, Chunk *chunk) {
    Header header;
    Span head, data, sizes;
    if (!take_bytes(&rest, sizeof header, &head)) return CUT_SHORT;
    memcpy(&header, head.at, sizeof header);
    if (hash_of((Span){head.at + 8, head.end}) != header.hash) return BAD_HEADER;
    if (!take_bytes(&rest, header.size, &data)) return CUT_SHORT;
    if (verify && hash_of(data) != header.data_hash) return BAD_DATA;
    chunk->type = header.type_and_count & 0xFF;
    chunk->records = header.type_and_count >> 8;
    if (chunk->type != SIMPLE) {
        chunk->values = (Section){data.at - buffer, (int64_t)header.size, 0};
        return NOT_SIMPLE;
    }
    if (data.at == data.end) return MALFORMED_CHUNK;
    Chunk found = *chunk;
    uint64_t size;
    found.codec = *data.at++;
    if (!take_varint(&data, &size) || !take_bytes(&data, size, &sizes) ||
        !take_section(buffer, sizes, found.codec, &found.sizes) ||
        !take_section(buffer, data, found.codec, &found.values) ||
        (uint64_t)found.values.decoded != header.decoded)
        return MALFORMED_CHUNK;
    *chunk = found;
    return SOUND;
}

void unwrap_chunks(uint8_t *buffer, Ranges ranges, const int64_t *offsets, bool verify, Chunk *table) {
    for (size_t i = 0; i < ranges.count; i++) {
        Span chunk = close_up(buffer + ranges.start[i], ranges.size[i], offsets[i]);
        table[i].verdict = describe(buffer, chunk, verify, &table[i]);
    }
}
