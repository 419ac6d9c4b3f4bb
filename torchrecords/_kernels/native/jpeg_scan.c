/* Leaves blocks out of a JPEG's scan, so that libjpeg decodes only a crop. Finding where a block
 * ends takes no coefficient's value, so one look-up steps over several: a fraction of the time that
 * libjpeg takes to skip them. */
#include "jpeg_scan.h"

#include "jpeg_codes.h"

enum {
    AC = 0x10, /* In a table's name. */
    END_OF_PICTURE = 0xd9,
    MOST_DC_BITS = 14,
    MOST_NEW_DC_BYTES = 3,
    SLACK = 512, /* More than a block can take, so that bounds are checked once for each. */
};

typedef struct {
    Code dc[4], ac[4];
    /* For each AC code, and each n up to PEEK: from 2^n on, the run that each n bits begin with. */
    Run runs[4][2 << PEEK];
    uint8_t bytes[];
} Memory;

INLINE bool read_tables(const ScanCrop *crop, Memory *memory) {
    uint32_t defined = 0;
    for (Span rest = crop->tables; span_size(rest);) {
        size_t name = *rest.at, size = 17;
        if (name & ~(size_t)(AC | 3) || span_size(rest) < size) return false;
        for (size_t length = 1; length <= 16; length++) size += rest.at[length];
        if (size > span_size(rest) || size > 17 + 256) return false;
        for (size_t i = 17; i < size && name < AC; i++)
            if (rest.at[i] > 15) return false;
        Code *code = (name & AC ? memory->ac : memory->dc) + name % 4;
        code->counts = rest.at + 1;
        code->symbols = rest.at + 17;
        if (!fill_words(code)) return false;
        if (name & AC) fill_runs(code, memory->runs[name % 4]);
        defined |= 1u << name;
        rest.at += size;
    }
    for (size_t i = 0; i < crop->block_count; i++) {
        unsigned dc = crop->blocks[i].tables / 16, ac = AC | crop->blocks[i].tables % 16;
        if (!(defined >> dc & defined >> ac & 1)) return false;
    }
    return true;
}

INLINE uint64_t load_big(const uint8_t *from) {
    uint64_t value;
    memcpy(&value, from, 8);
    return reverse_bytes(value);
}

/* The next bits are at the top of `window`: 63, less the bits in `taken`, and after a refill 56 or
 * more. `taken` adds up Runs, so it also counts a block's coefficients. */
typedef struct {
    const uint8_t *next;
    uint64_t window, taken;
} Reader;

INLINE void refill(Reader *reader) {
    reader->window |= load_big(reader->next) >> (~reader->taken % ONE);
    reader->next += reader->taken % ONE / 8;
    reader->taken &= ~(uint64_t)(ONE - 8);
}

INLINE void skip(Reader *reader, uint64_t run) {
    reader->window <<= run % ONE;
    reader->taken += run;
}

INLINE size_t position(const Reader *reader, const uint8_t *start) {
    return (size_t)(reader->next - start) * 8 + reader->taken % ONE - 63;
}

RARELY_CALLED Word long_word(const Code *code, uint64_t window) {
    const uint8_t *symbols = code->symbols;
    for (unsigned length = 1, first = 0; length <= 16; length++) {
        unsigned count = code->counts[length - 1], index = (window >> (64 - length)) - first;
        if (index < count) return (Word){length, symbols[index]};
        symbols += count;
        first = (first + count) * 2;
    }
    return (Word){0, 0};
}

INLINE Word next_word(Reader *reader, const Code *code) {
    refill(reader);
    Word word = code->words[reader->window >> (64 - WORD_PEEK)];
    return LIKELY(word.length) ? word : long_word(code, reader->window);
}

INLINE bool add_difference(Reader *reader, const Code *code, int64_t *dc) {
    Word word = next_word(reader, code);
    if (!word.length || word.symbol > MOST_DC_BITS) return false;
    int64_t all = (1 << word.symbol) - 1;
    int64_t bits = reader->window >> (64 - word.length - word.symbol) & all;
    *dc += bits > all / 2 ? bits : bits - all;
    skip(reader, word.length + word.symbol);
    return true;
}

/* Returns false, and skips nothing, where the block ends or the next word is long. */
INLINE bool skip_run(Reader *reader, const Run *runs, uint64_t *run) {
    *run = runs[reader->window >> (64 - PEEK)];
    if (UNLIKELY(reader->taken + *run >= COEFFICIENTS * ONE)) return false;
    skip(reader, *run);
    return true;
}

INLINE bool skip_ac(Reader *reader, const Code *code, const Run *runs) {
    for (reader->taken = ONE + reader->taken % ONE; reader->taken < COEFFICIENTS * ONE;) {
        uint64_t run;
        do refill(reader);
        while (skip_run(reader, runs, &run) && skip_run(reader, runs, &run) &&
               skip_run(reader, runs, &run) && skip_run(reader, runs, &run));
        if (reader->taken + run - ENDS_BLOCK * ONE < COEFFICIENTS * ONE) {
            skip(reader, run);
            break;
        }
        do { /* The next word is long, or the block fills up within the run. */
            Word word = next_word(reader, code);
            if (!word.length) return false;
            skip(reader, run_of(word));
        } while (reader->taken < COEFFICIENTS * ONE && run % ONE);
    }
    return true;
}

/* The `count` bits of an unfinished byte are at the bottom of `window`. */
typedef struct {
    uint8_t *next;
    uint64_t window;
    unsigned count;
} Writer;

/* From 1 to 56 bits. */
INLINE void put(Writer *writer, uint64_t value, unsigned bits) {
    writer->window = writer->window << bits | value;
    writer->count += bits;
    uint64_t stored = reverse_bytes(writer->window << (64 - writer->count));
    memcpy(writer->next, &stored, 8);
    writer->next += writer->count / 8;
    writer->count %= 8;
}

INLINE bool put_difference(Writer *writer, int64_t difference) {
    uint64_t magnitude = difference < 0 ? -difference : difference;
    unsigned size = 63 - leading_zeros(2 * magnitude + 1);
    if (size > MOST_DC_BITS) return false;
    put(writer, size << size | ((difference - (difference < 0)) & ((1 << size) - 1)), 4 + size);
    return true;
}

INLINE void copy_bits(Writer *writer, const uint8_t *data, size_t start, size_t stop) {
    for (; start < stop; start += 56) {
        unsigned bits = stop - start < 56 ? stop - start : 56;
        put(writer, load_big(data + start / 8) << start % 8 >> (64 - bits), bits);
    }
}

/* Returns the end of what it wrote, or NULL. */
INLINE uint8_t *copy_units(ScanCrop crop, const Memory *codes, Span data, uint8_t *out) {
    Reader reader = {data.at, 0, 63};
    Writer writer = {out, 0, 0};
    int64_t read[MOST_COMPONENTS] = {0}, written[MOST_COMPONENTS] = {0};
    for (int unit = 0; unit < crop.rows * crop.columns; unit++) {
        int row = unit / crop.columns, column = unit % crop.columns;
        bool is_kept =
            row >= crop.top && row < crop.bottom && column >= crop.left && column < crop.right;
        for (const BlockKind *block = crop.blocks; block < crop.blocks + crop.block_count; block++) {
            size_t component = block->component;
            if (!add_difference(&reader, codes->dc + block->tables / 16, read + component))
                return NULL;
            size_t start = position(&reader, data.at);
            size_t ac = block->tables % 16;
            if (!skip_ac(&reader, codes->ac + ac, codes->runs[ac] + (1 << PEEK))) return NULL;
            size_t stop = position(&reader, data.at);
            if (stop > span_size(data) * 8) return NULL;
            if (!is_kept) continue;
            if (!put_difference(&writer, read[component] - written[component])) return NULL;
            written[component] = read[component];
            copy_bits(&writer, data.at, start, stop);
        }
    }
    if (writer.count) put(&writer, 0xff >> writer.count, 8 - writer.count);
    return writer.next;
}

/* Copies up to and including the next 0xff. Returns false if there is none. */
static bool copy_past_ff(Span *from, uint8_t **to) {
    const uint8_t *found = memchr(from->at, 0xff, span_size(*from));
    size_t size = found ? (size_t)(found + 1 - from->at) : span_size(*from);
    memcpy(*to, from->at, size);
    from->at += size;
    *to += size;
    return found;
}

/* In a scan a zero follows each 0xff, and anything else makes that a marker. Returns NULL unless
 * the first marker ends the picture. */
static uint8_t *unescape(Span from, uint8_t *to) {
    while (copy_past_ff(&from, &to))
        if (from.at < from.end && *from.at++) return from.at[-1] == END_OF_PICTURE ? to - 1 : NULL;
    return NULL;
}

static uint8_t *escape(Span from, uint8_t *to) {
    while (copy_past_ff(&from, &to)) *to++ = 0;
    return to;
}

static size_t most_unescaped(const ScanCrop *crop) {
    size_t units = (size_t)(crop->bottom - crop->top) * (crop->right - crop->left);
    return span_size(crop->scan) + units * crop->block_count * MOST_NEW_DC_BYTES + SLACK;
}

size_t crop_scan_memory(const ScanCrop *crop) { return sizeof(Memory) + 3 * most_unescaped(crop); }

INLINE Span crop_in(const ScanCrop *crop, Memory *memory) {
    /* `whole` has the scan without its escapes, and in the end the result with them. */
    uint8_t *kept = memory->bytes, *whole = kept + most_unescaped(crop), *kept_end = NULL;
    uint8_t *whole_end = unescape(crop->scan, whole);
    if (whole_end && read_tables(crop, memory)) {
        memset(whole_end, 0, SLACK);
        kept_end = copy_units(*crop, memory, (Span){whole, whole_end}, kept);
    }
    return (Span){whole, kept_end ? escape((Span){kept, kept_end}, whole) : whole};
}

#ifdef AVX2
AVX2 static Span crop_avx2(const ScanCrop *crop, Memory *memory) { return crop_in(crop, memory); }
#endif

Span crop_scan(const ScanCrop *crop, void *memory) {
#ifdef AVX2
    if (has_avx2()) return crop_avx2(crop, memory);
#endif
    return crop_in(crop, memory);
}
