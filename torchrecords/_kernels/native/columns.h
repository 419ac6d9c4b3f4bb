/* What both parsers of Examples use: growing a column, and finding one by its key. */
#ifndef TORCHRECORDS_COLUMNS_H
#define TORCHRECORDS_COLUMNS_H

#include <stdlib.h>

#include "wire.h"

#define ABSENT (-1)

static const size_t VALUE_SIZE[] = {[BYTES_LIST] = 16, [FLOAT_LIST] = 4, [INT64_LIST] = 8};

/* Vectors */

NOT_INLINE Outcome grow(Vector *vector, size_t extra) {
    size_t capacity = vector->size + (extra > vector->size ? extra : vector->size);
    uint8_t *data = realloc(vector->data, capacity);
    if (!data) return OUT_OF_MEMORY;
    vector->data = data;
    vector->capacity = capacity;
    return PARSED;
}

static inline Outcome reserve(Vector *vector, size_t extra) {
    return extra <= vector->capacity - vector->size ? PARSED : grow(vector, extra);
}

static inline Outcome append(Vector *vector, const void *data, size_t size) {
    TRY(reserve(vector, size));
    memcpy(vector->data + vector->size, data, size);
    vector->size += size;
    return PARSED;
}

static inline Outcome append_int(Vector *vector, int64_t value) {
    return append(vector, &value, sizeof value);
}

/* Appends one field of a list of the column's kind: packed numbers, or one bytes value. */
static inline Outcome append_values(Column *column, Span buffer, Span body) {
    Vector *values = &column->values;
    size_t size = span_size(body);
    if (column->kind == FLOAT_LIST) return size % 4 ? MALFORMED : append(values, body.at, size);
    if (column->kind == BYTES_LIST) {
        int64_t range[] = {body.at - buffer.at, (int64_t)size};
        return append(values, range, sizeof range);
    }
    TRY(reserve(values, (size + VARINT_SLACK) * 8));
    int64_t *out = (int64_t *)(values->data + values->size), count = 1;
    if (size == 1 && *body.at < 0x80) /* A label, mostly. */
        *out = *body.at;
    else
        count = decode_varints_in(buffer, body, out);
    if (count < 0) return MALFORMED;
    values->size += (size_t)count * 8;
    return PARSED;
}

/* Notes how many values were appended since there were `mark` bytes of them. */
static inline Outcome append_count(Column *column, size_t mark) {
    size_t count = (column->values.size - mark) >> trailing_zeros(VALUE_SIZE[column->kind]);
    return append_int(&column->counts, (int64_t)count);
}

/* Keys: an open-addressed table of the wanted columns, at most a quarter full. */

typedef struct {
    Column **slots;
    size_t mask;
    int *others; /* gets the bit of each section in which a key turns up that no column reads */
} Keys;

/* Two keys of one size under eight bytes never collide. */
static inline uint64_t hash_key(Span key) {
    uint64_t hash = span_size(key), word;
    for (; span_size(key) >= 8; key.at += 8) {
        memcpy(&word, key.at, 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    for (; key.at < key.end; key.at++) hash = (hash << 8 | hash >> 56) ^ *key.at;
    return hash * 0x9e3779b97f4a7c15u;
}

static inline size_t first_slot(uint64_t hash) { return hash >> 40; }

static inline bool has_key(const Column *column, Span key, uint64_t hash) {
    size_t size = span_size(key);
    return column->hash == hash && span_size(column->key) == size &&
           (size < 8 || memcmp(column->key.at, key.at, size) == 0);
}

/* The first column that reads a key of the context, in either section, or NULL. */
static inline Column *find_column(Keys keys, Span key) {
    Column *column;
    uint64_t hash = hash_key(key);
    for (size_t slot = first_slot(hash); (column = keys.slots[slot & keys.mask]); slot++)
        if (has_key(column, key, hash)) break;
    if (!column) *keys.others |= CONTEXT;
    return column;
}

/* canonical.c */

#define REMEMBERED_KEYS 256

typedef struct {
    Span key;
    Column *column;
} SeenKey;

typedef struct {
    Span buffer;
    Column *columns;
    size_t width;
    Keys keys;
    SeenKey previous[REMEMBERED_KEYS]; /* the entries of the previous record, in order */
} Batch;

/* Appends a row to every column, or else changes none. All of them must be in CONTEXT, have keys of
 * their own, and hold `row` rows. */
bool parse_canonical(Batch *batch, Span record, size_t row);

#endif
