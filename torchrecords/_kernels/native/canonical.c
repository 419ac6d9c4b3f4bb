/* The fast path: an Example laid out as protobuf's own writers do it, decoded in one pass.
 *
 * That is one map whose entries are a key and then a Feature, with no key twice and no other field,
 * and numbers packed. Anything else, sound or not, is left to examples.c. */
#include "columns.h"

/* Takes a length-delimited field with this number from the front of `span`. */
static inline bool take(Span *span, int number, Span *body) {
    uint64_t size;
    if (span->at == span->end || *span->at++ != TAG(number, DELIMITED)) return false;
    return take_varint(span, &size) && take_bytes(span, size, body);
}

/* The same, where that field must be all there is. */
static inline bool unwrap(Span *span, int number) {
    Span rest = *span;
    return take(&rest, number, span) && rest.at == rest.end;
}

/* Inline, as keys are too short to repay a call to memcmp. */
static inline bool are_equal(Span a, Span b) {
    size_t size = span_size(a);
    if (size != span_size(b)) return false;
    size_t done = 0;
    for (; done + 4 <= size; done += 4)
        if (memcmp(a.at + done, b.at + done, 4)) return false;
    for (; done < size; done++)
        if (a.at[done] != b.at[done]) return false;
    return true;
}

/* Keys mostly come in the order of the previous record, which saves looking them up. */
static inline Column *column_of(Batch *batch, size_t position, Span key) {
    SeenKey *previous = &batch->previous[position % REMEMBERED_KEYS];
    if (!previous->key.at || !are_equal(previous->key, key)) {
        previous->key = key;
        previous->column = find_column(batch->keys, key);
    }
    return previous->column;
}

static inline bool append_feature(Column *column, Span buffer, Span feature) {
    size_t mark = column->values.size;
    bool sound = unwrap(&feature, column->kind);
    for (Span body; sound && feature.at < feature.end;)
        sound = take(&feature, 1, &body) && append_values(column, buffer, body) == PARSED;
    if (sound && append_count(column, mark) == PARSED) return true;
    column->values.size = mark;
    return false;
}

static inline bool has_row(const Column *column, size_t row) { return column->counts.size > row * 8; }

static inline bool append_row(Batch *batch, Span map, size_t row) {
    size_t found = 0;
    for (size_t position = 0; map.at < map.end; position++) {
        Span entry, key;
        if (!take(&map, 1, &entry) || !take(&entry, 1, &key) || !unwrap(&entry, 2)) return false;
        Column *column = column_of(batch, position, key);
        if (!column) continue;
        if (has_row(column, row) || !append_feature(column, batch->buffer, entry)) return false;
        found++;
    }
    for (size_t i = 0; found < batch->width && i < batch->width; i++) {
        Column *column = &batch->columns[i];
        if (!has_row(column, row) && append_int(&column->counts, ABSENT) != PARSED) return false;
    }
    return true;
}

static void remove_row(Batch *batch, size_t row) {
    for (Column *column = batch->columns; column < batch->columns + batch->width; column++) {
        if (!has_row(column, row)) continue;
        int64_t count = ((const int64_t *)column->counts.data)[row];
        if (count > 0) column->values.size -= (size_t)count * VALUE_SIZE[column->kind];
        column->counts.size -= 8;
    }
}

bool parse_canonical(Batch *batch, Span record, size_t row) {
    if (!unwrap(&record, CONTEXT)) return false;
    if (append_row(batch, record, row)) return true;
    remove_row(batch, row);
    return false;
}
