/* The extension module: gathers the functions of each NAME_binding.c, and the types. */
#include "binding.h"

extern PyMethodDef examples_functions[];
extern PyMethodDef frames_functions[];
extern PyMethodDef highway_functions[];
extern PyMethodDef keys_functions[];
extern PyMethodDef permutation_functions[];
extern PyMethodDef ranges_functions[];

static PyMethodDef *const tables[] = {
    examples_functions,
    frames_functions,
    highway_functions,
    keys_functions,
    permutation_functions,
    ranges_functions,
};

static bool fill(PyObject *module) {
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0) return false;
    PyObject *inflater = make_inflater_type();
    bool added = inflater && PyModule_AddObjectRef(module, "BlockInflater", inflater) == 0;
    Py_XDECREF(inflater);
    return added && init_block_type();
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1};
    init_frames();
    init_varints();
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module)) Py_CLEAR(module);
    return module;
}
