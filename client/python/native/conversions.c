/* Conversions between Python objects and libfarpool's types. */
#include "native.h"

#include <string.h>

int parse_duration(PyObject *seconds, fp_nanos *duration)
{
    double value = seconds == Py_None ? 0 : PyFloat_AsDouble(seconds);
    if (PyErr_Occurred())
        return 0;
    if (!(value >= 0)) {
        PyErr_Format(PyExc_ValueError, "a duration must be at least 0 seconds, not %R", seconds);
        return 0;
    }
    *duration = value < 9e9 ? (fp_nanos)(value * FP_SECOND) : FP_FOREVER;
    return 1;
}

int parse_strings(PyObject *tuple, const char ***strings)
{
    if (tuple == Py_None)
        return 1;
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return 0;
    *strings = PyMem_Calloc((size_t)count + 1, sizeof **strings);
    if (*strings == nullptr) {
        PyErr_NoMemory();
        return 0;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &(*strings)[i]))
            return 0;
    }
    return 1;
}

PyObject *build_string(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *build_bytes(fp_bytes bytes)
{
    return PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.len);
}

static PyObject *build_timestamp(int64_t microseconds)
{
    return microseconds == 0 ? Py_NewRef(Py_None) : PyFloat_FromDouble((double)microseconds / 1e6);
}

PyObject *build_result(const fp_result *result)
{
    return Py_BuildValue("(ssNNNNiiINNN)", fp_task_state_name(result->state),
                         fp_task_reason_name(result->reason), build_string(result->message),
                         build_string(result->handle), build_bytes(result->output),
                         build_bytes(result->log), result->exit_code, result->signal,
                         result->attempts, build_timestamp(result->submitted_us),
                         build_timestamp(result->started_us), build_timestamp(result->finished_us));
}

PyObject *build_error(fp_status status, const char *message)
{
#define STATUS_NAME(name, text) #name,
    static const char *const names[] = {FP_STATUS_TABLE(STATUS_NAME)};
#undef STATUS_NAME
    PyObject *errors = PyImport_ImportModule("farpool.errors");
    if (errors == nullptr)
        return nullptr;
    PyObject *error =
        PyObject_CallMethod(errors, "create_error", "sN", names[status], build_string(message));
    Py_DECREF(errors);
    return error;
}

PyObject *raise_error(const fp_error *error)
{
    PyObject *exception = build_error(error->status, error->message);
    if (exception != nullptr) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return nullptr;
}

PyObject *check_status(fp_status status, const fp_error *error)
{
    if (PyErr_Occurred())
        return nullptr;
    return status == FP_OK ? Py_NewRef(Py_None) : raise_error(error);
}
