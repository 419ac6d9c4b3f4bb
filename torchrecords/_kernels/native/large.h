/* large.c. The caller has checked every range against `out`. Each step says whether all was well. */
#ifndef TORCHRECORDS_LARGE_H
#define TORCHRECORDS_LARGE_H

#include "kernels.h"

typedef struct {
    int64_t start, size; /* in its frame. A frame with no large value has an empty one. */
    uint8_t *into;
} LargeValue;

bool can_check_large(void);
bool find_large_values(const OpenFile *files, Ranges frames, uint8_t *out, Span path,
                       LargeValue *values);
bool read_large_values(const OpenFile *files, Ranges frames, uint8_t *out, bool verify,
                       const LargeValue *values);

/* checksum.c */

void init_checksum(void);
/* Advances a CRC-32C register, which starts as ~0 and is inverted at the end. */
uint32_t extend_crc(uint32_t crc, const uint8_t *data, size_t size);

#endif
