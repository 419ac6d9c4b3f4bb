/* The Python face of the kernels: borrows buffers, checks every range against them, and calls the
 * loops without the GIL. Arrays of integers are contiguous int64. */
#include "binding.h"

/* Under this many bytes, a loop takes less time than handing the GIL over and getting it back. */
#define WORTH_RELEASING (64 << 10)

static PyObject *misfit(void) {
    PyErr_SetString(PyExc_ValueError, "a range or an array does not fit its buffer");
    return NULL;
}

static Span span_of(const Py_buffer *view) {
    return (Span){view->buf, (const uint8_t *)view->buf + view->len};
}

static void release(Py_buffer *views, size_t count) {
    for (size_t i = 0; i < count; i++) PyBuffer_Release(&views[i]);
}

static bool holds_ints(const Py_buffer *view, size_t count) {
    return (size_t)view->len == count * 8 && (count == 0 || (uintptr_t)view->buf % 8 == 0);
}

/* Ranges in several sources (or in one, if `source` is NULL) whose extents are in `limits` (or
 * unknown, if that is NULL). Returns their total size, or -1 if any is out of bounds. */
static int64_t check_ranges(Ranges *ranges, const Py_buffer *source, const Py_buffer *start,
                            const Py_buffer *size, const Span *limits, size_t sources) {
    size_t count = (size_t)start->len / 8;
    if (!holds_ints(start, count) || !holds_ints(size, count)) return -1;
    if (source && !holds_ints(source, count)) return -1;
    *ranges = (Ranges){source ? source->buf : NULL, start->buf, size->buf, NULL, count};
    int64_t total = 0, end;
    for (size_t i = 0; i < count; i++) {
        uint64_t which = source ? (uint64_t)ranges->source[i] : 0;
        if (which >= sources || ranges->start[i] < 0 || ranges->size[i] < 0 ||
            __builtin_add_overflow(ranges->start[i], ranges->size[i], &end) ||
            __builtin_add_overflow(total, ranges->size[i], &total) ||
            (limits && (uint64_t)end > span_size(limits[which])))
            return -1;
    }
    return total;
}

/* As check_ranges, for the arguments (which, starts, sizes, targets, out). */
static bool check_gather(Ranges *ranges, const Py_buffer *views, const Span *limits, size_t sources) {
    Span out = span_of(views + 4);
    if (check_ranges(ranges, NULL, views + 3, views + 2, &out, 1) < 0 ||
        check_ranges(ranges, views, views + 1, views + 2, limits, sources) < 0)
        return false;
    ranges->target = views[3].buf;
    return true;
}

/* Frames */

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

/* Ranges */

static PyObject *py_read_ranges(PyObject *module, PyObject *args) {
    Py_buffer views[6], *out = views + 4, *files = views + 5;
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*w*", files, views, views + 1, views + 2, views + 3, out))
        return NULL;
    Ranges ranges;
    size_t count = (size_t)files->len / sizeof(OpenFile);
    bool fits = holds_ints(files, count * 3) && check_gather(&ranges, views, NULL, count);
    int64_t failed = -1;
    int error = 0;
    Py_BEGIN_ALLOW_THREADS
    if (fits) failed = read_ranges(files->buf, ranges, out->buf, &error);
    Py_END_ALLOW_THREADS
    release(views, 6);
    return fits ? Py_BuildValue("Li", (long long)failed, error) : misfit();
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

/* Permutation */

static PyObject *py_permute_in_place(PyObject *module, PyObject *args) {
    Py_buffer views[2], *key = views + 1;
    long long size;
    if (!PyArg_ParseTuple(args, "w*Ly*", views, &size, key)) return NULL;
    uint64_t *values = views->buf;
    size_t count = (size_t)views->len / 8;
    bool fits = holds_ints(views, count) && holds_ints(key, ROUNDS) && size > 0;
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; fits && i < count; i++) fits = values[i] < (uint64_t)size;
    if (fits) permute_in_place(values, count, (uint64_t)size, key->buf);
    Py_END_ALLOW_THREADS
    release(views, 2);
    return fits ? Py_BuildValue("") : misfit();
}

/* Examples */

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

static PyObject *py_parse_examples(PyObject *module, PyObject *args) {
    Py_buffer views[3];
    PyObject *wanted, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*y*y*O!", views, views + 1, views + 2, &PyTuple_Type, &wanted))
        return NULL;
    Span data = span_of(views);
    Ranges records;
    size_t width = (size_t)PyTuple_Size(wanted), failed = 0;
    Column *columns = PyMem_Calloc(width + 1, sizeof *columns);
    if (!columns) {
        PyErr_NoMemory();
    } else if (check_ranges(&records, NULL, views + 1, views + 2, &data, 1) < 0) {
        misfit();
    } else if (describe_columns(wanted, columns, width, records.count)) {
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = parse_examples(data.at, records, columns, width, &failed);
        Py_END_ALLOW_THREADS
        result = outcome == PARSED      ? export_columns(columns, width)
                 : outcome == MALFORMED ? PyLong_FromSize_t(failed)
                                        : PyErr_NoMemory();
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

static PyMethodDef functions[] = {
    {"walk_frames", py_walk_frames, METH_VARARGS, NULL},
    {"find_header", py_find_header, METH_VARARGS, NULL},
    {"seal_frames", py_seal_frames, METH_VARARGS, NULL},
    {"read_ranges", py_read_ranges, METH_VARARGS, NULL},
    {"copy_ranges", py_copy_ranges, METH_VARARGS, NULL},
    {"split_bytes", py_split_bytes, METH_VARARGS, NULL},
    {"permute_in_place", py_permute_in_place, METH_VARARGS, NULL},
    {"parse_examples", py_parse_examples, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1,
                                     .m_methods = functions};
    init_frames();
    init_varints();
    PyObject *module = init_block_type() ? PyModule_Create(&definition) : NULL;
    PyObject *inflater = module ? make_inflater_type() : NULL;
    if (!inflater || PyModule_AddObjectRef(module, "BlockInflater", inflater) < 0) Py_CLEAR(module);
    Py_XDECREF(inflater);
    return module;
}
