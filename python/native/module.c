/* The module, and its functions that need no model. */
#include "native.h"

#include "layac_request.h"

PyObject *py_messages;

static PyObject *give(layac_status (*function)(char **)) {
    char *result = NULL;
    return PY_CALL(function(&result)) ? py_take_text(result) : NULL;
}

static PyObject *convert(layac_status (*function)(const char *, size_t, char **), PyObject *args) {
    const char *text = NULL;
    Py_ssize_t bytes = 0;
    char *result = NULL;
    if (!PyArg_ParseTuple(args, "y#", &text, &bytes) || !PY_CALL(function(text, (size_t)bytes, &result))) {
        return NULL;
    }
    return py_take_text(result);
}

static PyObject *system_info(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return give(layac_system_info);
}

static PyObject *presets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return give(layac_presets);
}

static PY_FUNCTION(expand) {
    return convert(layac_expand, args);
}

static PY_FUNCTION(mail_clean) {
    return convert(layac_mail_clean, args);
}

static PY_FUNCTION(language) {
    const char *code = NULL;
    char name[32];
    if (!PyArg_ParseTuple(args, "s", &code)) {
        return NULL;
    }
    layac_language_read(code, name, sizeof name);
    return PyUnicode_FromString(name);
}

static PY_FUNCTION(pick) {
    int is_noul = 0;
    const double *shares = NULL;
    size_t bytes = 0;
    if (!PyArg_ParseTuple(args, "py#", &is_noul, &shares, &bytes)) {
        return NULL;
    }
    return PyLong_FromSize_t(layac_pick(is_noul ? LAYAC_NOUL : LAYAC_SCORE, shares, bytes / sizeof *shares));
}

static PY_FUNCTION(route) {
    const char *request = NULL;
    PyObject *names = NULL;
    layac_job_options options = {.size = sizeof options};
    bool ok = PyArg_ParseTuple(args, "yO!z", &request, &PyList_Type, &names, &options.lang) &&
              (PyList_Size(names) == 0 || PY_CALL(layac_registry_create(NULL, &options.registry)));
    for (Py_ssize_t i = 0; ok && i < PyList_Size(names); i++) {
        const char *name = NULL;
        ok = PyArg_Parse(PyList_GetItem(names, i), "s", &name) &&
             PY_CALL(layac_registry_set(options.registry, LAYAC_MODEL_DECISION, name, "", NULL));
    }
    char *routing = NULL;
    ok = ok && PY_CALL(layac_route(request, strlen(request), &options, &routing));
    layac_registry_release(options.registry);
    return ok ? py_take_text(routing) : NULL;
}

static PyMethodDef functions[] = {{"system_info", system_info, METH_NOARGS},
                                  {"presets", presets, METH_NOARGS},
                                  {"expand", expand, METH_VARARGS},
                                  {"mail_clean", mail_clean, METH_VARARGS},
                                  {"language", language, METH_VARARGS},
                                  {"pick", pick, METH_VARARGS},
                                  {"route", route, METH_VARARGS},
                                  {NULL}};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "layac._native", NULL, -1, functions};
    py_messages = PyImport_ImportModule("layac._messages");
    PyObject *module = py_messages ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, py_engine_functions) != 0 ||
                   PyModule_AddFunctions(module, py_learning_functions) != 0 ||
                   PyModule_AddFunctions(module, py_plugin_functions) != 0 ||
                   PyModule_AddFunctions(module, py_table_functions) != 0 ||
                   PyModule_AddStringConstant(module, "version", layac_version()) != 0)) {
        Py_CLEAR(module);
    }
    return module;
}
