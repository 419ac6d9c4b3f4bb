/* Antialiased bilinear resizing. It reads a crop in place, and works on a few rows at a time, so
 * that nothing between the two passes leaves the cache. */
#include "resize.h"

#include <stdlib.h>

enum { ROWS = 4 }; /* The pass across shares each weight among this many. */

typedef struct {
    Pixels in, out;
    Taps down, across;
    /* Each is ROWS rows, with room after each for the unused channels of its last pixel. */
    float *wide, *narrow;
    size_t wide_stride, narrow_stride;
} Job;

static int64_t at_least_zero(int64_t value) { return value < 0 ? 0 : value; }

static bool make_taps(Taps *taps, int64_t stored, int64_t wanted) {
    int64_t reach = 2 * (stored > wanted ? stored : wanted), count = (reach + wanted - 1) / wanted;
    if (count > stored) count = stored;
    *taps = (Taps){count, calloc(wanted, sizeof(size_t)), calloc(wanted * count, sizeof(float))};
    if (!taps->firsts || !taps->weights) return false;
    for (int64_t i = 0, first = 0; i < wanted; i++) {
        int64_t centre = (2 * i + 1) * stored;
        while (first < stored - count && (2 * first + 1) * wanted <= centre - reach) first++;
        taps->firsts[i] = first;
        int64_t away = (2 * first + 1) * wanted - centre, total = 0;
        for (int64_t tap = 0; tap < count; tap++)
            total += at_least_zero(reach - llabs(away + 2 * wanted * tap));
        for (int64_t tap = 0; tap < count; tap++)
            taps->weights[i * count + tap] =
                (double)at_least_zero(reach - llabs(away + 2 * wanted * tap)) / total;
    }
    return true;
}

INLINE float sample_at(const void *row, size_t i, size_t size) {
    if (size == 1) return ((const uint8_t *)row)[i];
    return size == 2 ? ((const uint16_t *)row)[i] : ((const float *)row)[i];
}

INLINE void blend_down(const Job *job, size_t y, float *restrict sums, size_t size) {
    size_t samples = job->in.width * job->in.channels, count = job->down.count;
    const float *weights = job->down.weights + y * count;
    ptrdiff_t stride = job->in.row_stride;
    const uint8_t *first = job->in.first_row + (ptrdiff_t)job->down.firsts[y] * stride;
    const uint8_t *second = count > 1 ? first + stride : first;
    float a = weights[0], b = count > 1 ? weights[1] : 0;
    for (size_t i = 0; i < samples; i++)
        sums[i] = a * sample_at(first, i, size) + b * sample_at(second, i, size);
    for (size_t tap = 2; tap < count; tap++) {
        const uint8_t *row = first + (ptrdiff_t)tap * stride;
        float weight = weights[tap];
        if (weight != 0)
            for (size_t i = 0; i < samples; i++) sums[i] += weight * sample_at(row, i, size);
    }
}

INLINE void add_pixel(float *restrict sums, float weight, const float *pixel) {
    NOT_UNROLLED /* Or gcc unrolls it before it could make it one vector. */
    for (size_t channel = 0; channel < MOST_CHANNELS; channel++)
        sums[channel] += weight * pixel[channel];
}

/* With fewer than four channels a pixel spills into the next one, which then overwrites that. */
INLINE void blend_across(Job job) {
    size_t channels = job.in.channels, count = job.across.count;
    for (size_t x = 0; x < job.out.width; x++) {
        const float *from = job.wide + job.across.firsts[x] * channels;
        const float *weights = job.across.weights + x * count;
        float sums[ROWS][MOST_CHANNELS] = {{0}};
        for (size_t tap = 0; tap < count; tap++)
            for (size_t row = 0; row < ROWS; row++)
                add_pixel(sums[row], weights[tap], from + row * job.wide_stride + tap * channels);
        for (size_t row = 0; row < ROWS; row++)
            memcpy(job.narrow + row * job.narrow_stride + x * channels, sums[row], sizeof *sums);
    }
}

INLINE int32_t rounded(float sum, int32_t white) {
    int32_t level = (int32_t)(sum + 0.5f);
    return level < white ? level : white;
}

INLINE void store_row(void *restrict row, const float *sums, size_t samples, size_t size) {
    for (size_t i = 0; i < samples; i++)
        if (size == 1)
            ((uint8_t *)row)[i] = rounded(sums[i], UINT8_MAX);
        else if (size == 2)
            ((uint16_t *)row)[i] = rounded(sums[i], UINT16_MAX);
        else
            ((float *)row)[i] = sums[i] > 1 ? 1 : sums[i];
}

INLINE void resize_samples_of(const Job *job, size_t size) {
    const Pixels *out = &job->out;
    for (size_t top = 0; top < out->height; top += ROWS) {
        size_t rows = out->height - top < ROWS ? out->height - top : ROWS;
        for (size_t row = 0; row < rows; row++)
            blend_down(job, top + row, job->wide + row * job->wide_stride, size);
        blend_across(*job);
        for (size_t row = 0; row < rows; row++)
            store_row(out->first_row + (ptrdiff_t)(top + row) * out->row_stride,
                      job->narrow + row * job->narrow_stride, out->width * out->channels, size);
    }
}

/* The loops vectorise only where the size is a constant. */
INLINE void resize(const Job *job) {
    switch (job->in.sample_size) {
        case 1: resize_samples_of(job, 1); break;
        case 2: resize_samples_of(job, 2); break;
        default: resize_samples_of(job, 4);
    }
}

#ifdef AVX2
AVX2 static void resize_avx2(const Job *job) { resize(job); }
#endif

static void run(const Job *job) {
#ifdef AVX2
    if (has_avx2()) return resize_avx2(job);
#endif
    resize(job);
}

static bool resize_in_floats(const Pixels *in, const Pixels *out, Taps down, Taps across) {
    Job job = {.in = *in, .out = *out, .down = down, .across = across};
    job.wide_stride = in->width * in->channels + MOST_CHANNELS;
    job.narrow_stride = out->width * out->channels + MOST_CHANNELS;
    job.wide = calloc(job.wide_stride, ROWS * sizeof(float));
    job.narrow = calloc(job.narrow_stride, ROWS * sizeof(float));
    bool ready = job.wide && job.narrow;
    if (ready) run(&job);
    free(job.wide);
    free(job.narrow);
    return ready;
}

bool resize_pixels(const Pixels *in, const Pixels *out) {
    Taps down = {0}, across = {0};
    bool done = false;
    if (make_taps(&down, in->height, out->height) && make_taps(&across, in->width, out->width)) {
        bool are_few = down.count <= MOST_BYTE_TAPS && across.count <= MOST_BYTE_TAPS;
        done = in->sample_size == 1 && are_few ? resize_bytes(in, out, down, across)
                                               : resize_in_floats(in, out, down, across);
    }
    free(down.firsts);
    free(down.weights);
    free(across.firsts);
    free(across.weights);
    return done;
}
