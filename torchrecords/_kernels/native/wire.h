/* Protobuf's wire format. Each function consumes from the front of a span and never reads past its
 * end; false means the bytes are malformed. */
#ifndef TORCHRECORDS_WIRE_H
#define TORCHRECORDS_WIRE_H

#include "kernels.h"

enum { VARINT, FIXED64, DELIMITED, GROUP_START, GROUP_END, FIXED32 };

#define TAG(number, type) ((uint64_t)(number) << 3 | (type))
#define MAX_GROUP_DEPTH 100

typedef struct {
    uint64_t tag;
    Span body; /* the value's bytes, without a length prefix */
} Field;

static inline bool take_varint(Span *span, uint64_t *value) {
    if (LIKELY(span->at < span->end && *span->at < 0x80)) {
        *value = *span->at++;
        return true;
    }
    *value = 0;
    for (int shift = 0; shift < 70 && span->at < span->end; shift += 7) {
        uint8_t byte = *span->at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static inline bool take_bytes(Span *span, uint64_t size, Span *body) {
    if (size > span_size(*span)) return false;
    *body = (Span){span->at, span->at + size};
    span->at += size;
    return true;
}

/* A group's start and end count as fields with no body. */
static inline bool take_token(Span *span, Field *field) {
    uint64_t number;
    if (!take_varint(span, &field->tag) || field->tag < 8 || field->tag > UINT32_MAX) return false;
    int type = field->tag & 7;
    if (LIKELY(type == DELIMITED))
        return take_varint(span, &number) && take_bytes(span, number, &field->body);
    field->body = (Span){span->at, span->at};
    if (type == FIXED32 || type == FIXED64)
        return take_bytes(span, type == FIXED32 ? 4 : 8, &field->body);
    if (type != VARINT) return type == GROUP_START || type == GROUP_END;
    bool sound = take_varint(span, &number);
    field->body.end = span->at;
    return sound;
}

/* Returns where the group that `tag` opened ends, or NULL. */
NOT_INLINE const uint8_t *skip_group(Span span, uint64_t tag) {
    uint64_t open[MAX_GROUP_DEPTH] = {tag};
    for (int depth = 1; depth > 0;) {
        Field field;
        if (!take_token(&span, &field)) return NULL;
        if ((field.tag & 7) == GROUP_START) {
            if (depth == MAX_GROUP_DEPTH) return NULL;
            open[depth++] = field.tag;
        } else if ((field.tag & 7) == GROUP_END && field.tag != open[--depth] + 1) {
            return NULL;
        }
    }
    return span.at;
}

INLINE bool take_field(Span *span, Field *field) {
    if (!take_token(span, field)) return false;
    if ((field->tag & 7) == GROUP_START) return (span->at = skip_group(*span, field->tag)) != NULL;
    return (field->tag & 7) != GROUP_END;
}

#define TRY(call)                                \
    do {                                         \
        Outcome outcome_ = (call);               \
        if (outcome_ != PARSED) return outcome_; \
    } while (0)

/* Runs the statement that follows once for each field of a message. */
#define EACH_FIELD(field, message)               \
    for (Field field; message.at < message.end;) \
        if (!take_field(&message, &field))       \
            return MALFORMED;                    \
        else

#endif
