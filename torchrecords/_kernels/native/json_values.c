/* Loops over the lists and dicts that a JSON library returned. They need the GIL, and run no Python
 * code, so the values cannot change beneath them. */
#include "binding.h"

#define MOST_LEVELS 1000 /* Bounds the recursion. */

static bool copy_number(PyObject *item, bool as_float, void *out) {
    if (PyLong_CheckExact(item)) {
        int overflow;
        long long value = PyLong_AsLongLongAndOverflow(item, &overflow);
        if (as_float) *(double *)out = (double)value;
        else *(int64_t *)out = value;
        return !overflow;
    }
    if (!as_float || !PyFloat_CheckExact(item)) return false;
    *(double *)out = PyFloat_AsDouble(item);
    return true;
}

/* The number of items in all the lists, or -1 if one is no list. */
static Py_ssize_t count_items(PyObject *lists) {
    Py_ssize_t total = 0;
    for (Py_ssize_t i = 0; i < PyList_Size(lists); i++) {
        PyObject *list = PyList_GetItem(lists, i);
        if (!PyList_Check(list)) return -1;
        total += PyList_Size(list);
    }
    return total;
}

static bool copy_numbers(PyObject *lists, bool as_floats, uint8_t *out) {
    for (Py_ssize_t i = 0; i < PyList_Size(lists); i++) {
        PyObject *list = PyList_GetItem(lists, i);
        for (Py_ssize_t j = 0, size = PyList_Size(list); j < size; j++, out += 8)
            if (!copy_number(PyList_GetItem(list, j), as_floats, out)) return false;
    }
    return true;
}

static PyObject *py_copy_numbers(PyObject *module, PyObject *args) {
    PyObject *lists;
    Py_buffer out;
    int as_floats;
    if (!PyArg_ParseTuple(args, "O!w*p", &PyList_Type, &lists, &out, &as_floats)) return NULL;
    Py_ssize_t total = count_items(lists);
    bool fits = total >= 0 && holds_ints(&out, (size_t)total);
    bool copied = fits && copy_numbers(lists, as_floats, out.buf);
    PyBuffer_Release(&out);
    return fits ? PyBool_FromLong(copied) : misfit();
}

static bool is_nested(PyObject *value) {
    return PyList_CheckExact(value) || PyDict_CheckExact(value);
}

static bool is_too_deep(PyObject *nested, int most) {
    if (!most) return true;
    PyObject *item;
    if (PyDict_CheckExact(nested)) {
        for (Py_ssize_t at = 0; PyDict_Next(nested, &at, NULL, &item);)
            if (is_nested(item) && is_too_deep(item, most - 1)) return true;
        return false;
    }
    for (Py_ssize_t at = 0, size = PyList_Size(nested); at < size; at++) {
        item = PyList_GetItem(nested, at);
        if (is_nested(item) && is_too_deep(item, most - 1)) return true;
    }
    return false;
}

static PyObject *py_find_too_deep(PyObject *module, PyObject *args) {
    PyObject *values;
    int most;
    if (!PyArg_ParseTuple(args, "O!i", &PyList_Type, &values, &most)) return NULL;
    if (most < 0 || most > MOST_LEVELS) return misfit();
    for (Py_ssize_t at = 0; at < PyList_Size(values); at++) {
        PyObject *value = PyList_GetItem(values, at);
        if (is_nested(value) && is_too_deep(value, most)) return PyLong_FromSsize_t(at);
    }
    return PyLong_FromLong(-1);
}

PyMethodDef json_values_functions[] = {
    {"copy_numbers", py_copy_numbers, METH_VARARGS, NULL},
    {"find_too_deep", py_find_too_deep, METH_VARARGS, NULL},
    {0},
};
