#include "client/task_message.h"

#include "client/servers.h"
#include "text/quantity.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint64_t nanos_to_ms(fp_nanos duration)
{
    return duration <= 0 ? 0 : (uint64_t)((duration - 1) / FP_MILLISECOND) + 1;
}

fp_status pool_name_validate_optional(const char *pool, fp_error *error)
{
    return pool && !*pool ? fp_error_set(error, FP_EINVAL, "the pool name is empty") : FP_OK;
}

static size_t count_strings(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static ProtobufCBinaryData string_to_bytes(const char *text)
{
    return pb_from_bytes((fp_bytes){text, text ? strlen(text) : 0});
}

static const char *find_negative_duration(const fp_task *task)
{
    if (task->timeout < 0 || task->delay < 0)
        return task->timeout < 0 ? "timeout" : "delay";
    if (task->fixed_rate < 0 || task->fixed_delay < 0)
        return task->fixed_rate < 0 ? "fixed_rate" : "fixed_delay";
    return nullptr;
}

static fp_status validate_task(fp_client *client, const fp_task *task, fp_error *error)
{
    if ((task->function && *task->function) == (task->argv && task->argv[0]))
        return fp_error_set(error, FP_EINVAL, "a task needs a function or a command, and not both");
    if ((task->input.len && !task->input.data) || (task->key.len && !task->key.data))
        return fp_error_set(error, FP_EINVAL, "the task's %s has a length but a null pointer",
                            task->input.len && !task->input.data ? "input" : "key");
    /* The protocol would treat an empty value as an absent one. */
    if (task->key.data && !task->key.len)
        return fp_error_set(error, FP_EINVAL, "the task's key is empty");
    if (task->cwd && !*task->cwd)
        return fp_error_set(error, FP_EINVAL, "the task's cwd is empty");
    if (pool_name_validate_optional(task->pool, error) != FP_OK)
        return FP_EINVAL;
    const char *negative_field = find_negative_duration(task);
    if (negative_field)
        return fp_error_set(error, FP_EINVAL, "the task's %s is negative", negative_field);
    if (task->live_stdin && (task->input.len || !task->argv))
        return fp_error_set(error, FP_EINVAL,
                            "live stdin is for a command that has no other input");
    uint64_t limit = fp_client_get_max_payload(client);
    if (task->input.len > limit)
        return fp_error_set(error, FP_ELIMIT,
                            "the input has %zu bytes, over the server's limit of %s "
                            "(farpoold --max-payload)",
                            task->input.len, size_format(limit, (char[QUANTITY_TEXT_SIZE]){}));
    return FP_OK;
}

static fp_status add_strings(struct task_message *message, const fp_task *task, fp_error *error)
{
    size_t argc = count_strings(task->argv), envc = count_strings(task->env);
    if (argc + envc == 0)
        return FP_OK;
    message->strings = calloc(argc + envc, sizeof *message->strings);
    if (!message->strings)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    for (size_t i = 0; i < argc + envc; i++)
        message->strings[i] = string_to_bytes(i < argc ? task->argv[i] : task->env[i - argc]);
    message->options.n_env = envc;
    message->options.env = message->strings + argc;
    if (argc > 0) {
        message->command = (pb_command)PB(COMMAND__INIT);
        message->command.n_argv = argc;
        message->command.argv = message->strings;
        message->command.live_stdin = task->live_stdin;
        message->task.command = &message->command;
    }
    return FP_OK;
}

/* With local servers, a relative working directory is resolved against that of this process. */
static fp_status add_local_cwd(struct task_message *message, const char *cwd, fp_error *error)
{
    char current_directory[PATH_MAX];
    if (!getcwd(current_directory, sizeof current_directory))
        return fp_error_set(error, FP_EIO,
                            "cannot get the current directory (%s): give the task an absolute cwd",
                            strerror(errno));
    if (asprintf(&message->cwd, "%s%s%s", current_directory, *cwd ? "/" : "", cwd) < 0) {
        message->cwd = nullptr;
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    message->options.cwd = string_to_bytes(message->cwd);
    return FP_OK;
}

static fp_status add_dependencies(struct task_message *message, const char *const *after,
                                  fp_error *error)
{
    message->options.n_after = count_strings(after);
    message->options.after = (char **)after;
    for (size_t i = 0; i < message->options.n_after; i++) {
        struct handle handle;
        fp_status status = handle_parse(after[i], &handle, error);
        if (status != FP_OK)
            return status;
        if (i > 0 && strcmp(handle.store_id, message->store_id) != 0)
            return fp_error_set(error, FP_EINVAL,
                                "a task can wait only for tasks on one server, and these are on "
                                "two (%s and %s): await them first, and then submit it",
                                message->store_id, handle.store_id);
        memcpy(message->store_id, handle.store_id, STORE_ID_SIZE);
    }
    return FP_OK;
}

static bool has_options(const fp_task *task)
{
    return task->argv || task->label || task->cwd || task->env || task->after || task->timeout ||
           task->delay || task->priority || task->retries || task->fixed_rate ||
           task->fixed_delay || task->continue_on_failure || task->skip_missed;
}

static fp_status add_options(struct task_message *message, fp_client *client, const fp_task *task,
                             fp_error *error)
{
    pb_options *options = message->task.options = &message->options;
    *options = (pb_options)PB(OPTIONS__INIT);
    options->timeout_ms = task->timeout == FP_FOREVER ? 0 : nanos_to_ms(task->timeout);
    options->priority = task->priority;
    options->retries = task->retries;
    options->cwd = string_to_bytes(task->cwd);
    options->label = string_to_bytes(task->label);
    options->delay_ms = nanos_to_ms(task->delay);
    options->fixed_rate_ms = nanos_to_ms(task->fixed_rate);
    options->fixed_delay_ms = nanos_to_ms(task->fixed_delay);
    options->continue_on_failure = task->continue_on_failure;
    options->skip_missed = task->skip_missed;

    const char *cwd = task->cwd ? task->cwd : "";
    fp_status status = add_strings(message, task, error);
    if (status == FP_OK && message->task.command && *cwd != '/' && servers_are_local(client))
        status = add_local_cwd(message, cwd, error);
    return status == FP_OK ? add_dependencies(message, task->after, error) : status;
}

static fp_status add_limits(pb_options *options, fp_client *client, const fp_task_limits *limits,
                            fp_error *error)
{
    if ((unsigned)limits->sandbox > FP_SANDBOX_STRICT)
        return fp_error_set(error, FP_EINVAL, "the task's sandbox (%d) is not an fp_sandbox",
                            (int)limits->sandbox);
    if (!servers_enforce_limits(client))
        return fp_error_set(error, FP_ESTATE, "a server is too old to enforce the task's %s",
                            limits->sandbox ? "sandbox" : "memory limit");
    options->memory_bytes = limits->memory_bytes;
    options->sandbox = (pb_sandbox)limits->sandbox;
    return FP_OK;
}

fp_status task_message_init(struct task_message *message, fp_client *client, const fp_task *task,
                            const fp_task_limits *limits, fp_error *error)
{
    message->task = (pb_task)PB(TASK__INIT);
    memset(message->store_id, 0, sizeof message->store_id);
    message->strings = nullptr;
    message->cwd = nullptr;
    fp_status status = validate_task(client, task, error);
    if (status != FP_OK)
        return status;
    if (task->function)
        message->task.function = (char *)task->function;
    if (task->pool)
        message->task.pool = (char *)task->pool;
    message->task.input = pb_from_bytes(task->input);
    bool has_limits = limits && (limits->memory_bytes || limits->sandbox);
    if (has_limits || has_options(task))
        status = add_options(message, client, task, error);
    return status == FP_OK && has_limits ? add_limits(&message->options, client, limits, error)
                                         : status;
}

void task_message_fini(struct task_message *message)
{
    free(message->strings);
    free(message->cwd);
}
