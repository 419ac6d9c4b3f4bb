/* Tar headers (ustar, GNU and pax), and WebDataset's rule for which names belong to samples. */
#include "tar.h"

#define MAX_HEADERS (1 << 20)

enum { GO_ON = -1, END, ZEROS, BAD_CHECKSUM, BAD_HEADER, LONG_HEADERS, SPARSE };

typedef struct {
    Span prefix, name;
    int64_t size, data; /* The size is -1 until a header gives it. */
    bool is_regular;
} Entry;

static int64_t padded(int64_t size) { return (size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK; }

static bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

static bool starts_with(Span text, const char *start) {
    return span_size(text) >= strlen(start) && memcmp(text.at, start, strlen(start)) == 0;
}

static bool equals(Span text, const char *other) {
    return span_size(text) == strlen(other) && starts_with(text, other);
}

static Span until_nul(const uint8_t *field, size_t size) {
    const uint8_t *nul = memchr(field, 0, size);
    return (Span){field, nul ? nul : field + size};
}

/* These three return -1 for a malformed number. */

static int64_t octal(const uint8_t *field, size_t size) {
    Span text = until_nul(field, size);
    int64_t value = 0;
    while (text.at < text.end && *text.at == ' ') text.at++;
    while (text.at < text.end && *text.at >= '0' && *text.at <= '7')
        value = value * 8 + (*text.at++ - '0');
    while (text.at < text.end && *text.at == ' ') text.at++;
    return text.at == text.end ? value : -1;
}

static int64_t decimal(Span text, size_t most_digits) {
    if (text.at == text.end || span_size(text) > most_digits) return -1;
    int64_t value = 0;
    for (; text.at < text.end; text.at++) {
        if (!is_digit(*text.at)) return -1;
        value = value * 10 + (*text.at - '0');
    }
    return value;
}

static int64_t stated_size(const uint8_t *field) {
    if (field[0] != 0x80) return octal(field, 12);
    int64_t value = 0;
    for (int i = 1; i < 12; i++) {
        if (value >> 54) return -1;
        value = value << 8 | field[i];
    }
    return value;
}

static int check_sum(const uint8_t *header) {
    int32_t total = 0;
    for (int i = 0; i < TAR_BLOCK; i++) total += header[i];
    if (!total) return ZEROS;
    for (int i = 148; i < 156; i++) total += ' ' - header[i];
    int64_t stated = octal(header + 148, 8);
    if (stated < 0) return BAD_CHECKSUM;
    if (stated == total) return GO_ON;
    /* Old writers added signed bytes. */
    for (int i = 0; i < TAR_BLOCK; i++)
        if (i < 148 || i >= 156) total -= 256 * (header[i] >> 7);
    return stated == total ? GO_ON : BAD_CHECKSUM;
}

/* Each record is "LENGTH key=value\n", and its length counts all of that. */
static int apply_pax(Span text, Entry *entry) {
    while (text.at < text.end && *text.at) {
        const uint8_t *space = memchr(text.at, ' ', span_size(text));
        int64_t length = space ? decimal((Span){text.at, space}, 9) : -1;
        if (length < 0 || length > text.end - text.at || length <= space + 1 - text.at)
            return BAD_HEADER;
        const uint8_t *last = text.at + length - 1;
        const uint8_t *sign = memchr(space + 1, '=', (size_t)(last - space - 1));
        if (!sign || sign == space + 1 || *last != '\n') return BAD_HEADER;
        Span key = {space + 1, sign}, value = {sign + 1, last};
        if (starts_with(key, "GNU.sparse.")) return SPARSE;
        if (equals(key, "path")) entry->name = value;
        if (equals(key, "size") && (entry->size = decimal(value, 18)) < 0) return BAD_HEADER;
        text.at = last + 1;
    }
    return GO_ON;
}

static void finish_entry(const uint8_t *header, int64_t size, Entry *entry) {
    uint8_t kind = header[156];
    entry->is_regular = kind == '0' || kind == '\0' || kind == '7';
    if (entry->size < 0) entry->size = size;
    if (kind >= '1' && kind <= '6') entry->size = 0;
    if (entry->name.at != entry->name.end) return;
    entry->name = until_nul(header, 100);
    /* GNU's magic differs, and its headers keep times where the prefix would be. */
    if (memcmp(header + 257, "ustar", 6) == 0) entry->prefix = until_nul(header + 345, 155);
}

static int read_entry(const uint8_t *data, int64_t start, int64_t end, Entry *entry) {
    *entry = (Entry){{data, data}, {data, data}, -1, 0, false};
    for (int64_t at = start;;) {
        if (at + TAR_BLOCK > end) return END;
        const uint8_t *header = data + at;
        bool is_first = at == start;
        entry->data = at += TAR_BLOCK;
        int verdict = check_sum(header);
        if (verdict != GO_ON) return verdict == ZEROS && !is_first ? BAD_HEADER : verdict;
        uint8_t kind = header[156];
        int64_t size = stated_size(header + 124);
        if (size < 0) return BAD_HEADER;
        if (kind == 'S') return SPARSE;
        if (!memchr("LKxXg", kind, 5)) {
            finish_entry(header, size, entry);
            return GO_ON;
        }
        if (at + padded(size) + TAR_BLOCK - start > MAX_HEADERS) return LONG_HEADERS;
        if (kind == 'g' && is_first) { /* It describes the archive, and may be its last. */
            entry->size = size;
            return GO_ON;
        }
        if (at + size > end) return END;
        if (kind == 'L') entry->name = until_nul(data + at, (size_t)size);
        if (kind == 'x' || kind == 'X') {
            verdict = apply_pax((Span){data + at, data + at + size}, entry);
            if (verdict != GO_ON) return verdict;
        }
        at += padded(size);
    }
}

/* The size of a name up to the first dot of its base name, or 0 if it is of no sample. */
static int64_t key_size(const uint8_t *name, size_t size) {
    size_t base = size, top = 0;
    while (base && name[base - 1] != '/') base--;
    while (top < size && name[top] != '/') top++;
    if (top >= 4 && memcmp(name, "__", 2) == 0 && memcmp(name + top - 2, "__", 2) == 0) return 0;
    const uint8_t *dot = memchr(name + base, '.', size - base);
    return dot && dot > name + base ? dot - name : 0;
}

/* A name is shorter than the headers that hold it, so the buffer of names has room. */
static void list_entry(const Entry *entry, int64_t range, int64_t start, TarListing *out) {
    uint8_t *name = out->names + out->names_used;
    size_t size = span_size(entry->prefix);
    memcpy(name, entry->prefix.at, size);
    if (size) name[size++] = '/';
    memcpy(name + size, entry->name.at, span_size(entry->name));
    size += span_size(entry->name);
    int64_t dot = key_size(name, size), used = out->names_used;
    if (!dot) return;
    out->names_used += (int64_t)size;
    out->members[out->count++] =
        (TarMember){range, start, entry->data, entry->size, used, used + dot, out->names_used};
}

TarStop walk_members(const uint8_t *data, int64_t at, int64_t end, int64_t range, TarListing *out) {
    Entry entry;
    int verdict;
    while ((verdict = read_entry(data, at, end, &entry)) == GO_ON) {
        if (entry.is_regular) list_entry(&entry, range, at, out);
        at = entry.data + padded(entry.size);
    }
    return (TarStop){at, verdict};
}
