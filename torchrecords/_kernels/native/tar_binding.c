/* The Python face of tar.c. */
#include "binding.h"
#include "tar.h"

static PyObject *py_walk_members(PyObject *module, PyObject *args) {
    Py_buffer views[6], *members = views + 3, *names = views + 4, *stops = views + 5;
    if (!PyArg_ParseTuple(args, "y*y*y*w*w*w*", views, views + 1, views + 2, members, names, stops))
        return NULL;
    Span data = span_of(views);
    Ranges ranges;
    int64_t total = check_ranges(&ranges, NULL, views + 1, views + 2, &data, 1);
    bool fits = total >= 0 && names->len >= total && holds_ints(stops, 2 * ranges.count) &&
                holds_ints(members, (size_t)(total / TAR_BLOCK) * (sizeof(TarMember) / 8));
    TarListing listing = {members->buf, names->buf, 0, 0};
    PyThreadState *released = total >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    for (size_t i = 0; fits && i < ranges.count; i++) {
        int64_t start = ranges.start[i], end = start + ranges.size[i];
        ((TarStop *)stops->buf)[i] = walk_members(data.at, start, end, (int64_t)i, &listing);
    }
    if (released) PyEval_RestoreThread(released);
    release(views, 6);
    return fits ? PyLong_FromLongLong(listing.count) : misfit();
}

PyMethodDef tar_functions[] = {
    {"walk_members", py_walk_members, METH_VARARGS, NULL},
    {0},
};
