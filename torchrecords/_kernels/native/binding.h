/* The two Python types of the extension. */
#ifndef TORCHRECORDS_BINDING_H
#define TORCHRECORDS_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "kernels.h"

bool init_block_type(void);
/* Hands a vector's memory to a Python object with the buffer protocol, and empties the vector. */
PyObject *block_from(Vector *vector);

PyObject *make_inflater_type(void);

static inline void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

#endif
