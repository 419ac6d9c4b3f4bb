/* chunks.c. The caller has checked every range against the buffer. */
#ifndef TORCHRECORDS_CHUNKS_H
#define TORCHRECORDS_CHUNKS_H

#include "kernels.h"

typedef struct {
    int64_t start, size, decoded;
} Section;

typedef struct {
    int64_t verdict, type, records, codec;
    Section sizes, values;
} Chunk;

void unwrap_chunks(uint8_t *buffer, Ranges ranges, const int64_t *offsets, bool verify, Chunk *table);

#endif
