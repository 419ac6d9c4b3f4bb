/* The inner loops, in plain C. None of them touches Python, starts a thread or keeps state between
 * calls, and each may run on many threads at once. Their Python twins say what they compute. */
#ifndef TORCHRECORDS_KERNELS_H
#define TORCHRECORDS_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"
#include "system.h"

typedef struct {
    const uint8_t *at, *end;
} Span;

static inline size_t span_size(Span span) { return (size_t)(span.end - span.at); }

/* A loop over scattered ranges asks for the start of each this many turns early. */
#define LOOK_AHEAD 8

static inline void prefetch(const uint8_t *start, int64_t size) {
    for (int64_t line = 0; line < size && line < 1024; line += 64) prefetch_to_read(start + line);
    if (size) prefetch_to_read(start + size - 1);
}

/* frames.c */

enum { HEADER = 12, FOOTER = 4 }; /* bytes before and after a payload */

/* A CRC that a frame holds, unmasked. */
static inline uint32_t stored_crc(const uint8_t *at) {
    uint32_t masked;
    memcpy(&masked, at, 4);
    masked -= 0xa282ead8u;
    return masked << 15 | masked >> 17;
}

void init_frames(void);
size_t walk_frames(Span data, int64_t *starts, size_t capacity, int64_t *stop);
int64_t find_header(Span data);
int64_t seal_frames(uint8_t *frames, const int64_t *sizes, size_t count);

/* ranges.c. The caller has checked every range against its source and the output. */

typedef struct {
    const int64_t *source, *start, *size, *target;
    size_t count;
} Ranges;

typedef struct {
    int64_t descriptor, size, modified_ns;
} OpenFile;

typedef struct {
    const OpenFile *table;
    const Region *const *regions; /* NULL for a file that is not mapped */
    size_t count;
} OpenFiles;

#define RESTAMPED (-1)

bool is_unchanged(const OpenFile *file, int *error);
int64_t read_ranges(OpenFiles files, Ranges ranges, uint8_t *out, int *error);
void copy_ranges(const Span *sources, Ranges ranges, uint8_t *out);

/* ring.c */

typedef struct {
    int descriptor, source;
    int64_t offset, size;
    uint8_t *into;
} Read;

/* Does those of the reads that it can without waiting, perhaps none, and sets their size to 0. */
void read_cached(Read *reads, size_t count);

/* highway.c */

uint64_t riegeli_hash(Span data);
void hash_ranges(const uint8_t *buffer, Ranges ranges, uint64_t *out);

/* permutation.c. Every value must be below `size`. */

#define ROUNDS 6

static inline uint64_t scramble(uint64_t value, uint64_t key) {
    value = (value ^ key) * 0x9e3779b97f4a7c15u;
    return (value ^ value >> 32) * 0xd6e8feb86659fd93u >> 32;
}

void permute_in_place(uint64_t *values, size_t count, uint64_t size, const uint64_t *key);

/* An array with an element for each value or, with a stride of 0, one for all. */
typedef struct {
    const uint64_t *at;
    size_t stride;
} Strided;

bool fits_shuffle(uint64_t value, uint64_t size, uint64_t period);
void shuffle_in_place(uint64_t *values, size_t count, Strided sizes, Strided keys, Strided periods,
                      Strided depths);
void mix_in_place(uint64_t *values, const uint64_t *sizes, const uint64_t *keys, size_t groups);

/* packing.c. Unless records are split, no length may be above the capacity. `scratch` has room for
 * twice the records of the largest group. */

enum { WHOLE, SPLIT, BUCKETS };

#define MOST_RECORDS (1 << 20) /* in a group */

typedef struct {
    const int64_t *values;
    size_t count;
    int64_t capacity;
    int method;
} Lengths;

size_t plan_groups(Lengths lengths, uint64_t *scratch, int64_t *ends, int64_t *counts);
int64_t arrange_groups(Lengths lengths, uint64_t *scratch, const int64_t *edges,
                       const int64_t *counts, const uint64_t *salts, size_t groups, int64_t *out);

/* varints.c */

#define VARINT_SLACK 8 /* values that decode_varints may write past the last real one */

void init_varints(void);
/* Needs room for span_size(run) + VARINT_SLACK values. Returns their count, or -1 if malformed.
 * It is faster where `buffer`, which holds the run, goes on after it. */
int64_t decode_varints_in(Span buffer, Span run, int64_t *out);

static inline int64_t decode_varints(Span run, int64_t *out) { return decode_varints_in(run, run, out); }

/* examples.c */

enum { NO_KIND, BYTES_LIST, FLOAT_LIST, INT64_LIST };
enum { CONTEXT = 1, FEATURE_LISTS = 2 };

typedef struct {
    uint8_t *data; /* from malloc; the caller frees it */
    size_t size, capacity;
} Vector;

typedef struct {
    Span key;
    int section, kind;
    size_t expected; /* values in the whole batch: a hint that saves regrowing */
    Vector values, counts, steps;
    uint64_t hash; /* scratch: of the key */
    Span entry;    /* scratch: the last entry with this key in the current record */
} Column;

typedef enum { PARSED, MALFORMED, OUT_OF_MEMORY } Outcome;

Outcome parse_examples(Span buffer, Ranges records, Column *columns, size_t width, size_t *report);

/* keys.c */

typedef struct {
    int section;
    Span key;
    int kinds; /* a bit for each */
} Sighting;

/* Calls `visit` for each entry of an Example. Any other message is MALFORMED. */
Outcome visit_keys(Span record, Outcome (*visit)(Sighting, void *), void *context);

#endif
