/* The Python face of permutation.c. */
#include "binding.h"

static PyObject *py_permute_in_place(PyObject *module, PyObject *args) {
    Py_buffer views[2], *key = views + 1;
    long long size;
    if (!PyArg_ParseTuple(args, "w*Ly*", views, &size, key)) return NULL;
    uint64_t *values = views->buf;
    size_t count = (size_t)views->len / 8;
    bool fits = holds_ints(views, count) && holds_ints(key, ROUNDS) && size > 0;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; fits && i < count; i++) fits = values[i] < (uint64_t)size;
    if (fits) permute_in_place(values, count, (uint64_t)size, key->buf);
    Py_END_ALLOW_THREADS
    release(views, 2);
    return fits ? Py_BuildValue("") : misfit();
}

PyMethodDef permutation_functions[] = {
    {"permute_in_place", py_permute_in_place, METH_VARARGS, NULL},
    {0},
};
