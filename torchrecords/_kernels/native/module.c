/* The extension module: gathers the functions of each NAME_binding.c, and the types. */
#include "binding.h"

extern PyMethodDef chunks_functions[];
extern PyMethodDef examples_functions[];
extern PyMethodDef filling_functions[];
extern PyMethodDef frames_functions[];
extern PyMethodDef highway_functions[];
extern PyMethodDef jpeg_scan_functions[];
extern PyMethodDef json_values_functions[];
extern PyMethodDef keys_functions[];
extern PyMethodDef packing_functions[];
extern PyMethodDef permutation_functions[];
extern PyMethodDef ranges_functions[];
extern PyMethodDef resize_functions[];
extern PyMethodDef tar_functions[];

static PyMethodDef *const tables[] = {
    chunks_functions,
    examples_functions,
    filling_functions,
    frames_functions,
    highway_functions,
    jpeg_scan_functions,
    json_values_functions,
    keys_functions,
    packing_functions,
    permutation_functions,
    ranges_functions,
    resize_functions,
    tar_functions,
};

static bool add_type(PyObject *module, PyObject *type) {
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added;
}

static bool fill(PyObject *module) {
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0) return false;
    return add_type(module, make_inflater_type()) && add_type(module, make_mapping_type()) &&
           init_block_type();
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1};
    init_frames();
    init_varints();
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module)) Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
