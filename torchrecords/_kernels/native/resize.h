/* resize.c and resize_bytes.c */
#ifndef TORCHRECORDS_RESIZE_H
#define TORCHRECORDS_RESIZE_H

#include "kernels.h"

enum { MOST_CHANNELS = 4, LONGEST_SIDE = 1 << 30, MOST_BYTE_TAPS = 8 };

/* A row's samples lie back to back. Their size says what they are: uint8, uint16 or float. */
typedef struct {
    uint8_t *first_row;
    ptrdiff_t row_stride;
    size_t height, width, channels, sample_size;
} Pixels;

/* New pixel i is the sum of `count` stored ones from firsts[i], by weights from i * count. */
typedef struct {
    size_t count, *firsts;
    float *weights;
} Taps;

/* Both are false if there is not enough memory. */
bool resize_pixels(const Pixels *in, const Pixels *out);
bool resize_bytes(const Pixels *in, const Pixels *out, Taps down, Taps across);

#endif
