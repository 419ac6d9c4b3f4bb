/* The Python face of chunks.c, and of the varints that list a chunk's sizes. */
#include "binding.h"
#include "chunks.h"

static PyObject *py_unwrap_chunks(PyObject *module, PyObject *args) {
    Py_buffer views[5], *offsets = views + 3, *table = views + 4;
    int verify;
    if (!PyArg_ParseTuple(args, "w*y*y*y*pw*", views, views + 1, views + 2, offsets, &verify, table))
        return NULL;
    Span data = span_of(views);
    Ranges ranges;
    int64_t total = check_ranges(&ranges, NULL, views + 1, views + 2, &data, 1);
    bool fits = total >= 0 && holds_ints(offsets, ranges.count) &&
                holds_ints(table, ranges.count * sizeof(Chunk) / 8);
    PyThreadState *released = total >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    if (fits) unwrap_chunks(views->buf, ranges, offsets->buf, verify, table->buf);
    if (released) PyEval_RestoreThread(released);
    release(views, 5);
    return fits ? Py_BuildValue("") : misfit();
}

static PyObject *py_read_varints(PyObject *module, PyObject *args) {
    Py_buffer views[2], *out = views + 1;
    if (!PyArg_ParseTuple(args, "y*w*", views, out)) return NULL;
    bool fits = holds_ints(out, (size_t)views->len + VARINT_SLACK);
    int64_t count = fits ? decode_varints(span_of(views), out->buf) : 0;
    release(views, 2);
    return fits ? PyLong_FromLongLong(count) : misfit();
}

PyMethodDef chunks_functions[] = {
    {"read_varints", py_read_varints, METH_VARARGS, NULL},
    {"unwrap_chunks", py_unwrap_chunks, METH_VARARGS, NULL},
    {0},
};
