/* tar.c. The caller has checked the range, and that the outputs have room for all that it can hold. */
#ifndef TORCHRECORDS_TAR_H
#define TORCHRECORDS_TAR_H

#include "kernels.h"

enum { TAR_BLOCK = 512 };

typedef struct {
    int64_t range, start, data, size, name, dot, name_end;
} TarMember;

typedef struct {
    int64_t at, why;
} TarStop;

typedef struct {
    TarMember *members;
    uint8_t *names;
    int64_t count, names_used;
} TarListing;

TarStop walk_members(const uint8_t *data, int64_t at, int64_t end, int64_t range, TarListing *out);

#endif
