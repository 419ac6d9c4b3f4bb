/* Many records to one sample: groups, best-fit packs, split packs and buckets. */
#include <stdlib.h>

#include "kernels.h"

/* A record to be sorted is its key above its number in the group. */
#define NUMBER_BITS 20
#define NUMBER(item) ((size_t)((item) & (MOST_RECORDS - 1)))
#define DIGIT_BITS 7
#define MOST_PACKS 128 /* At most one best-fit pack is half empty, and a group fills 63.5. */
#define LANES 16

static const int JITTERS[][4] = {[WHOLE] = {26, 13, 6, 0}, [BUCKETS] = {8, 4, 2, 0}};

typedef struct {
    const int64_t *lengths;
    size_t size;
    int64_t capacity;
    int method;
    uint64_t *items, *spare; /* scratch: `size` each */
} Group;

static inline int64_t size_of(const Group *group, size_t record) {
    int64_t length = group->lengths[record];
    return length == 0 && group->method == BUCKETS ? 1 : length;
}

/* Ascending and stable, so that reading it backwards gives the twin's order. */
static void sort(Group *group, uint64_t all_items) {
    for (int shift = NUMBER_BITS; shift < 64 && all_items >> shift; shift += DIGIT_BITS) {
        uint32_t next[1 << DIGIT_BITS] = {0}, mask = (1 << DIGIT_BITS) - 1, total = 0;
        uint64_t *from = group->items, *to = group->spare;
        for (size_t i = 0; i < group->size; i++) next[from[i] >> shift & mask]++;
        for (size_t digit = 0; digit <= mask; digit++) {
            total += next[digit];
            next[digit] = total - next[digit];
        }
        for (size_t i = 0; i < group->size; i++) to[next[from[i] >> shift & mask]++] = from[i];
        group->items = to, group->spare = from;
    }
}

/* Each pack's room stands above its number, so one minimum finds both. Too little room wraps. */
INLINE int64_t fit(const Group *group, int64_t *places) {
    uint32_t rooms[MOST_PACKS + LANES], used = 0;
    for (uint32_t pack = 0; pack < MOST_PACKS + LANES; pack++)
        rooms[pack] = (uint32_t)group->capacity << 8 | pack;
    for (size_t i = group->size; i-- > 0;) {
        size_t record = NUMBER(group->items[i]);
        uint32_t size = (uint32_t)group->lengths[record] << 8, best = UINT32_MAX;
        for (uint32_t pack = 0; pack < (used / LANES + 1) * LANES; pack++)
            best = rooms[pack] - size < best ? rooms[pack] - size : best;
        if (places) places[record] = size ? (int64_t)(best & 255) : -1;
        if (!size) continue;
        rooms[best & 255] = best;
        used += (best & 255) == used;
        if (used > MOST_PACKS) return -1;
    }
    return used;
}

#ifdef AVX2
AVX2 static int64_t fit_widely(const Group *group, int64_t *places) {
    return fit(group, places);
}
#endif

static int64_t best_fit(const Group *group, int64_t *places) {
#ifdef AVX2
    if (has_avx2()) return fit_widely(group, places);
#endif
    return fit(group, places);
}

/* Leaves the rows of each batch in `spare`, and returns their number. */
static size_t cut_batches(const Group *group) {
    size_t count = 0;
    int64_t longest = 0;
    for (size_t i = group->size; i-- > 0;) {
        int64_t size = size_of(group, NUMBER(group->items[i]));
        longest = size > longest ? size : longest;
        if (count && (int64_t)(group->spare[count - 1] + 1) * longest <= group->capacity)
            group->spare[count - 1]++;
        else
            group->spare[count++] = 1, longest = size;
    }
    return count;
}

static void place_in_batches(const Group *group, size_t have, size_t count, int64_t *places) {
    uint64_t *rows = group->spare;
    for (; have < count; have++) {
        size_t most = 0;
        for (size_t batch = 1; batch < have; batch++) most = rows[batch] > rows[most] ? batch : most;
        memmove(rows + most + 1, rows + most, (have - most) * sizeof *rows);
        rows[most + 1] /= 2;
        rows[most] -= rows[most + 1];
    }
    for (size_t batch = 0, i = group->size; batch < count; batch++)
        for (uint64_t row = 0; row < rows[batch]; row++)
            places[NUMBER(group->items[--i])] = (int64_t)batch;
}

/* Takes as many of the `most` records as make a group, and returns its number of samples. */
static int64_t plan_group(Group *group, size_t most) {
    int64_t total = 0, capacity = group->capacity;
    uint64_t all_items = 0;
    size_t taken = 0;
    for (; taken < most; taken++) {
        int64_t size = size_of(group, taken);
        if (group->method == SPLIT ? total >= 96 * capacity : total + size > 127 * capacity / 2) break;
        total += size;
        all_items |= group->items[taken] = (uint64_t)size << NUMBER_BITS | taken;
    }
    group->size = taken;
    if (group->method == SPLIT) return (total + capacity - 1) / capacity;
    sort(group, all_items);
    if (group->method == WHOLE) return best_fit(group, NULL);
    size_t count = cut_batches(group);
    return (int64_t)(count + count / 32 < taken ? count + count / 32 : taken);
}

size_t plan_groups(Lengths lengths, uint64_t *scratch, int64_t *ends, int64_t *counts) {
    size_t groups = 0;
    for (size_t start = 0; start < lengths.count; groups++) {
        Group group = {lengths.values + start, 0,       lengths.capacity,
                       lengths.method,         scratch, scratch + lengths.count};
        counts[groups] = plan_group(&group, lengths.count - start);
        ends[groups] = (int64_t)(start += group.size);
    }
    return groups;
}

static bool arrange_split(Group *group, uint64_t salt, int64_t count, int64_t *places) {
    for (size_t i = 0; i < group->size; i++)
        group->items[i] = (scramble(i, salt) & 0x1fffff) << NUMBER_BITS | i;
    sort(group, (uint64_t)0x1fffff << NUMBER_BITS);
    int64_t total = 0;
    for (size_t i = group->size; i-- > 0;) {
        places[NUMBER(group->items[i])] = total;
        total += group->lengths[NUMBER(group->items[i])];
    }
    return (total + group->capacity - 1) / group->capacity == count;
}

static bool arrange_whole_records(Group *group, uint64_t salt, int64_t count, int64_t *places) {
    for (int attempt = 0; attempt < 4; attempt++) {
        uint64_t jitter = (uint64_t)JITTERS[group->method][attempt], all_items = 0;
        for (size_t i = 0; i < group->size; i++) {
            uint64_t size = (uint64_t)size_of(group, i), bits = scramble(i, salt);
            uint64_t key = size * (256 - jitter) + (size * jitter * (bits >> 8 * attempt & 255) >> 7);
            all_items |= group->items[i] = (key + (bits >> 24)) << NUMBER_BITS | i;
        }
        sort(group, all_items);
        if (group->method == WHOLE) {
            if (count >= 0 && best_fit(group, places) == count) return true;
            continue;
        }
        size_t have = cut_batches(group);
        if ((int64_t)have <= count && count <= (int64_t)group->size) {
            place_in_batches(group, have, (size_t)count, places);
            return true;
        }
    }
    return false;
}

int64_t arrange_groups(Lengths lengths, uint64_t *scratch, const int64_t *edges,
                       const int64_t *counts, const uint64_t *salts, size_t groups, int64_t *out) {
    for (size_t i = 0; i < groups; i++) {
        size_t size = (size_t)(edges[i + 1] - edges[i]);
        Group group = {lengths.values + edges[i], size,    lengths.capacity,
                       lengths.method,            scratch, scratch + size};
        bool fits = lengths.method == SPLIT
                        ? arrange_split(&group, salts[i], counts[i], out + edges[i])
                        : arrange_whole_records(&group, salts[i], counts[i], out + edges[i]);
        if (!fits) return (int64_t)i;
    }
    return -1;
}
