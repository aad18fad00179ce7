/* Reading a task's output in chunks. */
#include "native.h"

static const char READER_CAPSULE[] = "farpool.reader";

/* The capsule's context is the client's capsule, which must outlive the reader. */
static void free_reader(PyObject *capsule)
{
    if (is_library_usable())
        fp_reader_free(PyCapsule_GetPointer(capsule, READER_CAPSULE));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *open_reader(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *handle;
    int follow;
    if (!PyArg_ParseTuple(args, "O&sp", parse_client, &binding, &handle, &follow))
        return nullptr;
    fp_reader *reader;
    fp_error error;
    if (fp_reader_open(binding->client, handle, follow, &reader, &error) != FP_OK)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(reader, READER_CAPSULE, free_reader);
    if (capsule == nullptr)
        fp_reader_free(reader);
    else
        PyCapsule_SetContext(capsule, Py_NewRef(PyTuple_GetItem(args, 0)));
    return capsule;
}

static PyObject *read_chunk(PyObject *, PyObject *capsule)
{
    fp_reader *reader = PyCapsule_GetPointer(capsule, READER_CAPSULE);
    struct client_binding *binding;
    if (reader == nullptr || !parse_client(PyCapsule_GetContext(capsule), &binding))
        return nullptr;
    while (PyErr_CheckSignals() == 0) {
        fp_chunk chunk;
        fp_error error;
        fp_status status;
        WITHOUT_GIL(status = fp_reader_next(reader, SIGNAL_CHECK_INTERVAL, &chunk, &error));
        if (status == FP_OK)
            return Py_BuildValue("(NNNN)", build_bytes(chunk.output), build_bytes(chunk.log),
                                 PyBool_FromLong(chunk.restarted), PyBool_FromLong(chunk.last));
        if (status != FP_ETIMEDOUT)
            return raise_error(&error);
    }
    return nullptr;
}

PyMethodDef reader_methods[] = {
    {"open_reader", open_reader, METH_VARARGS, nullptr},
    {"read_chunk", read_chunk, METH_O, nullptr},
    {},
};
