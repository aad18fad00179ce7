/* Checks a task against the caller's role and the limits of execve. */
#include "execution/function_registry.h"

#include "runtime/clock.h"
#include "text/escape.h"
#include "text/quantity.h"

#include <limits.h>
#include <string.h>

static bool has_byte(ProtobufCBinaryData bytes, char byte)
{
    return bytes.len > 0 && memchr(bytes.data, byte, bytes.len);
}

static fp_status check_strings(const char *kind, const ProtobufCBinaryData *strings, size_t count,
                               size_t *total_bytes, fp_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (strings[i].len > COMMAND_MAX_STRING_BYTES)
            return fp_error_set(error, FP_ELIMIT,
                                "%s %zu has %zu bytes, over the system's limit of %zu; send large "
                                "data on stdin",
                                kind, i + 1, strings[i].len, COMMAND_MAX_STRING_BYTES);
        if (has_byte(strings[i], '\0'))
            return fp_error_set(error, FP_EINVAL,
                                "%s %zu contains a NUL byte, which execve does not accept; send "
                                "binary data on stdin",
                                kind, i + 1);
        *total_bytes += strings[i].len + 1;
    }
    return FP_OK;
}

static fp_status check_env_and_cwd(const pb_options *options, fp_error *error)
{
    char text[128];
    for (size_t i = 0; i < options->n_env; i++) {
        ProtobufCBinaryData variable = options->env[i];
        if (!has_byte(variable, '=') || variable.data[0] == '=')
            return fp_error_set(error, FP_EINVAL, "the variable '%s' is not NAME=value",
                                escape_bytes(variable.data, variable.len, text, sizeof text));
    }
    if (options->cwd.len >= PATH_MAX)
        return fp_error_set(error, FP_ELIMIT, "cwd has %zu bytes, over the system's limit of %d",
                            options->cwd.len, PATH_MAX - 1);
    if (has_byte(options->cwd, '\0'))
        return fp_error_set(error, FP_EINVAL, "cwd contains a NUL byte");
    return FP_OK;
}

/* `command` and `options` may be nullptr. */
static fp_status check_launch(const pb_command *command, const pb_options *options, fp_error *error)
{
    size_t argument_count = command ? command->n_argv : 0,
           variable_count = options ? options->n_env : 0;
    if (argument_count + variable_count > COMMAND_MAX_STRINGS)
        return fp_error_set(error, FP_ELIMIT,
                            "the command has %zu arguments and variables, over the limit of %zu; "
                            "split it, or send the list on stdin",
                            argument_count + variable_count, COMMAND_MAX_STRINGS);
    size_t total_bytes = 0;
    fp_status status = FP_OK;
    if (command)
        status = check_strings("argument", command->argv, argument_count, &total_bytes, error);
    if (!status && options)
        status = check_strings("variable", options->env, variable_count, &total_bytes, error);
    if (!status && options)
        status = check_env_and_cwd(options, error);
    if (!status && total_bytes > COMMAND_MAX_BYTES)
        return fp_error_set(error, FP_ELIMIT,
                            "the command's arguments and variables have %zu bytes, over the limit "
                            "of %zu; split it, or send the data on stdin",
                            total_bytes, COMMAND_MAX_BYTES);
    return status;
}

static fp_status check_command(const pb_task *task, pb_role role, fp_error *error)
{
    if (role != PB_ROLE(ADMIN))
        return fp_error_set(error, FP_EDENIED,
                            "only an admin token may run a command; `farpool functions` lists what "
                            "this token may run");
    if (task->command->n_argv == 0 || task->command->argv[0].len == 0)
        return fp_error_set(error, FP_EINVAL, "the command's program name is empty");
    if (task->command->live_stdin && task->input.len > 0)
        return fp_error_set(error, FP_EINVAL, "a command takes input or live stdin, not both");
    return check_launch(task->command, task->options, error);
}

/* A task may tighten its function's policy, and never relax it. */
static fp_status check_policy(const struct function *function, const pb_options *options,
                              fp_error *error)
{
    const struct function_policy *policy = &function->policy;
    char requested[QUANTITY_TEXT_SIZE], limit[QUANTITY_TEXT_SIZE];
    if (function->runs_in_server && (options->memory_bytes || options->sandbox))
        return fp_error_set(error, FP_EINVAL, "'%s' runs inside the server, so it cannot have a %s",
                            function->name, options->sandbox ? "sandbox" : "memory limit");
    if ((int)options->sandbox > (int)policy->sandbox && strcmp(function->kind, "command") != 0)
        return fp_error_set(
            error, FP_EINVAL,
            "'%s' runs in warm workers with sandbox = %s, which a task cannot change",
            function->name, sandbox_level_get_name(policy->sandbox));
    if (policy->memory_bytes && options->memory_bytes > policy->memory_bytes)
        return fp_error_set(error, FP_EDENIED,
                            "the task's memory of %s exceeds the limit of %s for '%s'",
                            size_format(options->memory_bytes, requested),
                            size_format(policy->memory_bytes, limit), function->name);
    if (policy->timeout_ms && options->timeout_ms > policy->timeout_ms)
        return fp_error_set(
            error, FP_EDENIED, "the task's timeout of %s exceeds the limit of %s for '%s'",
            duration_format(clock_convert_ms(options->timeout_ms), (char[QUANTITY_TEXT_SIZE]){}),
            duration_format((fp_nanos)policy->timeout_ms * FP_MILLISECOND, limit), function->name);
    return FP_OK;
}

static fp_status check_function(const struct function *function, const pb_options *options,
                                pb_role role, fp_error *error)
{
    if (function->admin_only && role != PB_ROLE(ADMIN))
        return fp_error_set(error, FP_EDENIED,
                            "only an admin token may call '%s', since it runs arbitrary code",
                            function->name);
    fp_status status = options ? check_policy(function, options, error) : FP_OK;
    if (status != FP_OK || !options || (options->n_env == 0 && options->cwd.len == 0))
        return status;
    if (strcmp(function->kind, "command") != 0)
        return fp_error_set(error, FP_EINVAL,
                            "env and cwd apply only to commands, and '%s' is a %s function",
                            function->name, function->kind);
    if (role != PB_ROLE(ADMIN))
        return fp_error_set(error, FP_EDENIED,
                            "only an admin token may change the env or cwd of '%s'",
                            function->name);
    return check_launch(nullptr, options, error);
}

fp_status registry_validate_task(const struct registry *registry, const pb_task *task, pb_role role,
                                 const struct function **function, fp_error *error)
{
    *function = nullptr;
    if (role != PB_ROLE(ADMIN) && role != PB_ROLE(CALLER))
        return fp_error_set(error, FP_EDENIED, "running tasks needs a caller or admin token");
    if (task->options && (unsigned)task->options->sandbox >= SANDBOX_LEVEL_COUNT)
        return fp_error_set(error, FP_EINVAL, "the task's sandbox, %d, is unknown to this server",
                            (int)task->options->sandbox);
    bool has_function = task->function && *task->function;
    if (has_function == (task->command != nullptr))
        return fp_error_set(error, FP_EINVAL, "a task needs a function or a command, %s",
                            has_function ? "not both" : "and this has neither");
    if (!has_function)
        return check_command(task, role, error);
    *function = registry_find(registry, task->function);
    if (!*function)
        return fp_error_set(error, FP_ENOTFOUND,
                            "no function is named '%s'; `farpool functions` lists them, and a "
                            "command goes after `--`",
                            ESCAPED(task->function));
    return check_function(*function, task->options, role, error);
}
