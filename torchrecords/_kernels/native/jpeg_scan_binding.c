/* The Python face of jpeg_scan.c. */
#include "binding.h"
#include "jpeg_scan.h"

static bool fits(const ScanCrop *crop) {
    for (size_t i = 0; i < crop->block_count; i++)
        if (crop->blocks[i].component >= MOST_COMPONENTS) return false;
    return crop->block_count >= 1 && crop->block_count <= MOST_BLOCKS && crop->top >= 0 &&
           crop->top < crop->bottom && crop->bottom <= crop->rows && crop->left >= 0 &&
           crop->left < crop->right && crop->right <= crop->columns &&
           crop->rows <= MOST_UNITS_ON_A_SIDE && crop->columns <= MOST_UNITS_ON_A_SIDE;
}

static PyObject *cropped(const ScanCrop *crop) {
    void *memory = malloc(crop_scan_memory(crop));
    if (!memory) return PyErr_NoMemory();
    PyThreadState *released = PyEval_SaveThread();
    Span scan = crop_scan(crop, memory);
    PyEval_RestoreThread(released);
    PyObject *result = span_size(scan)
                           ? PyBytes_FromStringAndSize((const char *)scan.at, span_size(scan))
                           : Py_BuildValue("");
    free(memory);
    return result;
}

static PyObject *py_crop_scan(PyObject *module, PyObject *args) {
    Py_buffer scan;
    const char *tables, *blocks;
    Py_ssize_t tables_size, blocks_size;
    ScanCrop crop;
    /* The tables and the blocks are bytes, which cannot change once they have been checked. */
    if (!PyArg_ParseTuple(args, "y*y#y#(ii)(iiii)", &scan, &tables, &tables_size, &blocks, &blocks_size,
                          &crop.rows, &crop.columns, &crop.top, &crop.left, &crop.bottom,
                          &crop.right))
        return NULL;
    crop.scan = span_of(&scan);
    crop.tables = (Span){(const uint8_t *)tables, (const uint8_t *)tables + tables_size};
    crop.blocks = (const BlockKind *)blocks;
    crop.block_count = (size_t)blocks_size / sizeof(BlockKind);
    PyObject *result = fits(&crop) ? cropped(&crop) : misfit();
    release(&scan, 1);
    return result;
}

PyMethodDef jpeg_scan_functions[] = {
    {"crop_scan", py_crop_scan, METH_VARARGS, NULL},
    {0},
};
