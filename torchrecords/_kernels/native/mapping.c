/* Mapping: the Python face of a Region. Unlike Python's mmap before 3.13, it holds no descriptor. */
#include "binding.h"

typedef struct {
    PyObject_HEAD
    Region *region;
} Mapping;

static PyTypeObject *mapping_type;

Region *region_of(PyObject *object) {
    return Py_TYPE(object) == mapping_type ? ((Mapping *)object)->region : NULL;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    int descriptor;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "in", &descriptor, &size)) return NULL;
    Region *region = map_region(descriptor, (size_t)size);
    if (!region) return PyErr_SetFromErrno(PyExc_OSError);
    Mapping *self = PyObject_New(Mapping, type);
    if (self)
        self->region = region;
    else
        unmap_region(region);
    return (PyObject *)self;
}

static void dealloc(PyObject *self) {
    unmap_region(region_of(self));
    free_instance(self);
}

static int lend(PyObject *self, Py_buffer *view, int flags) {
    const Region *region = region_of(self);
    void *start = (void *)region_start(region);
    return PyBuffer_FillInfo(view, self, start, (Py_ssize_t)region_size(region), 1, flags);
}

static PyObject *get_torn(PyObject *self, void *closure) {
    return PyBool_FromLong(is_torn(region_of(self)));
}

static PyObject *guard(PyObject *nothing, PyObject *arguments) {
    guard_regions();
    return Py_BuildValue("");
}

PyObject *make_mapping_type(void) {
    static PyMethodDef methods[] = {{"guard", guard, METH_NOARGS | METH_STATIC, NULL}, {0}};
    static PyGetSetDef attributes[] = {{.name = "torn", .get = get_torn}, {0}};
    static PyType_Slot slots[] = {{Py_tp_new, create},      {Py_tp_dealloc, dealloc},
                                  {Py_bf_getbuffer, lend},  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes}, {0, NULL}};
    static PyType_Spec spec = {"torchrecords._kernels._native.Mapping", sizeof(Mapping), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    mapping_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return Py_XNewRef((PyObject *)mapping_type);
}
