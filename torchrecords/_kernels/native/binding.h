/* What the Python faces of the kernels share. Each borrows buffers, checks every range against them,
 * and calls its loop without the GIL. Arrays of integers are contiguous int64. */
#ifndef TORCHRECORDS_BINDING_H
#define TORCHRECORDS_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "kernels.h"

/* Under this many bytes, a loop takes less time than handing the GIL over and getting it back. */
#define WORTH_RELEASING (64 << 10)

static inline PyObject *misfit(void) {
    PyErr_SetString(PyExc_ValueError, "a range or an array does not fit its buffer");
    return NULL;
}

static inline Span span_of(const Py_buffer *view) {
    return (Span){view->buf, (const uint8_t *)view->buf + view->len};
}

static inline void release(Py_buffer *views, size_t count) {
    for (size_t i = 0; i < count; i++) PyBuffer_Release(&views[i]);
}

static inline bool holds_ints(const Py_buffer *view, size_t count) {
    return (size_t)view->len == count * 8 && (count == 0 || (uintptr_t)view->buf % 8 == 0);
}

/* Ranges in several sources (or in one, if `source` is NULL) whose extents are in `limits` (or
 * unknown, if that is NULL). Returns their total size, or -1 if any is out of bounds. */
static inline int64_t check_ranges(Ranges *ranges, const Py_buffer *source, const Py_buffer *start,
                                   const Py_buffer *size, const Span *limits, size_t sources) {
    size_t count = (size_t)start->len / 8;
    *ranges = (Ranges){source ? source->buf : NULL, start->buf, size->buf, NULL, count};
    if (!holds_ints(start, count) || !holds_ints(size, count)) return -1;
    if (source && !holds_ints(source, count)) return -1;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t which = source ? (uint64_t)ranges->source[i] : 0;
        int64_t first = ranges->start[i], length = ranges->size[i];
        if (which >= sources || first < 0 || length < 0 || length > INT64_MAX - first ||
            length > INT64_MAX - total)
            return -1;
        if (limits && (uint64_t)(first + length) > span_size(limits[which])) return -1;
        total += length;
    }
    return total;
}

/* As check_ranges, for the arguments (which, starts, sizes, targets, out). */
static inline bool check_gather(Ranges *ranges, const Py_buffer *views, const Span *limits,
                                size_t sources) {
    Span out = span_of(views + 4);
    if (check_ranges(ranges, NULL, views + 3, views + 2, &out, 1) < 0 ||
        check_ranges(ranges, views, views + 1, views + 2, limits, sources) < 0)
        return false;
    ranges->target = views[3].buf;
    return true;
}

static inline void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* block.c */

bool init_block_type(void);
/* Hands a vector's memory to a Python object with the buffer protocol, and empties the vector. */
PyObject *block_from(Vector *vector);

/* inflater.c */

PyObject *make_inflater_type(void);

/* mapping.c */

PyObject *make_mapping_type(void);
/* NULL if the object is no Mapping. */
Region *region_of(PyObject *object);

#endif
