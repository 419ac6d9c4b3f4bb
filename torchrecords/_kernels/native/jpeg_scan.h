/* jpeg_scan.c */
#ifndef TORCHRECORDS_JPEG_SCAN_H
#define TORCHRECORDS_JPEG_SCAN_H

#include "kernels.h"

enum { MOST_COMPONENTS = 4, MOST_BLOCKS = 10, MOST_UNITS_ON_A_SIDE = 8192 };

typedef struct {
    uint8_t component, tables;
} BlockKind;

typedef struct {
    Span scan, tables;
    const BlockKind *blocks;
    size_t block_count;
    int rows, columns, top, left, bottom, right;
} ScanCrop;

/* How many bytes `memory` must have. */
size_t crop_scan_memory(const ScanCrop *crop);
/* The result lies in `memory`, and is empty if the scan is irregular. */
Span crop_scan(const ScanCrop *crop, void *memory);

#endif
