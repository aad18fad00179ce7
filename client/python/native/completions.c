#include "completions.h"

static const char FUTURE_CAPSULE[] = "farpool.future";
constexpr int MAX_BATCH_SIZE = 256;

static void destroy_future(PyObject *capsule)
{
    if (is_library_usable())
        fp_future_release(PyCapsule_GetPointer(capsule, FUTURE_CAPSULE));
}

int parse_future(PyObject *capsule, fp_future **future)
{
    *future = PyCapsule_GetPointer(capsule, FUTURE_CAPSULE);
    return *future != nullptr;
}

PyObject *watch_future(struct client_binding *binding, fp_future *future, PyObject *tag)
{
    PyObject *capsule = PyCapsule_New(future, FUTURE_CAPSULE, destroy_future);
    if (capsule == nullptr) {
        fp_future_release(future);
        return nullptr;
    }
    PyObject *address = PyLong_FromVoidPtr(future);
    if (address == nullptr || PyDict_SetItem(binding->tags, address, tag) < 0) {
        Py_CLEAR(capsule);
    } else if (fp_completions_add(binding->completions, future) != FP_OK) {
        PyDict_DelItem(binding->tags, address);
        Py_CLEAR(capsule);
        PyErr_NoMemory();
    }
    Py_XDECREF(address);
    return capsule;
}

/* Returns the output alone for a success with an empty log, which is the common case; the result's
 * fields for any other final state; or the error that left the state unknown. */
static PyObject *build_outcome(fp_future *future)
{
    const fp_result *result = fp_remote_result(future);
    if (result->state == FP_TASK_SUCCEEDED && result->log.len == 0)
        return build_bytes(result->output);
    if (result->state >= FP_TASK_SUCCEEDED)
        return build_result(result);
    return build_error(fp_future_get(future, 0, nullptr), result->message);
}

static bool append_completion(struct client_binding *binding, PyObject *list, fp_future *future)
{
    PyObject *address = PyLong_FromVoidPtr(future);
    if (address == nullptr)
        return false;
    PyObject *pair =
        Py_BuildValue("(ON)", PyDict_GetItem(binding->tags, address), build_outcome(future));
    bool appended = pair != nullptr && PyList_Append(list, pair) == 0 &&
                    PyDict_DelItem(binding->tags, address) == 0;
    Py_XDECREF(pair);
    Py_DECREF(address);
    return appended;
}

static PyObject *take_completions(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    fp_nanos timeout;
    if (!PyArg_ParseTuple(args, "O&O&", parse_client, &binding, parse_duration, &timeout))
        return nullptr;
    PyObject *list = PyList_New(0);
    for (int count = 0; list != nullptr && count < MAX_BATCH_SIZE; count++) {
        fp_future *future;
        fp_status status = fp_completions_take(binding->completions, 0, &future);
        if (status != FP_OK && count == 0)
            WITHOUT_GIL(status = fp_completions_take(binding->completions, timeout, &future));
        if (status != FP_OK)
            break;
        if (!append_completion(binding, list, future))
            Py_CLEAR(list);
        fp_future_release(future);
    }
    return list;
}

static PyObject *get_pending_count(PyObject *, PyObject *capsule)
{
    struct client_binding *binding;
    return parse_client(capsule, &binding) ? PyLong_FromSsize_t(PyDict_Size(binding->tags))
                                           : nullptr;
}

static PyObject *get_result(PyObject *, PyObject *capsule)
{
    fp_future *future;
    if (!parse_future(capsule, &future))
        return nullptr;
    const fp_result *result = fp_remote_result(future);
    if (result == nullptr || result->state < FP_TASK_SUCCEEDED)
        Py_RETURN_NONE;
    return build_result(result);
}

/* try_set_state(future, state, result) for a LazyFuture. No bytecode runs between the test and the
 * assignments, so the GIL makes them atomic. */
static PyObject *try_set_state(PyObject *, PyObject *const *args, Py_ssize_t arg_count)
{
    static PyObject *observed_name, *state_name, *result_name;
    if (arg_count != 3)
        return PyErr_Format(PyExc_TypeError, "expected 3 arguments, got %zd", arg_count);
    if (result_name == nullptr && !((observed_name = PyUnicode_InternFromString("_is_observed")) &&
                                    (state_name = PyUnicode_InternFromString("_state")) &&
                                    (result_name = PyUnicode_InternFromString("_result"))))
        return nullptr;
    PyObject *is_observed = PyObject_GetAttr(args[0], observed_name);
    if (is_observed == nullptr)
        return nullptr;
    bool can_assign = is_observed == Py_False;
    Py_DECREF(is_observed);
    if (can_assign && (PyObject_SetAttr(args[0], result_name, args[2]) < 0 ||
                       PyObject_SetAttr(args[0], state_name, args[1]) < 0))
        return nullptr;
    return PyBool_FromLong(can_assign);
}

PyMethodDef completion_methods[] = {
    {"take_completions", take_completions, METH_VARARGS, nullptr},
    {"get_pending_count", get_pending_count, METH_O, nullptr},
    {"get_result", get_result, METH_O, nullptr},
    {"try_set_state", AS_METHOD(try_set_state), METH_FASTCALL, nullptr},
    {},
};
