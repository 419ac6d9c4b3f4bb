/* The Python face of large.c. */
#include "binding.h"
#include "large.h"

/* A dict with a new bytes object for each large value, yet to be filled, by its start in `out`. */
static PyObject *make_room(Ranges frames, LargeValue *values) {
    PyObject *objects = PyDict_New();
    for (size_t i = 0; objects && i < frames.count; i++) {
        if (!values[i].size) continue;
        PyObject *start = PyLong_FromLongLong(frames.target[i] + values[i].start);
        PyObject *object = start ? PyBytes_FromStringAndSize(NULL, values[i].size) : NULL;
        /* Frames that overlap could share a start, and one object would free the other. */
        bool is_taken = object && PyDict_Contains(objects, start);
        if (is_taken) misfit();
        if (object && !is_taken && PyDict_SetItem(objects, start, object) == 0)
            values[i].into = (uint8_t *)PyBytes_AsString(object);
        else
            Py_CLEAR(objects);
        Py_XDECREF(start);
        Py_XDECREF(object);
    }
    return objects;
}

static PyObject *read_large(const OpenFile *files, size_t count, Ranges frames, uint8_t *out,
                            Span path, bool verify, LargeValue *values) {
    bool is_well = !verify || can_check_large();
    Py_BEGIN_ALLOW_THREADS
    is_well = is_well && find_large_values(files, frames, out, path, values);
    Py_END_ALLOW_THREADS
    if (!is_well) return Py_BuildValue("");
    PyObject *objects = make_room(frames, values);
    if (!objects) return NULL;
    int error;
    Py_BEGIN_ALLOW_THREADS
    is_well = read_large_values(files, frames, out, verify, values);
    for (size_t i = 0; is_well && i < count; i++) is_well = is_unchanged(&files[i], &error);
    Py_END_ALLOW_THREADS
    if (is_well) return objects;
    Py_DECREF(objects);
    return Py_BuildValue("");
}

static PyObject *py_read_large_frames(PyObject *module, PyObject *args) {
    Py_buffer views[7], *out = views + 4, *table = views + 5, *path = views + 6;
    int verify;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*w*y*p", table, views, views + 1, views + 2, views + 3, out,
                          path, &verify))
        return NULL;
    Ranges frames;
    size_t count = (size_t)table->len / sizeof(OpenFile);
    LargeValue *values = PyMem_Calloc((size_t)views->len / 8 + 1, sizeof *values);
    PyObject *result;
    if (!values)
        result = PyErr_NoMemory();
    else if (!holds_ints(table, count * 3) || !check_gather(&frames, views, NULL, count))
        result = misfit();
    else
        result = read_large(table->buf, count, frames, out->buf, span_of(path), verify, values);
    PyMem_Free(values);
    release(views, 7);
    return result;
}

PyMethodDef large_functions[] = {
    {"read_large_frames", py_read_large_frames, METH_VARARGS, NULL},
    {0},
};
