/* farpool._native: bindings of <farpool/client.h>. _native.pyi lists the functions.
 *
 * No Python code runs on the library's threads: settled futures go to a completion queue, which a
 * Python thread drains. Every call that can block releases the GIL. */
#ifndef FARPOOL_PYTHON_NATIVE_H
#define FARPOOL_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <farpool/client.h>

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

/* Visitors run on the calling thread, with the GIL released. An exception stays set until the call
 * returns. */
#define APPEND_ROW(list, ...)                                                                      \
    do {                                                                                           \
        PyGILState_STATE gil = PyGILState_Ensure();                                                \
        PyObject *row = PyErr_Occurred() ? nullptr : Py_BuildValue(__VA_ARGS__);                   \
        if (row != nullptr)                                                                        \
            PyList_Append(list, row);                                                              \
        Py_XDECREF(row);                                                                           \
        PyGILState_Release(gil);                                                                   \
    } while (0)

/* Casts a METH_FASTCALL or METH_KEYWORDS function for a PyMethodDef. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Python runs signal handlers only between calls, so long waits are split into this interval. */
constexpr fp_nanos SIGNAL_CHECK_INTERVAL = 100 * FP_MILLISECOND;

struct client_binding {
    fp_client *client;
    fp_completions *completions;
    PyObject *tags; /* maps the address of each future in `completions` to the caller's object */
};

/* Converters for the "O&" format. Each returns 0 with an exception set on failure. */
int parse_client(PyObject *capsule, struct client_binding **binding);
/* Parses seconds. None gives 0. */
int parse_duration(PyObject *seconds, fp_nanos *duration);
/* Parses a tuple of bytes into a nullptr-terminated array of borrowed strings. The caller frees the
 * array with PyMem_Free, also after a failure. None leaves `*strings` unchanged. */
int parse_strings(PyObject *tuple, const char ***strings);

/* Each returns a new reference, or nullptr with an exception set. */
PyObject *build_string(const char *text);
PyObject *build_bytes(fp_bytes bytes);
PyObject *build_result(const fp_result *result); /* the fields of farpool.Result, as a tuple */
PyObject *build_error(fp_status status, const char *message); /* a farpool.Error */

/* Raises `error` as a farpool.Error and returns nullptr. */
PyObject *raise_error(const fp_error *error);
/* Returns None if `status` is FP_OK and no exception is set; otherwise raises. */
PyObject *check_status(fp_status status, const fp_error *error);

/* Returns false in a child of the process that first connected, where NNG would abort. */
bool is_library_usable();

extern PyMethodDef client_methods[], task_methods[], completion_methods[], query_methods[],
    reader_methods[], window_methods[], token_methods[];

#endif
