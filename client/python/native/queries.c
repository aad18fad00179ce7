/* Blocking calls. Those that return rows append them to the caller's list, which therefore keeps
 * the rows of the servers that responded when another server fails. */
#include "native.h"

static PyObject *build_argv(const char *const *argv)
{
    PyObject *list = PyList_New(0);
    for (; list != nullptr && argv != nullptr && *argv != nullptr; argv++) {
        PyObject *argument = PyUnicode_DecodeFSDefault(*argv);
        if (argument == nullptr || PyList_Append(list, argument) < 0)
            Py_CLEAR(list);
        Py_XDECREF(argument);
    }
    return list;
}

static void append_task(const fp_task_details *details, void *list)
{
    const fp_task_info *info = &details->info;
    APPEND_ROW(list, "(NNNNNNKKdKK)", build_result(&info->result), build_string(info->pool),
               build_string(info->function), build_argv(info->argv), build_string(info->label),
               build_string(info->owner), (unsigned long long)info->runs,
               (unsigned long long)info->failures, info->progress,
               (unsigned long long)details->cpu_us, (unsigned long long)details->peak_memory_bytes);
}

static fp_status poll_details(fp_client *client, const char *handle, PyObject *list,
                              fp_error *error)
{
    fp_pipeline *pipeline;
    fp_status status =
        fp_pipeline_open(client, FP_PIPELINE_POLL, &handle, 1, FP_FOREVER, &pipeline, error);
    if (status != FP_OK)
        return status;
    const fp_task_details *details;
    status = fp_pipeline_next(pipeline, &details, error);
    if (status == FP_OK)
        append_task(details, list);
    fp_pipeline_free(pipeline);
    return status;
}

static void append_function(const fp_function_info *info, void *list)
{
    APPEND_ROW(list, "(NNNNN)", build_string(info->server), build_string(info->name),
               build_string(info->kind), build_string(info->description),
               PyBool_FromLong(info->idempotent));
}

static void append_pool(const fp_pool_report *pool, void *list)
{
    APPEND_ROW(list, "(NNNIIILIIKKKKKK)", build_string(pool->server), build_string(pool->name),
               build_string(pool->state), pool->core, pool->max, pool->width,
               (long long)pool->queue, pool->threads, pool->active,
               (unsigned long long)pool->queued, (unsigned long long)pool->scheduled,
               (unsigned long long)pool->completed, (unsigned long long)pool->failed,
               (unsigned long long)pool->cancelled, (unsigned long long)pool->rejected);
}

static void append_handle(const char *handle, void *list)
{
    APPEND_ROW(list, "N", build_string(handle));
}

static void append_server(const fp_server_info *info, void *list)
{
    APPEND_ROW(list, "(NN)", build_string(info->server), build_string(info->store_id));
}

static PyObject *ping_servers(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    if (!PyArg_ParseTuple(args, "O&O", parse_client, &binding, &rows))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_ping(binding->client, append_server, rows, &error));
    return check_status(status, &error);
}

static PyObject *poll_task(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    const char *handle;
    if (!PyArg_ParseTuple(args, "O&Os", parse_client, &binding, &rows, &handle))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = poll_details(binding->client, handle, rows, &error));
    return check_status(status, &error);
}

static int parse_state(PyObject *name, fp_task_state *result)
{
    if (name == Py_None)
        return 1;
    for (*result = FP_TASK_SCHEDULED; PyUnicode_Check(name) && *result <= FP_TASK_LOST; ++*result) {
        if (PyUnicode_CompareWithASCIIString(name, fp_task_state_name(*result)) == 0)
            return 1;
    }
    PyErr_Format(PyExc_ValueError, "%R is not a task state, such as 'queued' or 'failed'", name);
    return 0;
}

static PyObject *list_tasks(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    fp_task_state state = FP_TASK_UNKNOWN;
    const char *pool;
    if (!PyArg_ParseTuple(args, "O&OO&z", parse_client, &binding, &rows, parse_state, &state,
                          &pool))
        return nullptr;
    uint32_t state_mask = state == FP_TASK_UNKNOWN ? 0 : 1U << state;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_list_tasks(binding->client, state_mask, pool, append_task, rows,
                                              &error));
    return check_status(status, &error);
}

static PyObject *list_functions(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    if (!PyArg_ParseTuple(args, "O&O", parse_client, &binding, &rows))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_functions(binding->client, append_function, rows, &error));
    return check_status(status, &error);
}

static PyObject *get_stats(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    const char *pool;
    if (!PyArg_ParseTuple(args, "O&Oz", parse_client, &binding, &rows, &pool))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_stats(binding->client, pool, append_pool, rows, &error));
    return check_status(status, &error);
}

static PyObject *shutdown_pool(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    const char *pool;
    int now;
    if (!PyArg_ParseTuple(args, "O&Ozp", parse_client, &binding, &rows, &pool, &now))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status =
                    now ? fp_client_shutdown_now(binding->client, pool, append_handle, rows, &error)
                        : fp_client_shutdown(binding->client, pool, &error));
    return check_status(status, &error);
}

static PyObject *cancel_task(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *handle;
    int interrupt;
    if (!PyArg_ParseTuple(args, "O&sp", parse_client, &binding, &handle, &interrupt))
        return nullptr;
    fp_task_state state;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_cancel(binding->client, handle, interrupt, &state, &error));
    return status == FP_OK ? build_string(fp_task_state_name(state)) : raise_error(&error);
}

static PyObject *forget_task(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *handle;
    if (!PyArg_ParseTuple(args, "O&s", parse_client, &binding, &handle))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_forget(binding->client, handle, &error));
    return check_status(status, &error);
}

static PyObject *configure_pool(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *pool, **settings = nullptr;
    int create;
    PyObject *result = nullptr;
    if (PyArg_ParseTuple(args, "O&sO&p", parse_client, &binding, &pool, parse_strings, &settings,
                         &create)) {
        fp_error error;
        fp_status status;
        WITHOUT_GIL(status = create
                                 ? fp_client_create_pool(binding->client, pool, settings, &error)
                                 : fp_client_update_pool(binding->client, pool, settings, &error));
        result = check_status(status, &error);
    }
    PyMem_Free(settings);
    return result;
}

PyMethodDef query_methods[] = {
    {"ping_servers", ping_servers, METH_VARARGS, nullptr},
    {"poll_task", poll_task, METH_VARARGS, nullptr},
    {"list_tasks", list_tasks, METH_VARARGS, nullptr},
    {"list_functions", list_functions, METH_VARARGS, nullptr},
    {"get_stats", get_stats, METH_VARARGS, nullptr},
    {"shutdown_pool", shutdown_pool, METH_VARARGS, nullptr},
    {"cancel_task", cancel_task, METH_VARARGS, nullptr},
    {"forget_task", forget_task, METH_VARARGS, nullptr},
    {"configure_pool", configure_pool, METH_VARARGS, nullptr},
    {},
};
