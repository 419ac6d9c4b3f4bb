/* The Python face of packing.c. */
#include "binding.h"

static bool check_lengths(Lengths *lengths, const Py_buffer *view, long long capacity, int method) {
    *lengths = (Lengths){view->buf, (size_t)view->len / 8, capacity, method};
    if (!holds_ints(view, lengths->count) || method < WHOLE || method > BUCKETS) return false;
    if (capacity < 1 || capacity > (method == WHOLE ? 1ll << 22 : 1ll << 31)) return false;
    uint64_t limit = method == SPLIT ? 1ull << 40 : (uint64_t)capacity, above = 0;
    for (size_t i = 0; i < lengths->count; i++) above |= (uint64_t)lengths->values[i] > limit;
    return !above;
}

static PyObject *py_plan_groups(PyObject *module, PyObject *args) {
    Py_buffer views[3], *ends = views + 1, *counts = views + 2;
    long long capacity;
    int method;
    if (!PyArg_ParseTuple(args, "y*Liw*w*", views, &capacity, &method, ends, counts)) return NULL;
    Lengths lengths;
    size_t groups = 0;
    uint64_t *scratch = NULL;
    bool fits;
    Py_BEGIN_ALLOW_THREADS
    fits = check_lengths(&lengths, views, capacity, method) && lengths.count <= MOST_RECORDS &&
           holds_ints(ends, lengths.count) && holds_ints(counts, lengths.count);
    if (fits) scratch = malloc((2 * lengths.count + 1) * sizeof *scratch);
    if (scratch) groups = plan_groups(lengths, scratch, ends->buf, counts->buf);
    Py_END_ALLOW_THREADS
    release(views, 3);
    PyObject *result = !fits ? misfit() : scratch ? PyLong_FromSize_t(groups) : PyErr_NoMemory();
    free(scratch);
    return result;
}

/* The size of the largest group, or -1 if the edges do not cut `count` records into groups. */
static int64_t check_edges(const Py_buffer *view, size_t groups, size_t count) {
    const int64_t *edges = view->buf;
    if (!holds_ints(view, groups + 1) || edges[0] != 0) return -1;
    int64_t largest = 0;
    for (size_t i = 0; i < groups; i++) {
        if (edges[i + 1] < edges[i] || edges[i + 1] > (int64_t)count) return -1;
        if (edges[i + 1] - edges[i] > largest) largest = edges[i + 1] - edges[i];
    }
    return largest <= MOST_RECORDS ? largest : -1;
}

static PyObject *py_arrange_groups(PyObject *module, PyObject *args) {
    Py_buffer views[5], *edges = views + 1, *counts = views + 2, *salts = views + 3, *out = views + 4;
    long long capacity;
    int method;
    if (!PyArg_ParseTuple(args, "y*y*y*y*Liw*", views, edges, counts, salts, &capacity, &method, out))
        return NULL;
    Lengths lengths;
    size_t groups = (size_t)counts->len / 8;
    int64_t largest = -1, failed = -1;
    uint64_t *scratch = NULL;
    Py_BEGIN_ALLOW_THREADS
    if (check_lengths(&lengths, views, capacity, method) && holds_ints(counts, groups) &&
        holds_ints(salts, groups) && holds_ints(out, lengths.count))
        largest = check_edges(edges, groups, lengths.count);
    if (largest >= 0) scratch = malloc((2 * (size_t)largest + 1) * sizeof *scratch);
    if (scratch)
        failed = arrange_groups(lengths, scratch, edges->buf, counts->buf, salts->buf, groups, out->buf);
    Py_END_ALLOW_THREADS
    release(views, 5);
    PyObject *result = largest < 0 ? misfit() : scratch ? PyLong_FromLongLong(failed) : PyErr_NoMemory();
    free(scratch);
    return result;
}

PyMethodDef packing_functions[] = {
    {"plan_groups", py_plan_groups, METH_VARARGS, NULL},
    {"arrange_groups", py_arrange_groups, METH_VARARGS, NULL},
    {0},
};
