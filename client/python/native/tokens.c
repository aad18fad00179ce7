/* Creating, changing, listing and revoking tokens. */
#include "native.h"

static PyObject *issue_token(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *name, **quotas = nullptr;
    int role;
    PyObject *result = nullptr;
    if (PyArg_ParseTuple(args, "O&siO&", parse_client, &binding, &name, &role, parse_strings,
                         &quotas)) {
        char token[FP_TOKEN_SIZE];
        fp_error error;
        fp_status status;
        WITHOUT_GIL(status = fp_client_create_token_with_quotas(
                        binding->client, name, (fp_role)role, quotas, token, &error));
        result = status == FP_OK ? build_string(token) : raise_error(&error);
    }
    PyMem_Free(quotas);
    return result;
}

static PyObject *update_token(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *name, **quotas = nullptr;
    PyObject *result = nullptr;
    if (PyArg_ParseTuple(args, "O&sO&", parse_client, &binding, &name, parse_strings, &quotas)) {
        fp_error error;
        fp_status status;
        WITHOUT_GIL(status = fp_client_update_token(binding->client, name, quotas, &error));
        result = check_status(status, &error);
    }
    PyMem_Free(quotas);
    return result;
}

static PyObject *revoke_token(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    const char *name;
    int cancels_tasks;
    if (!PyArg_ParseTuple(args, "O&sp", parse_client, &binding, &name, &cancels_tasks))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = cancels_tasks
                             ? fp_client_revoke_token_and_cancel(binding->client, name, &error)
                             : fp_client_revoke_token(binding->client, name, &error));
    return check_status(status, &error);
}

static PyObject *build_limit(int64_t limit)
{
    return limit == FP_UNLIMITED ? Py_NewRef(Py_None) : PyLong_FromLongLong(limit);
}

static void append_token(const fp_token_details *token, void *rows)
{
    APPEND_ROW(rows, "NNiNNNNNNNKKK", build_string(token->info.server),
               build_string(token->info.name), (int)token->info.role, build_string(token->pools),
               build_string(token->functions), build_limit(token->max_running),
               build_limit(token->max_queued), build_limit(token->max_store),
               build_limit(token->max_priority), build_limit(token->expires_us),
               (unsigned long long)token->running, (unsigned long long)token->queued,
               (unsigned long long)token->store_bytes);
}

static PyObject *list_tokens(PyObject *, PyObject *args)
{
    struct client_binding *binding;
    PyObject *rows;
    if (!PyArg_ParseTuple(args, "O&O", parse_client, &binding, &rows))
        return nullptr;
    fp_error error;
    fp_status status;
    WITHOUT_GIL(status = fp_client_list_tokens(binding->client, append_token, rows, &error));
    return check_status(status, &error);
}

PyMethodDef token_methods[] = {
    {"issue_token", issue_token, METH_VARARGS, nullptr},
    {"update_token", update_token, METH_VARARGS, nullptr},
    {"revoke_token", revoke_token, METH_VARARGS, nullptr},
    {"list_tokens", list_tokens, METH_VARARGS, nullptr},
    {},
};
