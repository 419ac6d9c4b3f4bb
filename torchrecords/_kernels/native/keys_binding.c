/* The Python face of keys.c. It fills a dict as it goes, and so keeps the GIL. */
#include "binding.h"

typedef struct {
    PyObject *firsts, *row;
} Survey;

static Outcome note(Sighting sighting, void *context) {
    Survey *survey = context;
    for (int kind = NO_KIND; kind <= INT64_LIST; kind++) {
        if (!(sighting.kinds >> kind & 1)) continue;
        PyObject *key = Py_BuildValue("iy#i", sighting.section, sighting.key.at,
                                      (Py_ssize_t)span_size(sighting.key), kind);
        int known = key ? PyDict_Contains(survey->firsts, key) : -1;
        if (known == 0) known = PyDict_SetItem(survey->firsts, key, survey->row);
        Py_XDECREF(key);
        if (known < 0) return OUT_OF_MEMORY;
    }
    return PARSED;
}

static PyObject *find_keys(Span data, Ranges records) {
    PyObject *firsts = PyDict_New();
    for (size_t i = 0; firsts && i < records.count; i++) {
        Survey survey = {firsts, PyLong_FromSize_t(i)};
        const uint8_t *start = data.at + records.start[i];
        Span record = {start, start + records.size[i]};
        Outcome outcome = survey.row ? visit_keys(record, note, &survey) : OUT_OF_MEMORY;
        if (outcome != PARSED) Py_CLEAR(firsts);
        if (outcome == MALFORMED) return survey.row;
        Py_XDECREF(survey.row);
    }
    return firsts;
}

static PyObject *py_find_keys(PyObject *module, PyObject *args) {
    Py_buffer views[3];
    if (!PyArg_ParseTuple(args, "y*y*y*", views, views + 1, views + 2)) return NULL;
    Span data = span_of(views);
    Ranges records;
    bool fits = check_ranges(&records, NULL, views + 1, views + 2, &data, 1) >= 0;
    PyObject *result = fits ? find_keys(data, records) : misfit();
    release(views, 3);
    return result;
}

PyMethodDef keys_functions[] = {
    {"find_keys", py_find_keys, METH_VARARGS, NULL},
    {0},
};
