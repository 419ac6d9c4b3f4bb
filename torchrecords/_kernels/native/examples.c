/* A batch of Examples or SequenceExamples to columns, however they are laid out. A first pass over
 * a record finds the last entry of every wanted key; a second decodes those entries and no others. */
#include "columns.h"

/* Keys */

static bool index_keys(Keys *keys, Column *columns, size_t width, int *others) {
    size_t size = 16;
    while (size < 4 * width) size *= 2;
    *keys = (Keys){calloc(size, sizeof(Column *)), size - 1, others};
    for (size_t i = 0; keys->slots && i < width; i++) {
        columns[i].hash = hash_key(columns[i].key);
        size_t slot = first_slot(columns[i].hash);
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
    bool is_read = false;
    for (size_t slot = first_slot(hash); (column = keys.slots[slot & keys.mask]); slot++) {
        if (column->section != section || !has_key(column, key, hash)) continue;
        column->entry = entry;
        is_read = true;
    }
    if (!is_read) *keys.others |= section;
    return PARSED;
}

static Outcome find_entries(Keys keys, int sections, Span record) {
    EACH_FIELD(map, record) {
        if (map.tag != TAG(CONTEXT, DELIMITED) && map.tag != TAG(FEATURE_LISTS, DELIMITED)) continue;
        int section = (int)(map.tag >> 3);
        if (!(sections & section)) {
            if (span_size(map.body)) *keys.others |= section;
            continue;
        }
        EACH_FIELD(entry, map.body) {
            if (entry.tag == TAG(1, DELIMITED)) TRY(note_entry(keys, section, entry.body));
        }
    }
    return PARSED;
}

/* Values */

static inline Outcome append_list(Column *column, Span buffer, Span list) {
    static const int UNPACKED[] = {
        [BYTES_LIST] = DELIMITED, [FLOAT_LIST] = FIXED32, [INT64_LIST] = VARINT};
    EACH_FIELD(field, list) {
        if (field.tag == TAG(1, DELIMITED) || field.tag == TAG(1, UNPACKED[column->kind]))
            TRY(append_values(column, buffer, field.body));
    }
    return PARSED;
}

/* One Feature, which may come in pieces: lists of one kind join, and another kind starts afresh. */
typedef struct {
    size_t mark;
    int kind;
} Feature;

static inline Outcome merge_feature(Column *column, Span buffer, Feature *feature, Span piece) {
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
    return append_count(column, feature.mark);
}

static Outcome decode_feature(Column *column, Span buffer, Span entry) {
    Feature feature = {column->values.size, NO_KIND};
    if (!entry.at) return close_feature(column, feature);
    EACH_FIELD(value, entry) {
        if (value.tag == TAG(2, DELIMITED)) TRY(merge_feature(column, buffer, &feature, value.body));
    }
    return close_feature(column, feature);
}

static Outcome decode_feature_list(Column *column, Span buffer, Span entry) {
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

static Outcome reserve_for(Batch *batch, Ranges records) {
    size_t bytes = 0, longest = 0;
    for (size_t i = 0; i < records.count; i++) {
        bytes += (size_t)records.size[i];
        if ((size_t)records.size[i] > longest) longest = (size_t)records.size[i];
    }
    for (Column *column = batch->columns; column < batch->columns + batch->width; column++) {
        /* The hint comes from a shape that the data may not have. A value takes a byte at least. */
        size_t expected = column->expected < bytes ? column->expected : bytes;
        size_t slack = VARINT_SLACK + (longest < expected ? longest : expected);
        TRY(reserve(&column->values, (expected + slack) * VALUE_SIZE[column->kind]));
        TRY(reserve(&column->counts, records.count * 8));
    }
    return PARSED;
}

static Outcome parse_record(Batch *batch, int sections, Span record) {
    TRY(find_entries(batch->keys, sections, record));
    for (Column *column = batch->columns; column < batch->columns + batch->width; column++) {
        TRY(column->section == CONTEXT ? decode_feature(column, batch->buffer, column->entry)
                                       : decode_feature_list(column, batch->buffer, column->entry));
        column->entry = (Span){NULL, NULL};
    }
    return PARSED;
}

static Outcome parse_records(Batch *batch, Ranges records, size_t *row) {
    TRY(reserve_for(batch, records));
    int sections = 0;
    bool keys_differ = true;
    for (Column *column = batch->columns; column < batch->columns + batch->width; column++) {
        sections |= column->section;
        keys_differ &= find_column(batch->keys, column->key) == column;
    }
    bool may_be_canonical = sections == CONTEXT && keys_differ;
    for (*row = 0; *row < records.count; ++*row) {
        size_t ahead = *row + LOOK_AHEAD;
        if (ahead < records.count)
            prefetch(batch->buffer.at + records.start[ahead], records.size[ahead]);
        const uint8_t *start = batch->buffer.at + records.start[*row];
        Span record = {start, start + records.size[*row]};
        if (!may_be_canonical || !parse_canonical(batch, record, *row))
            TRY(parse_record(batch, sections, record));
    }
    return PARSED;
}

/* `report` gets the number of a malformed record, or else the sections that have other keys. */
Outcome parse_examples(Span buffer, Ranges records, Column *columns, size_t width, size_t *report) {
    int others = 0;
    Batch batch = {.buffer = buffer, .columns = columns, .width = width};
    if (!index_keys(&batch.keys, columns, width, &others)) return OUT_OF_MEMORY;
    Outcome outcome = parse_records(&batch, records, report);
    if (outcome == PARSED) *report = (size_t)others;
    free(batch.keys.slots);
    return outcome;
}
