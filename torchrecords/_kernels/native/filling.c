/* Filling packs that have several limits at once. */
#include "binding.h"

#define FULL ((int64_t)1 << 40)
#define MOST_LIMITS 64
#define MOST_PACKS (1 << 20) /* open at a group's start */

typedef struct {
    const int64_t *limits;
    int64_t weights[MOST_LIMITS];
    size_t width;
    int64_t *loads; /* `width` for each pack */
} Packs;

/* The pack with the lowest score among those with room, or `count` if none has any. */
static size_t choose(const Packs *packs, size_t count, const int64_t *size, bool spreads) {
    size_t best = count;
    int64_t lowest = INT64_MAX;
    for (size_t pack = 0; pack < count; pack++) {
        const int64_t *load = packs->loads + pack * packs->width;
        int64_t most = 0, sum = 0;
        bool fits = true;
        for (size_t side = 0; side < packs->width; side++) {
            int64_t after = load[side] + size[side], share = after * packs->weights[side];
            fits &= after <= packs->limits[side];
            most = share > most ? share : most;
            sum += share;
        }
        int64_t score = !fits ? INT64_MAX : spreads ? most : -sum;
        if (score < lowest) lowest = score, best = pack;
    }
    return best;
}

static size_t fill(const Packs *packs, const int64_t *sizes, size_t records, size_t opened,
                   int64_t *places) {
    size_t count = opened, width = packs->width;
    memset(packs->loads, 0, (opened + records) * width * sizeof(int64_t));
    for (size_t record = 0; record < records; record++, sizes += width) {
        size_t pack = choose(packs, count, sizes, opened > 0);
        count += pack == count;
        for (size_t side = 0; side < width; side++) packs->loads[pack * width + side] += sizes[side];
        places[record] = (int64_t)pack;
    }
    return count;
}

enum { SIZES, LIMITS, EDGES, OPENED, PLACES, COUNTS, VIEWS };

/* How many packs the largest group can need, or -1 if an argument is out of range. */
static int64_t check(const Py_buffer *views, size_t records, size_t width, size_t groups) {
    size_t counts[] = {records * width, width, groups + 1, groups, records, groups};
    if (width < 1 || width > MOST_LIMITS) return -1;
    for (size_t i = 0; i < VIEWS; i++)
        if (!holds_ints(views + i, counts[i])) return -1;
    const int64_t *sizes = views[SIZES].buf, *limits = views[LIMITS].buf;
    const int64_t *edges = views[EDGES].buf, *opened = views[OPENED].buf;
    for (size_t side = 0; side < width; side++) {
        if (limits[side] < 1 || limits[side] > FULL) return -1;
        for (size_t i = side; i < records * width; i += width)
            if (sizes[i] < 0 || sizes[i] > limits[side]) return -1;
    }
    int64_t most = 0;
    for (size_t i = 0; i < groups; i++) {
        if (edges[i] < 0 || edges[i] > edges[i + 1] || edges[i + 1] > (int64_t)records) return -1;
        if (opened[i] < 0 || opened[i] > MOST_PACKS) return -1;
        int64_t packs = opened[i] + edges[i + 1] - edges[i];
        most = packs > most ? packs : most;
    }
    return most;
}

static PyObject *py_fill_packs(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer views[VIEWS];
    if (!PyArg_ParseTuple(args, "y*y*y*y*w*w*", views + SIZES, views + LIMITS, views + EDGES,
                          views + OPENED, views + PLACES, views + COUNTS))
        return NULL;
    size_t width = (size_t)views[LIMITS].len / 8, groups = (size_t)views[COUNTS].len / 8;
    int64_t most = check(views, (size_t)views[PLACES].len / 8, width, groups);
    Packs packs = {.limits = views[LIMITS].buf, .width = width};
    if (most >= 0) packs.loads = malloc(((size_t)most + 1) * width * sizeof(int64_t));
    if (packs.loads) {
        const int64_t *sizes = views[SIZES].buf, *edges = views[EDGES].buf;
        const int64_t *opened = views[OPENED].buf;
        int64_t *places = views[PLACES].buf, *counts = views[COUNTS].buf;
        for (size_t side = 0; side < width; side++) packs.weights[side] = FULL / packs.limits[side];
        Py_BEGIN_ALLOW_THREADS
        for (size_t i = 0; i < groups; i++) {
            size_t first = (size_t)edges[i], records = (size_t)edges[i + 1] - first;
            counts[i] = (int64_t)fill(&packs, sizes + first * width, records, (size_t)opened[i],
                                      places + first);
        }
        Py_END_ALLOW_THREADS
    }
    release(views, VIEWS);
    if (!packs.loads) return most < 0 ? misfit() : PyErr_NoMemory();
    free(packs.loads);
    Py_RETURN_NONE;
}

PyMethodDef filling_functions[] = {{"fill_packs", py_fill_packs, METH_VARARGS, NULL}, {0}};
