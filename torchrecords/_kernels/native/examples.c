/* A batch of Examples or SequenceExamples to columns. A first pass over each record finds the last
 * entry of every wanted key; a second decodes those entries and no others. */
#include <stdlib.h>

#include "wire.h"

#define ABSENT (-1)

static const size_t VALUE_SIZE[] = {[BYTES_LIST] = 16, [FLOAT_LIST] = 4, [INT64_LIST] = 8};

/* Vectors */

static Outcome grow(Vector *vector, size_t extra) {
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

/* Keys: an open-addressed table of the wanted columns, at most a quarter full. */

typedef struct {
    Column **slots;
    size_t mask;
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

static inline bool has_key(const Column *column, Span key, uint64_t hash) {
    size_t size = span_size(key);
    return column->hash == hash && span_size(column->key) == size &&
           (size < 8 || memcmp(column->key.at, key.at, size) == 0);
}

static bool index_keys(Keys *keys, Column *columns, size_t width) {
    size_t size = 16;
    while (size < 4 * width) size *= 2;
    *keys = (Keys){calloc(size, sizeof(Column *)), size - 1};
    for (size_t i = 0; keys->slots && i < width; i++) {
        columns[i].hash = hash_key(columns[i].key);
        size_t slot = columns[i].hash >> 40;
        while (keys->slots[slot & keys->mask]) slot++;
        keys->slots[slot & keys->mask] = &columns[i];
    }
    return keys->slots != NULL;
}

static inline Outcome note_entry(Keys keys, int section, Span entry) {
    Span key = {entry.at, entry.at}, rest = entry;
    EACH_FIELD(field, rest) {
        if (field.tag == TAG(1, DELIMITED)) key = field.body;
    }
    /* No early exit: several columns may read one key. */
    Column *column;
    uint64_t hash = hash_key(key);
    for (size_t slot = hash >> 40; (column = keys.slots[slot & keys.mask]); slot++)
        if (column->section == section && has_key(column, key, hash)) column->entry = entry;
    return PARSED;
}

static Outcome find_entries(Keys keys, int sections, Span record) {
    EACH_FIELD(map, record) {
        if (map.tag != TAG(CONTEXT, DELIMITED) && map.tag != TAG(FEATURE_LISTS, DELIMITED)) continue;
        int section = (int)(map.tag >> 3);
        if (!(sections & section)) continue;
        EACH_FIELD(entry, map.body) {
            if (entry.tag == TAG(1, DELIMITED)) TRY(note_entry(keys, section, entry.body));
        }
    }
    return PARSED;
}

/* Values */

static inline Outcome append_list(Column *column, const uint8_t *buffer, Span list) {
    Vector *values = &column->values;
    EACH_FIELD(field, list) {
        size_t size = span_size(field.body);
        bool delimited = field.tag == TAG(1, DELIMITED);
        if (column->kind == INT64_LIST && (delimited || field.tag == TAG(1, VARINT))) {
            TRY(reserve(values, (size + VARINT_SLACK) * 8));
            int64_t count = decode_varints(field.body, (int64_t *)(values->data + values->size));
            if (count < 0) return MALFORMED;
            values->size += (size_t)count * 8;
        } else if (column->kind == FLOAT_LIST && (delimited || field.tag == TAG(1, FIXED32))) {
            if (size % 4) return MALFORMED;
            TRY(append(values, field.body.at, size));
        } else if (column->kind == BYTES_LIST && delimited) {
            int64_t range[] = {field.body.at - buffer, (int64_t)size};
            TRY(append(values, range, sizeof range));
        }
    }
    return PARSED;
}

/* One Feature, which may come in pieces: lists of one kind join, and another kind starts afresh. */
typedef struct {
    size_t mark;
    int kind;
} Feature;

static inline Outcome merge_feature(Column *column, const uint8_t *buffer, Feature *feature,
                                    Span piece) {
    EACH_FIELD(list, piece) {
        if ((list.tag & 7) != DELIMITED || list.tag >> 3 > INT64_LIST) continue;
        feature->kind = (int)(list.tag >> 3);
        if (feature->kind == column->kind)
            TRY(append_list(column, buffer, list.body));
        else
            column->values.size = feature->mark;
    }
    return PARSED;
}

static inline Outcome close_feature(Column *column, Feature feature) {
    if (feature.kind != column->kind) return append_int(&column->counts, ABSENT - feature.kind);
    size_t count = (column->values.size - feature.mark) >> __builtin_ctzl(VALUE_SIZE[column->kind]);
    return append_int(&column->counts, (int64_t)count);
}

static Outcome decode_feature(Column *column, const uint8_t *buffer, Span entry) {
    Feature feature = {column->values.size, NO_KIND};
    if (!entry.at) return close_feature(column, feature);
    EACH_FIELD(value, entry) {
        if (value.tag == TAG(2, DELIMITED)) TRY(merge_feature(column, buffer, &feature, value.body));
    }
    return close_feature(column, feature);
}

static Outcome decode_feature_list(Column *column, const uint8_t *buffer, Span entry) {
    if (!entry.at) return append_int(&column->steps, ABSENT);
    int64_t steps = 0;
    EACH_FIELD(value, entry) {
        if (value.tag != TAG(2, DELIMITED)) continue;
        EACH_FIELD(step, value.body) {
            if (step.tag != TAG(1, DELIMITED)) continue;
            Feature feature = {column->values.size, NO_KIND};
            TRY(merge_feature(column, buffer, &feature, step.body));
            TRY(close_feature(column, feature));
            steps++;
        }
    }
    return append_int(&column->steps, steps);
}

/* The batch */

static Outcome parse_records(const uint8_t *buffer, Ranges records, Column *columns, size_t width,
                             Keys keys, size_t *row) {
    size_t bytes = 0, longest = 0;
    for (size_t i = 0; i < records.count; i++) {
        bytes += (size_t)records.size[i];
        if ((size_t)records.size[i] > longest) longest = (size_t)records.size[i];
    }
    int sections = 0;
    for (Column *column = columns; column < columns + width; column++) {
        sections |= column->section;
        /* The hint comes from a shape that the data may not have. A value takes a byte at least. */
        size_t expected = column->expected < bytes ? column->expected : bytes;
        size_t slack = VARINT_SLACK + (longest < expected ? longest : expected);
        TRY(reserve(&column->values, (expected + slack) * VALUE_SIZE[column->kind]));
        TRY(reserve(&column->counts, records.count * 8));
    }
    for (*row = 0; *row < records.count; ++*row) {
        const uint8_t *record = buffer + records.start[*row];
        TRY(find_entries(keys, sections, (Span){record, record + records.size[*row]}));
        for (Column *column = columns; column < columns + width; column++) {
            TRY(column->section == CONTEXT ? decode_feature(column, buffer, column->entry)
                                           : decode_feature_list(column, buffer, column->entry));
            column->entry = (Span){NULL, NULL};
        }
    }
    return PARSED;
}

Outcome parse_examples(const uint8_t *buffer, Ranges records, Column *columns, size_t width,
                       size_t *failed) {
    Keys keys;
    if (!index_keys(&keys, columns, width)) return OUT_OF_MEMORY;
    Outcome outcome = parse_records(buffer, records, columns, width, keys, failed);
    free(keys.slots);
    return outcome;
}
