/* The Python face of resize.c. */
#include "binding.h"
#include "resize.h"

static bool as_pixels(const Py_buffer *view, Pixels *pixels) {
    if (view->ndim != 3 || strlen(view->format) != 1 || !strchr("BHf", *view->format)) return false;
    const Py_ssize_t *shape = view->shape, *strides = view->strides, size = view->itemsize;
    *pixels = (Pixels){view->buf, strides[0], shape[0], shape[1], shape[2], size};
    return view->len > 0 && shape[0] <= LONGEST_SIDE && shape[1] <= LONGEST_SIDE &&
           shape[2] <= MOST_CHANNELS && (shape[2] == 1 || strides[2] == size) &&
           (shape[1] == 1 || strides[1] == shape[2] * size) &&
           ((uintptr_t)view->buf | strides[0]) % size == 0;
}

static PyObject *resize_views(const Py_buffer *views) {
    Pixels in, out;
    if (!as_pixels(views, &in) || !as_pixels(views + 1, &out) || in.channels != out.channels ||
        in.sample_size != out.sample_size)
        return misfit();
    PyThreadState *released =
        views[0].len + views[1].len >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    bool done = resize_pixels(&in, &out);
    if (released) PyEval_RestoreThread(released);
    return done ? Py_BuildValue("") : PyErr_NoMemory();
}

static PyObject *py_resize_pixels(PyObject *module, PyObject *args) {
    PyObject *in, *out, *result = NULL;
    Py_buffer views[2] = {0};
    if (PyArg_ParseTuple(args, "OO", &in, &out) &&
        PyObject_GetBuffer(in, views, PyBUF_RECORDS_RO) == 0 &&
        PyObject_GetBuffer(out, views + 1, PyBUF_RECORDS) == 0)
        result = resize_views(views);
    release(views, 2);
    return result;
}

PyMethodDef resize_functions[] = {
    {"resize_pixels", py_resize_pixels, METH_VARARGS, NULL},
    {0},
};
