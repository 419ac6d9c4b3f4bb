/* The Python face of examples.c. */
#include "binding.h"

/* The keys stay in `wanted`, a tuple of tuples that nobody can change while the GIL is released. */
static bool describe_columns(PyObject *wanted, Column *columns, size_t width, size_t records) {
    for (size_t i = 0; i < width; i++) {
        Column *column = &columns[i];
        PyObject *key;
        Py_ssize_t each;
        if (!PyArg_ParseTuple(PyTuple_GetItem(wanted, (Py_ssize_t)i), "iSin", &column->section, &key,
                              &column->kind, &each))
            return false;
        if (column->section < CONTEXT || column->section > FEATURE_LISTS ||
            column->kind < BYTES_LIST || column->kind > INT64_LIST)
            return misfit() != NULL;
        column->key.at = (const uint8_t *)PyBytes_AsString(key);
        column->key.end = column->key.at + PyBytes_Size(key);
        column->expected = (size_t)each * records;
    }
    return true;
}

static PyObject *export_columns(Column *columns, size_t width) {
    PyObject *list = PyList_New((Py_ssize_t)width);
    for (size_t i = 0; list && i < width; i++) {
        PyObject *item = Py_BuildValue("NNN", block_from(&columns[i].values),
                                       block_from(&columns[i].counts), block_from(&columns[i].steps));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static bool add_sections(PyObject *set, size_t bits) {
    for (int section = CONTEXT; section <= FEATURE_LISTS; section++) {
        if (!(bits & (size_t)section)) continue;
        PyObject *number = PyLong_FromLong(section);
        bool added = number && PySet_Add(set, number) == 0;
        Py_XDECREF(number);
        if (!added) return false;
    }
    return true;
}

static PyObject *py_parse_examples(PyObject *module, PyObject *args) {
    Py_buffer views[3];
    PyObject *wanted, *others = NULL, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*y*y*O!|O!", views, views + 1, views + 2, &PyTuple_Type, &wanted,
                          &PySet_Type, &others))
        return NULL;
    Span data = span_of(views);
    Ranges records;
    size_t width = (size_t)PyTuple_Size(wanted), report = 0;
    Column *columns = PyMem_Calloc(width + 1, sizeof *columns);
    if (!columns) {
        PyErr_NoMemory();
    } else if (check_ranges(&records, NULL, views + 1, views + 2, &data, 1) < 0) {
        misfit();
    } else if (describe_columns(wanted, columns, width, records.count)) {
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = parse_examples(data, records, columns, width, &report);
        Py_END_ALLOW_THREADS
        result = outcome == PARSED      ? export_columns(columns, width)
                 : outcome == MALFORMED ? PyLong_FromSize_t(report)
                                        : PyErr_NoMemory();
        if (result && outcome == PARSED && others && !add_sections(others, report)) Py_CLEAR(result);
    }
    for (size_t i = 0; columns && i < width; i++) {
        free(columns[i].values.data);
        free(columns[i].counts.data);
        free(columns[i].steps.data);
    }
    PyMem_Free(columns);
    release(views, 3);
    return result;
}

PyMethodDef examples_functions[] = {
    {"parse_examples", py_parse_examples, METH_VARARGS, NULL},
    {0},
};
