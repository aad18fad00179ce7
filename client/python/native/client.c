/* Opening and closing a client, and the cancellation tokens that interrupt its blocking calls. */
#include "native.h"

#include <pthread.h>

static const char CLIENT_CAPSULE[] = "farpool.client";
static const char TOKEN_CAPSULE[] = "farpool.cancellation_token";

static bool has_connected, is_forked_after_connect;

static void record_fork()
{
    is_forked_after_connect = true;
}

bool is_library_usable()
{
    return !is_forked_after_connect;
}

static bool require_usable_library()
{
    if (is_library_usable())
        return true;
    PyErr_SetString(PyExc_RuntimeError,
                    "farpool cannot be used after a fork from a process that had connected; "
                    "connect only after the fork, or use multiprocessing's spawn method");
    return false;
}

int parse_client(PyObject *capsule, struct client_binding **binding)
{
    *binding = PyCapsule_GetPointer(capsule, CLIENT_CAPSULE);
    return *binding != nullptr && require_usable_library();
}

static void free_binding(struct client_binding *binding)
{
    if (is_library_usable()) {
        WITHOUT_GIL(fp_client_free(binding->client));
        fp_completions_free(binding->completions);
    }
    Py_XDECREF(binding->tags);
    PyMem_Free(binding);
}

static void destroy_client(PyObject *capsule)
{
    free_binding(PyCapsule_GetPointer(capsule, CLIENT_CAPSULE));
}

/* Python has None for the default and 0 for "disabled"; the library has 0 and -1. */
static int parse_interval_setting(PyObject *seconds, fp_nanos *interval)
{
    if (!parse_duration(seconds, interval))
        return 0;
    if (seconds != Py_None && *interval == 0)
        *interval = -1;
    return 1;
}

static PyObject *open_client(PyObject *, PyObject *args)
{
    fp_client_options options = {};
    if (!PyArg_ParseTuple(args, "zzzO&O&O&", &options.servers, &options.token, &options.token_file,
                          parse_interval_setting, &options.reconnect, parse_interval_setting,
                          &options.heartbeat, parse_duration, &options.connect_timeout) ||
        !require_usable_library())
        return nullptr;
    if (!has_connected && pthread_atfork(nullptr, nullptr, record_fork) != 0)
        return PyErr_NoMemory();
    has_connected = true;

    struct client_binding *binding = PyMem_Calloc(1, sizeof *binding);
    if (binding == nullptr)
        return PyErr_NoMemory();
    binding->completions = fp_completions_new();
    binding->tags = PyDict_New();
    if (binding->completions == nullptr || binding->tags == nullptr) {
        free_binding(binding);
        return PyErr_NoMemory();
    }

    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_open(&options, &binding->client, &error));
    PyObject *capsule = status == FP_OK ? PyCapsule_New(binding, CLIENT_CAPSULE, destroy_client)
                                        : raise_error(&error);
    if (capsule == nullptr)
        free_binding(binding);
    return capsule;
}

static PyObject *close_client(PyObject *, PyObject *capsule)
{
    struct client_binding *binding;
    if (!parse_client(capsule, &binding))
        return nullptr;
    WITHOUT_GIL(fp_client_close(binding->client));
    Py_RETURN_NONE;
}

static void destroy_token(PyObject *capsule)
{
    fp_token_free(PyCapsule_GetPointer(capsule, TOKEN_CAPSULE));
}

static PyObject *create_token(PyObject *, PyObject *)
{
    fp_token *token = fp_token_new();
    if (token == nullptr)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(token, TOKEN_CAPSULE, destroy_token);
    if (capsule == nullptr)
        fp_token_free(token);
    return capsule;
}

static PyObject *fire_token(PyObject *, PyObject *capsule)
{
    fp_token *token = PyCapsule_GetPointer(capsule, TOKEN_CAPSULE);
    if (token == nullptr)
        return nullptr;
    fp_token_fire(token, FP_REASON_NONE);
    Py_RETURN_NONE;
}

static PyObject *call_with_token(PyObject *, PyObject *args)
{
    PyObject *capsule, *function, *function_args;
    if (!PyArg_ParseTuple(args, "OOO!", &capsule, &function, &PyTuple_Type, &function_args))
        return nullptr;
    fp_token *token = PyCapsule_GetPointer(capsule, TOKEN_CAPSULE);
    if (token == nullptr)
        return nullptr;
    fp_token *previous_token = fp_token_bind(token);
    PyObject *result = PyObject_CallObject(function, function_args);
    fp_token_bind(previous_token);
    return result;
}

PyMethodDef client_methods[] = {
    {"open_client", open_client, METH_VARARGS, nullptr},
    {"close_client", close_client, METH_O, nullptr},
    {"create_token", create_token, METH_NOARGS, nullptr},
    {"fire_token", fire_token, METH_O, nullptr},
    {"call_with_token", call_with_token, METH_VARARGS, nullptr},
    {},
};
