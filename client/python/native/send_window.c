/* The library's adaptive send window, which sizes the Executor's number of calls in flight. */
#include "native.h"

static const char WINDOW_CAPSULE[] = "farpool.window";

/* The capsule's context is the client's capsule, which must outlive the window. */
static void destroy_window(PyObject *capsule)
{
    fp_window *window = PyCapsule_GetPointer(capsule, WINDOW_CAPSULE);
    if (is_library_usable())
        WITHOUT_GIL(fp_window_free(window));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *open_window(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    fp_window_options options = {.minimal_prefetch = true};
    Py_ssize_t max_concurrency;
    if (!PyArg_ParseTuple(args, "O&sn", parse_client, &binding, &options.pool, &max_concurrency))
        return nullptr;
    options.max_concurrency = (size_t)max_concurrency;
    fp_window *window;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_window_open(binding->client, &options, &window, &error));
    if (status != FP_OK)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(window, WINDOW_CAPSULE, destroy_window);
    if (capsule == nullptr)
        fp_window_free(window);
    else
        PyCapsule_SetContext(capsule, Py_NewRef(PyTuple_GetItem(args, 0)));
    return capsule;
}

static int parse_window(PyObject *capsule, fp_window **window)
{
    *window = PyCapsule_GetPointer(capsule, WINDOW_CAPSULE);
    return *window != nullptr;
}

static PyObject *update_window(PyObject *, PyObject *args)
{
    fp_window *window;
    Py_ssize_t finished_count, result_bytes;
    if (!PyArg_ParseTuple(args, "O&nn", parse_window, &window, &finished_count, &result_bytes))
        return nullptr;
    return PyLong_FromSize_t(
        fp_window_update(window, (size_t)finished_count, (size_t)result_bytes));
}

static PyObject *get_thread_count(PyObject *, PyObject *capsule)
{
    fp_window *window;
    return parse_window(capsule, &window) ? PyLong_FromSize_t(fp_window_get_thread_count(window))
                                          : nullptr;
}

PyMethodDef window_methods[] = {
    {"open_window", open_window, METH_VARARGS, nullptr},
    {"update_window", update_window, METH_VARARGS, nullptr},
    {"get_thread_count", get_thread_count, METH_O, nullptr},
    {},
};
