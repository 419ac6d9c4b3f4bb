/* BlockInflater: zlib's inflate, stopping at the end of each deflate block, which Python's zlib
 * cannot do. An instance serves one stream on one thread. */
#include "binding.h"

#include <zlib.h>

#define STREAM_END (-2)
#define MID_BLOCK (-1)

typedef struct {
    PyObject_HEAD
    z_stream stream;
} Inflater;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    int window_bits;
    if (!PyArg_ParseTuple(args, "i", &window_bits)) return NULL;
    Inflater *self = (Inflater *)PyType_GenericAlloc(type, 0);
    if (self && inflateInit2(&self->stream, window_bits) != Z_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

static void dealloc(PyObject *self) {
    inflateEnd(&((Inflater *)self)->stream);
    free_instance(self);
}

static PyObject *result_of(z_stream *stream, int status, const uint8_t *out, Py_ssize_t fed) {
    if (status == Z_MEM_ERROR) return PyErr_NoMemory();
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return PyErr_Format(PyExc_ValueError, "%s", stream->msg ? stream->msg : "invalid stream");
    /* data_type: 128 between blocks, 64 from the last block on, and the unread bits of a byte. */
    int state = (stream->data_type & 192) == 128 ? stream->data_type & 7 : MID_BLOCK;
    return Py_BuildValue("y#ni", out, (Py_ssize_t)(stream->next_out - out),
                         fed - (Py_ssize_t)stream->avail_in,
                         status == Z_STREAM_END ? STREAM_END : state);
}

static PyObject *step(PyObject *self, PyObject *args) {
    z_stream *stream = &((Inflater *)self)->stream;
    Py_buffer data;
    int limit, status;
    if (!PyArg_ParseTuple(args, "y*i", &data, &limit)) return NULL;
    uint8_t *out = limit > 0 ? malloc((size_t)limit) : NULL;
    PyObject *result;
    if (out) {
        Py_ssize_t fed = data.len < INT_MAX ? data.len : INT_MAX;
        stream->next_in = data.buf, stream->avail_in = (uInt)fed;
        stream->next_out = out, stream->avail_out = (uInt)limit;
        Py_BEGIN_ALLOW_THREADS
        status = inflate(stream, Z_BLOCK);
        Py_END_ALLOW_THREADS
        result = result_of(stream, status, out, fed);
    } else {
        result = PyErr_NoMemory();
    }
    free(out);
    PyBuffer_Release(&data);
    return result;
}

PyObject *make_inflater_type(void) {
    static PyMethodDef methods[] = {{"inflate", step, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0, NULL}};
    static PyType_Spec spec = {"torchrecords._kernels._native.BlockInflater", sizeof(Inflater), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return PyType_FromSpec(&spec);
}
