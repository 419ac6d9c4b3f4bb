/* Block: memory that a kernel allocated without the GIL, lent to NumPy without a copy. */
#include "binding.h"

typedef struct {
    PyObject_HEAD
    Vector vector;
} Block;

static PyTypeObject *block_type;

static int lend(PyObject *self, Py_buffer *view, int flags) {
    static int64_t nothing;
    Vector *vector = &((Block *)self)->vector;
    void *data = vector->data ? (void *)vector->data : &nothing;
    return PyBuffer_FillInfo(view, self, data, (Py_ssize_t)vector->size, 0, flags);
}

static void dealloc(PyObject *self) {
    free(((Block *)self)->vector.data);
    free_instance(self);
}

bool init_block_type(void) {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, lend}, {Py_tp_dealloc, dealloc}, {0, NULL}};
    static PyType_Spec spec = {"torchrecords._kernels._native.Block", sizeof(Block), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    block_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return block_type != NULL;
}

PyObject *block_from(Vector *vector) {
    Block *block = PyObject_New(Block, block_type);
    if (!block) return NULL;
    block->vector = *vector;
    *vector = (Vector){0};
    return (PyObject *)block;
}
