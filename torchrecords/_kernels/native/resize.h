/* resize.c */
#ifndef TORCHRECORDS_RESIZE_H
#define TORCHRECORDS_RESIZE_H

#include "kernels.h"

enum { MOST_CHANNELS = 4, LONGEST_SIDE = 1 << 30 };

/* A row's samples lie back to back. Their size says what they are: uint8, uint16 or float. */
typedef struct {
    uint8_t *first_row;
    ptrdiff_t row_stride;
    size_t height, width, channels, sample_size;
} Pixels;

/* False if there is not enough memory. */
bool resize_pixels(const Pixels *in, const Pixels *out);

#endif
