/* A JPEG's Huffman codes, as tables for stepping over words: one at a time, or a run at once. */
#ifndef TORCHRECORDS_JPEG_CODES_H
#define TORCHRECORDS_JPEG_CODES_H

#include "kernels.h"

enum {
    PEEK = 12,          /* The bits that a look-up of a run sees. */
    WORD_PEEK = 9,      /* And of a single word. */
    MOST_RUN_BITS = 14, /* Four fit in what a reader's refill leaves. */
    COEFFICIENTS = 64,  /* In a block. */
    ENDS_BLOCK = 512,   /* Added to a Run's coefficients. */
    ONE = 64,           /* A coefficient, in a Run. */
};

typedef struct {
    uint8_t length, symbol; /* The length is 0 if it is no word. */
} Word;

/* Some words, each with the value that follows it: ONE for each coefficient, plus their bits.
 * So two runs are joined by adding them. */
typedef uint16_t Run;

typedef struct {
    const uint8_t *counts, *symbols;
    Word words[1 << WORD_PEEK];
} Code;

INLINE bool ends_block(Word word) { return word.symbol % 16 == 0 && word.symbol / 16 < 15; }
INLINE unsigned bits_of(Word word) { return word.length + word.symbol % 16; }
INLINE unsigned run_of(Word word) {
    return (ends_block(word) ? ENDS_BLOCK : word.symbol / 16 + 1) * ONE + bits_of(word);
}

static inline bool fill_words(Code *code) {
    memset(code->words, 0, sizeof code->words);
    const uint8_t *symbol = code->symbols;
    for (unsigned length = 1, word = 0; length <= 16; length++, word *= 2) {
        unsigned end = word + code->counts[length - 1];
        if (end >= 1u << length) return false;
        for (; word < end; word++, symbol++)
            for (unsigned rest = 0; rest < (1u << WORD_PEEK) >> length; rest++)
                code->words[word << (WORD_PEEK - length) | rest] = (Word){length, *symbol};
    }
    return true;
}

/* Writes the runs of all `width` bits that begin with a word, and returns their end. Each is that
 * word and the run of the bits after its value, which is narrower and so is known already. */
INLINE Run *runs_from(Word word, unsigned width, const Run *runs, Run *restrict out) {
    unsigned bits = bits_of(word), count = 1u << (width - word.length);
    Run first = bits + PEEK <= width + MOST_RUN_BITS ? run_of(word) : 0;
    if (bits >= width || ends_block(word)) {
        for (size_t i = 0; i < count; i++) out[i] = first;
        return out + count;
    }
    size_t rests = (size_t)1 << (width - bits);
    for (Run *value = out; value < out + count; value += rests)
        for (size_t rest = 0; rest < rests; rest++) value[rest] = first + runs[rests + rest];
    return out + count;
}

/* A run has the words that end within its bits. */
INLINE void fill_runs(const Code *code, Run *runs) {
    for (unsigned width = 1; width <= PEEK; width++) {
        const uint8_t *symbol = code->symbols;
        Run *out = runs + (1 << width);
        for (unsigned length = 1; length <= width; length++)
            for (unsigned i = 0; i < code->counts[length - 1]; i++)
                out = runs_from((Word){length, *symbol++}, width, runs, out);
        memset(out, 0, (runs + (2 << width) - out) * sizeof(Run));
    }
    for (size_t seen = 1 << PEEK; seen < 2 << PEEK; seen++) /* An empty one must stop a loop. */
        runs[seen] = runs[seen] ? runs[seen] : COEFFICIENTS * ONE;
}

#endif
