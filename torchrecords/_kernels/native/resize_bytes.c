/* Resizing uint8 pixels with 16-bit sums, of which a vector holds twice as many as of floats. A sum
 * is a level times 256, and a weight a fraction of 65,536. */
#include "resize.h"

#include <stdlib.h>

enum {
    ROWS = 4,                     /* They are interleaved for the pass across, */
    LANES = ROWS * MOST_CHANNELS, /* where one vector has a pixel of each. */
};

typedef struct {
    Pixels in, out;
    Taps down, across;
    uint16_t *down_weights, *across_weights;
    uint16_t *rows, *wide, *narrow;
    uint8_t *spare_rows; /* For those past the last. */
} Job;

INLINE uint16_t fraction_of(float weight) {
    uint32_t fraction = (uint32_t)(weight * 65536 + 0.5f);
    return fraction < UINT16_MAX ? fraction : UINT16_MAX;
}

/* It rounds down, so a sum starts from half the number of its terms. */
INLINE uint16_t times(uint16_t sum, uint16_t weight) { return (uint32_t)sum * weight >> 16; }

INLINE void blend_down(const Job *job, size_t y, uint16_t *restrict sums, size_t count) {
    ptrdiff_t samples = job->in.width * job->in.channels, stride = job->in.row_stride;
    const uint8_t *first = job->in.first_row + (ptrdiff_t)job->down.firsts[y] * stride;
    const uint16_t *weights = job->down_weights + y * count;
    for (ptrdiff_t i = 0; i < samples; i++) {
        uint16_t sum = count / 2;
        for (size_t tap = 0; tap < count; tap++)
            sum += times(first[(ptrdiff_t)tap * stride + i] << 8, weights[tap]);
        sums[i] = sum;
    }
}

INLINE void interleave(const uint16_t *rows, size_t samples, uint16_t *restrict wide) {
    for (size_t i = 0; i < samples; i++)
        for (size_t row = 0; row < ROWS; row++) wide[i * ROWS + row] = rows[row * samples + i];
}

/* With fewer than four channels a pixel spills into the next one, which then overwrites that. */
INLINE void blend_across(Job job, uint16_t *restrict narrow, size_t count) {
    size_t step = ROWS * job.in.channels;
    for (size_t x = 0; x < job.out.width; x++) {
        const uint16_t *from = job.wide + job.across.firsts[x] * step;
        const uint16_t *weights = job.across_weights + x * count;
        NOT_UNROLLED /* Or gcc unrolls it before it could make it one vector. */
        for (size_t lane = 0; lane < LANES; lane++) {
            uint16_t sum = 128 + count / 2;
            for (size_t tap = 0; tap < count; tap++)
                sum += times(from[tap * step + lane], weights[tap]);
            narrow[x * step + lane] = sum;
        }
    }
}

INLINE void store_rows(const uint16_t *narrow, size_t samples, uint8_t *restrict a,
                       uint8_t *restrict b, uint8_t *restrict c, uint8_t *restrict d) {
    for (size_t i = 0; i < samples; i++, narrow += ROWS) {
        a[i] = narrow[0] >> 8;
        b[i] = narrow[1] >> 8;
        c[i] = narrow[2] >> 8;
        d[i] = narrow[3] >> 8;
    }
}

/* A loop over taps vectorises only if their count is a constant. */
#define WITH_CONSTANT(count, function, ...)             \
    switch (count) {                                    \
        case 1: function(__VA_ARGS__, 1); break;        \
        case 2: function(__VA_ARGS__, 2); break;        \
        case 3: function(__VA_ARGS__, 3); break;        \
        case 4: function(__VA_ARGS__, 4); break;        \
        case 5: function(__VA_ARGS__, 5); break;        \
        case 6: function(__VA_ARGS__, 6); break;        \
        case 7: function(__VA_ARGS__, 7); break;        \
        default: function(__VA_ARGS__, MOST_BYTE_TAPS); \
    }

INLINE void resize(const Job *job) {
    const Pixels *out = &job->out;
    size_t stored = job->in.width * job->in.channels, wanted = out->width * out->channels;
    for (size_t top = 0; top < out->height; top += ROWS) {
        uint8_t *to[ROWS];
        for (size_t row = 0, y = top; row < ROWS; row++, y++) {
            to[row] = job->spare_rows + row * wanted;
            if (y >= out->height) continue;
            to[row] = out->first_row + (ptrdiff_t)y * out->row_stride;
            WITH_CONSTANT(job->down.count, blend_down, job, y, job->rows + row * stored);
        }
        interleave(job->rows, stored, job->wide);
        WITH_CONSTANT(job->across.count, blend_across, *job, job->narrow);
        store_rows(job->narrow, wanted, to[0], to[1], to[2], to[3]);
    }
}

#ifdef AVX2
AVX2 static void resize_avx2(const Job *job) { resize(job); }
#endif

static void run(const Job *job) {
    for (size_t i = 0; i < job->out.height * job->down.count; i++)
        job->down_weights[i] = fraction_of(job->down.weights[i]);
    for (size_t i = 0; i < job->out.width * job->across.count; i++)
        job->across_weights[i] = fraction_of(job->across.weights[i]);
#ifdef AVX2
    if (has_avx2()) return resize_avx2(job);
#endif
    resize(job);
}

bool resize_bytes(const Pixels *in, const Pixels *out, Taps down, Taps across) {
    size_t stored = ROWS * in->width * in->channels + LANES;
    size_t wanted = ROWS * out->width * out->channels + LANES;
    size_t across_size = out->width * across.count, down_size = out->height * down.count;
    uint16_t *memory = calloc(across_size + down_size + 2 * (stored + wanted), sizeof(uint16_t));
    if (!memory) return false;
    Job job = {*in, *out, down, across, .across_weights = memory};
    job.down_weights = memory + across_size;
    job.rows = job.down_weights + down_size;
    job.wide = job.rows + stored;
    job.narrow = job.wide + stored;
    job.spare_rows = (uint8_t *)(job.narrow + wanted);
    run(&job);
    free(memory);
    return true;
}
