/* The Python face of frames.c. */
#include "binding.h"

static PyObject *py_walk_frames(PyObject *module, PyObject *args) {
    Py_buffer views[2], *data = views, *starts = views + 1;
    if (!PyArg_ParseTuple(args, "y*w*", data, starts)) return NULL;
    size_t capacity = (size_t)starts->len / 8, count = 0;
    int64_t stop = 0;
    bool fits = holds_ints(starts, capacity);
    Py_BEGIN_ALLOW_THREADS
    if (fits) count = walk_frames(span_of(data), starts->buf, capacity, &stop);
    Py_END_ALLOW_THREADS
    release(views, 2);
    return fits ? Py_BuildValue("nL", (Py_ssize_t)count, (long long)stop) : misfit();
}

static PyObject *py_find_header(PyObject *module, PyObject *args) {
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    int64_t found;
    Py_BEGIN_ALLOW_THREADS
    found = find_header(span_of(&data));
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return PyLong_FromLongLong(found);
}

static PyObject *py_seal_frames(PyObject *module, PyObject *args) {
    Py_buffer views[2], *frames = views, *sizes = views + 1;
    if (!PyArg_ParseTuple(args, "w*y*", frames, sizes)) return NULL;
    Ranges ranges;
    int64_t wrong = -1;
    bool fits = check_ranges(&ranges, NULL, sizes, sizes, NULL, 1) == frames->len;
    PyThreadState *released = frames->len >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    if (fits) wrong = seal_frames(frames->buf, ranges.size, ranges.count);
    if (released) PyEval_RestoreThread(released);
    release(views, 2);
    return fits ? PyLong_FromLongLong(wrong) : misfit();
}

PyMethodDef frames_functions[] = {
    {"walk_frames", py_walk_frames, METH_VARARGS, NULL},
    {"find_header", py_find_header, METH_VARARGS, NULL},
    {"seal_frames", py_seal_frames, METH_VARARGS, NULL},
    {0},
};
