/* Starting, attaching to and cancelling tasks. */
#include "completions.h"

#include <malloc.h>

static const char TEMPLATE_CAPSULE[] = "farpool.task_template";
constexpr size_t MIN_TRIMMED_INPUT_SIZE = 4 << 20;

/* Everything about a task except its input, parsed once for any number of starts. */
struct task_template {
    fp_task task;
    fp_task_limits limits;
    bool durable;
    const char **argv, **env, **after;
    PyObject *keywords; /* owns the strings that `task` points to */
};

static void free_template(struct task_template *template)
{
    PyMem_Free(template->argv);
    PyMem_Free(template->env);
    PyMem_Free(template->after);
    Py_XDECREF(template->keywords);
    PyMem_Free(template);
}

static void destroy_template(PyObject *capsule)
{
    free_template(PyCapsule_GetPointer(capsule, TEMPLATE_CAPSULE));
}

static int parse_flag(PyObject *value, bool *flag)
{
    int truth = PyObject_IsTrue(value);
    *flag = truth > 0;
    return truth >= 0;
}

static bool parse_template(PyObject *args, struct task_template *template)
{
    /* clang-format off */
    static char *names[] = {
        "durable", "function", "argv", "pool", "label", "cwd", "env", "after", "timeout", "delay",
        "priority", "retries", "wait_for_room", "key", "fixed_rate", "fixed_delay",
        "continue_on_failure", "skip_missed", "memory", "sandbox", nullptr};
    /* clang-format on */
    fp_task *task = &template->task;
    Py_ssize_t key_size = 0;
    int retries = 0, sandbox = FP_SANDBOX_DEFAULT;
    unsigned long long memory_bytes = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, template->keywords, "|$O&zO&zzyO&O&O&O&iiO&z#O&O&O&O&Ki", names, parse_flag,
            &template->durable, &task->function, parse_strings, &template->argv, &task->pool,
            &task->label, &task->cwd, parse_strings, &template->env, parse_strings,
            &template->after, parse_duration, &task->timeout, parse_duration, &task->delay,
            &task->priority, &retries, parse_flag, &task->wait_for_room, &task->key.data, &key_size,
            parse_duration, &task->fixed_rate, parse_duration, &task->fixed_delay, parse_flag,
            &task->continue_on_failure, parse_flag, &task->skip_missed, &memory_bytes, &sandbox))
        return false;
    if (retries < 0) {
        PyErr_Format(PyExc_ValueError, "retries must be at least 0, not %d", retries);
        return false;
    }
    template->limits = (fp_task_limits){memory_bytes, (fp_sandbox)sandbox};
    task->retries = (uint32_t)retries;
    task->key.len = (size_t)key_size;
    task->argv = template->argv;
    task->env = template->env;
    task->after = template->after;
    return true;
}

static PyObject *create_template(PyObject *, PyObject *args, PyObject *keywords)
{
    struct task_template *template = PyMem_Calloc(1, sizeof *template);
    if (template == nullptr)
        return PyErr_NoMemory();
    template->keywords = keywords != nullptr ? PyDict_Copy(keywords) : PyDict_New();
    PyObject *capsule = template->keywords != nullptr && parse_template(args, template)
                            ? PyCapsule_New(template, TEMPLATE_CAPSULE, destroy_template)
                            : nullptr;
    if (capsule == nullptr)
        free_template(template);
    return capsule;
}

/* start_task(client, tag, template, input) */
static PyObject *start_task(PyObject *, PyObject *const *args, Py_ssize_t arg_count)
{
    if (arg_count != 4)
        return PyErr_Format(PyExc_TypeError, "expected 4 arguments, got %zd", arg_count);
    struct client_binding *binding;
    if (!parse_client(args[0], &binding))
        return nullptr;
    const struct task_template *template = PyCapsule_GetPointer(args[2], TEMPLATE_CAPSULE);
    char *input;
    Py_ssize_t input_size;
    if (template == nullptr || PyBytes_AsStringAndSize(args[3], &input, &input_size) < 0)
        return nullptr;
    fp_task task = template->task;
    task.input = (fp_bytes){input, (size_t)input_size};

    fp_future *future;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = template->durable
                             ? fp_client_submit_limited(binding->client, &task, &template->limits,
                                                        &future, &error)
                             : fp_client_invoke_limited(binding->client, &task, &template->limits,
                                                        &future, &error));
    /* glibc would otherwise keep the freed copies of earlier inputs, in each thread's arena. */
    if (task.input.len >= MIN_TRIMMED_INPUT_SIZE)
        WITHOUT_GIL(malloc_trim(0));
    return status == FP_OK ? watch_future(binding, future, args[1]) : raise_error(&error);
}

static PyObject *attach_task(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *tag;
    const char *handle;
    if (!PyArg_ParseTuple(args, "O&Os", parse_client, &binding, &tag, &handle))
        return nullptr;
    fp_future *future;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status =
                    fp_client_attach(binding->client, handle, FP_WANT_RESULT, &future, &error));
    return status == FP_OK ? watch_future(binding, future, tag) : raise_error(&error);
}

static PyObject *wait_for_handle(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    fp_future *future;
    if (!PyArg_ParseTuple(args, "O&O&", parse_client, &binding, parse_future, &future))
        return nullptr;
    while (PyErr_CheckSignals() == 0) {
        char handle[FP_HANDLE_SIZE];
        fp_error error;
        fp_status status;
        WITHOUT_GIL(status = fp_remote_handle(future, SIGNAL_CHECK_INTERVAL, handle, &error));
        if (status != FP_ETIMEDOUT)
            return status == FP_OK ? build_string(handle) : raise_error(&error);
    }
    return nullptr;
}

static PyObject *cancel_future(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    fp_future *future;
    fp_nanos timeout;
    if (!PyArg_ParseTuple(args, "O&O&O&", parse_client, &binding, parse_future, &future,
                          parse_duration, &timeout))
        return nullptr;
    fp_status status;
    WITHOUT_GIL(fp_future_cancel(future, true); status = fp_future_get(future, timeout, nullptr));
    return PyBool_FromLong(status == FP_ECANCELLED);
}

PyMethodDef task_methods[] = {
    {"create_template", AS_METHOD(create_template), METH_VARARGS | METH_KEYWORDS, nullptr},
    {"start_task", AS_METHOD(start_task), METH_FASTCALL, nullptr},
    {"attach_task", attach_task, METH_VARARGS, nullptr},
    {"wait_for_handle", wait_for_handle, METH_VARARGS, nullptr},
    {"cancel_future", cancel_future, METH_VARARGS, nullptr},
    {},
};
