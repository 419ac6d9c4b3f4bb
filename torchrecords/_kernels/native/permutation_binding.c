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

static PyObject *py_shuffle_in_place(PyObject *module, PyObject *args) {
    Py_buffer views[5];
    if (!PyArg_ParseTuple(args, "w*y*y*y*y*", views, views + 1, views + 2, views + 3, views + 4))
        return NULL;
    uint64_t *values = views->buf;
    size_t count = (size_t)views->len / 8;
    bool fits = holds_ints(views, count);
    Strided given[4];
    for (int i = 0; i < 4; i++) {
        given[i].at = views[i + 1].buf;
        given[i].stride = holds_ints(views + i + 1, count);
        fits = fits && (given[i].stride || holds_ints(views + i + 1, 1));
    }
    Strided sizes = given[0], keys = given[1], periods = given[2], depths = given[3];
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; fits && i < count; i++)
        fits = fits_shuffle(values[i], sizes.at[i * sizes.stride], periods.at[i * periods.stride]) &&
               depths.at[i * depths.stride] < 64;
    if (fits) shuffle_in_place(values, count, sizes, keys, periods, depths);
    Py_END_ALLOW_THREADS
    release(views, 5);
    return fits ? Py_BuildValue("") : misfit();
}

static PyObject *py_mix_in_place(PyObject *module, PyObject *args) {
    Py_buffer views[3];
    if (!PyArg_ParseTuple(args, "w*y*y*", views, views + 1, views + 2)) return NULL;
    const uint64_t *sizes = views[1].buf;
    size_t left = (size_t)views->len / 8, groups = (size_t)views[1].len / 8;
    bool fits = holds_ints(views, left) && holds_ints(views + 1, groups);
    fits = fits && holds_ints(views + 2, groups);
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; fits && i < groups; left -= sizes[i++]) fits = sizes[i] <= left;
    if (fits && !left) mix_in_place(views->buf, sizes, views[2].buf, groups);
    Py_END_ALLOW_THREADS
    release(views, 3);
    return fits && !left ? Py_BuildValue("") : misfit();
}

PyMethodDef permutation_functions[] = {
    {"mix_in_place", py_mix_in_place, METH_VARARGS, NULL},
    {"shuffle_in_place", py_shuffle_in_place, METH_VARARGS, NULL},
    {"permute_in_place", py_permute_in_place, METH_VARARGS, NULL},
    {0},
};
