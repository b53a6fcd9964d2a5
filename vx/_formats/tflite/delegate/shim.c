/* TFLite's external delegate interface, answered by plugin.py in the Python that loads this. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#define EXPORT __attribute__((visibility("default")))

/* Hand the pending exception's message to `report`, and clear it. */
static void report_exception(void (*report)(const char *))
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = value ? PyObject_Str(value) : NULL;
    const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    if (report)
        report(message ? message : "vx could not create its delegate");
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

EXPORT void *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                           void (*report)(const char *))
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *plugin = PyImport_ImportModule("vx._formats.tflite.delegate.plugin");
    PyObject *address = NULL;
    if (plugin)
        address = PyObject_CallMethod(plugin, "create", "NNn", PyLong_FromVoidPtr(keys),
                                      PyLong_FromVoidPtr(values), (Py_ssize_t)count);
    void *delegate = address ? PyLong_AsVoidPtr(address) : NULL;
    if (!delegate)
        report_exception(report);
    Py_XDECREF(address);
    Py_XDECREF(plugin);
    PyGILState_Release(gil);
    return delegate;
}

/* The struct stays, because an interpreter may still use it. Graphs go with their interpreter. */
EXPORT void tflite_plugin_destroy_delegate(void *delegate)
{
    (void)delegate;
}
