/* The Python face of ranges.c. */
#include "binding.h"

/* The regions stay mapped while the GIL is released, as nobody can change the tuple. */
static const Region **regions_in(PyObject *mappings, size_t count) {
    const Region **regions = PyMem_Calloc(count + 1, sizeof *regions);
    size_t given = mappings ? (size_t)PyTuple_Size(mappings) : 0;
    for (size_t i = 0; regions && i < count && i < given; i++)
        regions[i] = region_of(PyTuple_GetItem(mappings, (Py_ssize_t)i));
    return regions;
}

static PyObject *py_read_ranges(PyObject *module, PyObject *args) {
    Py_buffer views[6], *out = views + 4, *table = views + 5;
    PyObject *mappings = NULL, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*w*|O!", table, views, views + 1, views + 2, views + 3, out,
                          &PyTuple_Type, &mappings))
        return NULL;
    Ranges ranges;
    size_t count = (size_t)table->len / sizeof(OpenFile);
    const Region **regions = regions_in(mappings, count);
    if (!regions) {
        PyErr_NoMemory();
    } else if (!holds_ints(table, count * 3) || !check_gather(&ranges, views, NULL, count)) {
        misfit();
    } else {
        OpenFiles files = {table->buf, regions, count};
        int64_t failed;
        int error;
        Py_BEGIN_ALLOW_THREADS
        failed = read_ranges(files, ranges, out->buf, &error);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("Li", (long long)failed, error);
    }
    PyMem_Free(regions);
    release(views, 6);
    return result;
}

static PyObject *py_copy_ranges(PyObject *module, PyObject *args) {
    PyObject *list, *result = NULL;
    Py_buffer views[5], *out = views + 4;
    if (!PyArg_ParseTuple(args, "O!y*y*y*y*w*", &PyList_Type, &list, views, views + 1, views + 2,
                          views + 3, out))
        return NULL;
    size_t count = (size_t)PyList_Size(list), borrowed = 0;
    Py_buffer *sources = PyMem_Calloc(count + 1, sizeof *sources);
    Span *spans = PyMem_Calloc(count + 1, sizeof *spans);
    if (!sources || !spans) {
        PyErr_NoMemory();
        goto done;
    }
    for (; borrowed < count; borrowed++) {
        PyObject *source = PyList_GetItem(list, (Py_ssize_t)borrowed);
        if (!source || PyObject_GetBuffer(source, &sources[borrowed], PyBUF_SIMPLE) < 0) goto done;
        spans[borrowed] = span_of(&sources[borrowed]);
    }
    Ranges ranges;
    if (!check_gather(&ranges, views, spans, count)) {
        misfit();
        goto done;
    }
    /* Even a small copy can be slow: a source may be a mapped file that is not in memory yet. */
    Py_BEGIN_ALLOW_THREADS
    copy_ranges(spans, ranges, out->buf);
    Py_END_ALLOW_THREADS
    result = Py_BuildValue("");
done:
    release(sources, borrowed);
    release(views, 5);
    PyMem_Free(sources);
    PyMem_Free(spans);
    return result;
}

static PyObject *split_bytes(Span data, Ranges ranges, int64_t total) {
    char **targets = PyMem_Calloc(ranges.count + 1, sizeof *targets);
    PyObject *list = targets ? PyList_New((Py_ssize_t)ranges.count) : PyErr_NoMemory();
    for (size_t i = 0; list && i < ranges.count; i++) {
        PyObject *item = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)ranges.size[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
        else
            targets[i] = PyBytes_AsString(item);
    }
    PyThreadState *released = total >= WORTH_RELEASING ? PyEval_SaveThread() : NULL;
    for (size_t i = 0; list && i < ranges.count; i++)
        if (ranges.size[i]) memcpy(targets[i], data.at + ranges.start[i], (size_t)ranges.size[i]);
    if (released) PyEval_RestoreThread(released);
    PyMem_Free(targets);
    return list;
}

static PyObject *py_split_bytes(PyObject *module, PyObject *args) {
    Py_buffer views[3];
    if (!PyArg_ParseTuple(args, "y*y*y*", views, views + 1, views + 2)) return NULL;
    Span data = span_of(views);
    Ranges ranges;
    int64_t total = check_ranges(&ranges, NULL, views + 1, views + 2, &data, 1);
    PyObject *list = total < 0 ? misfit() : split_bytes(data, ranges, total);
    release(views, 3);
    return list;
}

PyMethodDef ranges_functions[] = {
    {"read_ranges", py_read_ranges, METH_VARARGS, NULL},
    {"copy_ranges", py_copy_ranges, METH_VARARGS, NULL},
    {"split_bytes", py_split_bytes, METH_VARARGS, NULL},
    {0},
};
