/* Filling packs that have several limits at once. */
#include "binding.h"

#define FULL ((int64_t)1 << 24)
#define CANDIDATES 1024
#define MOST_BOOST 511
#define MOST_LIMITS 64

typedef struct {
    const int64_t *sizes, *boosts, *limits, *weights;
    size_t records, width, least;
    int64_t *scratch; /* `width` for each record */
    int64_t *places;
} Group;

static size_t spread(const Group *group) {
    size_t count = 0, width = group->width;
    int64_t *loads = group->scratch;
    memset(loads, 0, group->records * width * sizeof *loads);
    for (size_t record = 0; record < group->records; record++) {
        const int64_t *size = group->sizes + record * width;
        size_t best = count;
        int64_t lowest = INT64_MAX;
        for (size_t pack = 0; pack < count && count >= group->least; pack++) {
            int64_t fullest = 0;
            bool fits = true;
            for (size_t side = 0; side < width; side++) {
                int64_t after = loads[pack * width + side] + size[side];
                int64_t share = after * group->weights[side];
                fits &= after <= group->limits[side];
                fullest = share > fullest ? share : fullest;
            }
            fullest = fits ? fullest : INT64_MAX;
            if (fullest < lowest) lowest = fullest, best = pack;
        }
        for (size_t side = 0; side < width; side++) loads[best * width + side] += size[side];
        group->places[record] = (int64_t)best;
        count += best == count;
    }
    return count;
}

/* The position among the candidates of the one that is most like the room, or -1 if none fits. */
static int64_t likest(const Group *group, const int64_t *waiting, size_t left, const int64_t *room) {
    int64_t best = -1, highest = -1, pulls[MOST_LIMITS];
    for (size_t side = 0; side < group->width; side++)
        pulls[side] = room[side] * group->weights[side] * group->weights[side];
    for (size_t i = 0; i < left && i < CANDIDATES; i++) {
        const int64_t *size = group->sizes + (size_t)waiting[i] * group->width;
        int64_t likeness = 0;
        bool fits = true;
        for (size_t side = 0; side < group->width; side++) {
            fits &= size[side] <= room[side];
            likeness += size[side] * pulls[side];
        }
        int64_t score = fits ? (likeness >> 8) * group->boosts[waiting[i]] : -1;
        if (score > highest) highest = score, best = (int64_t)i;
    }
    return best;
}

static size_t one_by_one(const Group *group) {
    int64_t *waiting = group->scratch, room[MOST_LIMITS], at;
    size_t left = group->records, count = 0;
    for (size_t record = 0; record < left; record++) waiting[record] = (int64_t)record;
    while (left) {
        memcpy(room, group->limits, group->width * sizeof *room);
        count++;
        while (left && left + count > group->least && (at = likest(group, waiting, left, room)) >= 0) {
            size_t record = (size_t)waiting[at];
            for (size_t side = 0; side < group->width; side++)
                room[side] -= group->sizes[record * group->width + side];
            group->places[record] = (int64_t)count - 1;
            memmove(waiting + 1, waiting, (size_t)at * sizeof *waiting);
            waiting++, left--;
        }
    }
    return count;
}

enum { SIZES, BOOSTS, LIMITS, EDGES, COUNTS, PLACES, VIEWS };

static bool is_in_range(const Py_buffer *views, size_t records, size_t width, size_t groups) {
    size_t lengths[] = {records * width, records, width, groups + 1, groups, records};
    if (width < 1 || width > MOST_LIMITS) return false;
    for (size_t i = 0; i < VIEWS; i++)
        if (!holds_ints(views + i, lengths[i])) return false;
    const int64_t *sizes = views[SIZES].buf, *boosts = views[BOOSTS].buf;
    const int64_t *limits = views[LIMITS].buf, *edges = views[EDGES].buf, *counts = views[COUNTS].buf;
    for (size_t side = 0; side < width; side++) {
        if (limits[side] < 1 || limits[side] > FULL) return false;
        for (size_t i = side; i < records * width; i += width)
            if (sizes[i] < 0 || sizes[i] > limits[side]) return false;
    }
    for (size_t i = 0; i < records; i++)
        if (boosts[i] < 0 || boosts[i] > MOST_BOOST) return false;
    for (size_t i = 0; i < groups; i++) {
        if (edges[i] < 0 || edges[i] > edges[i + 1] || edges[i + 1] > (int64_t)records) return false;
        if (counts[i] < 0 || counts[i] > edges[i + 1] - edges[i]) return false;
    }
    return true;
}

static void fill_groups(const Py_buffer *views, bool spreads, int64_t *scratch) {
    size_t width = (size_t)views[LIMITS].len / 8, groups = (size_t)views[COUNTS].len / 8;
    const int64_t *sizes = views[SIZES].buf, *boosts = views[BOOSTS].buf;
    const int64_t *limits = views[LIMITS].buf, *edges = views[EDGES].buf;
    int64_t *counts = views[COUNTS].buf, *places = views[PLACES].buf, weights[MOST_LIMITS];
    for (size_t side = 0; side < width; side++) weights[side] = FULL / limits[side];
    for (size_t i = 0; i < groups; i++) {
        size_t first = (size_t)edges[i], records = (size_t)edges[i + 1] - first;
        Group group = {sizes + first * width, boosts + first, limits,  weights,       records,
                       width,                 (size_t)counts[i], scratch, places + first};
        counts[i] = (int64_t)(spreads ? spread(&group) : one_by_one(&group));
    }
}

static PyObject *py_fill_packs(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer views[VIEWS];
    int spreads;
    if (!PyArg_ParseTuple(args, "y*y*y*y*pw*w*", views + SIZES, views + BOOSTS, views + LIMITS,
                          views + EDGES, &spreads, views + COUNTS, views + PLACES))
        return NULL;
    bool is_sound = is_in_range(views, (size_t)views[PLACES].len / 8, (size_t)views[LIMITS].len / 8,
                                (size_t)views[COUNTS].len / 8);
    int64_t *scratch = is_sound ? malloc((size_t)views[SIZES].len + 1) : NULL;
    if (scratch) {
        Py_BEGIN_ALLOW_THREADS
        fill_groups(views, spreads, scratch);
        Py_END_ALLOW_THREADS
    }
    release(views, VIEWS);
    if (!scratch) return is_sound ? PyErr_NoMemory() : misfit();
    free(scratch);
    Py_RETURN_NONE;
}

PyMethodDef filling_functions[] = {{"fill_packs", py_fill_packs, METH_VARARGS, NULL}, {0}};
