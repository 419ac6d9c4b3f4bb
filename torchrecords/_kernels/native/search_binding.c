/* The Python face of search.c. */
#include "binding.h"

static PyObject *py_search_sorted(PyObject *module, PyObject *args) {
    Py_buffer views[3], *edges = views, *values = views + 1, *out = views + 2;
    if (!PyArg_ParseTuple(args, "y*y*w*", edges, values, out)) return NULL;
    size_t size = (size_t)edges->len / 8, count = (size_t)values->len / 8;
    bool fits = holds_ints(edges, size) && holds_ints(values, count) && holds_ints(out, count);
    PyThreadState *released = values->len >= WORTH_RELEASING / 8 ? PyEval_SaveThread() : NULL;
    if (fits) search_sorted(edges->buf, size, values->buf, count, out->buf);
    if (released) PyEval_RestoreThread(released);
    release(views, 3);
    return fits ? Py_BuildValue("") : misfit();
}

PyMethodDef search_functions[] = {
    {"search_sorted", py_search_sorted, METH_VARARGS, NULL},
    {0},
};
