/* The Python face of highway.c. */
#include "binding.h"

static PyObject *py_hash_ranges(PyObject *module, PyObject *args) {
    Py_buffer views[4], *out = views + 3;
    if (!PyArg_ParseTuple(args, "y*y*y*w*", views, views + 1, views + 2, out)) return NULL;
    Span data = span_of(views);
    Ranges ranges;
    int64_t total = check_ranges(&ranges, NULL, views + 1, views + 2, &data, 1);
    bool fits = total >= 0 && holds_ints(out, ranges.count);
    PyThreadState *released = total >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    if (fits) hash_ranges(data.at, ranges, out->buf);
    if (released) PyEval_RestoreThread(released);
    release(views, 4);
    return fits ? Py_BuildValue("") : misfit();
}

PyMethodDef highway_functions[] = {
    {"hash_ranges", py_hash_ranges, METH_VARARGS, NULL},
    {0},
};
