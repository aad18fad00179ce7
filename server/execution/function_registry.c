#include "execution/function_registry.h"

#include "config/config.h"
#include "execution/plugin/builtins.h"
#include "execution/plugin/native.h"
#include "execution/plugin/plugin_file.h"
#include "execution/plugin/plugin_host.h"
#include "execution/process/command.h"
#include "execution/process/thread_limit.h"
#include "execution/sandbox/denial_hint.h"
#include "execution/worker/python_launch.h"
#include "execution/worker/worker.h"
#include "text/escape.h"
#include "text/name.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

constexpr uint64_t MAX_LISTING_BYTES = 16 << 20;

struct registry {
    struct supervisor_pool supervisors;
    struct function_runner *runners;
    bool has_default_pools;  /* in the policy of some function */
    struct buffer functions; /* of struct function, sorted; each owns its name and description */
};

static int compare_name(const void *name, const void *function)
{
    return strcmp(name, ((const struct function *)function)->name);
}

const struct function *registry_list(const struct registry *registry, size_t *count)
{
    *count = registry->functions.len / sizeof(struct function);
    return (const struct function *)registry->functions.data;
}

const struct function *registry_find(const struct registry *registry, const char *name)
{
    size_t count;
    const struct function *functions = registry_list(registry, &count);
    return count ? bsearch(name, functions, count, sizeof *functions, compare_name) : nullptr;
}

const char *registry_get_pool_name(const struct registry *registry, const pb_task *task)
{
    const struct function *function = registry->has_default_pools && !*task->pool
                                          ? registry_find(registry, task->function)
                                          : nullptr;
    return function && function->policy.pool ? function->policy.pool : task->pool;
}

bool registry_may_be_confined(const struct registry *registry, pid_t pid)
{
    return supervisor_pool_may_be_confined(&registry->supervisors, pid);
}

/* Passes nullptr through, for add_function to report. */
static struct function_runner *adopt_runner(struct registry *registry,
                                            struct function_runner *runner)
{
    if (runner)
        LL_PREPEND(registry->runners, runner);
    return runner;
}

static fp_status add_function(struct registry *registry, struct function function, fp_error *error)
{
    const struct function *existing = registry_find(registry, function.name);
    if (existing)
        return fp_error_set(error, FP_EINVAL, "there is already a %s function named '%s'",
                            existing->kind, existing->name);
    char *name = strdup(function.name);
    char *description = strdup(function.description ? function.description : "");
    pb_task spec = PB(TASK__INIT);
    spec.function = (char *)function.name;
    uint8_t *packed = malloc(pb(task__get_packed_size)(&spec));
    if (!function.runner || !name || !description || !packed ||
        !buffer_reserve(&registry->functions, sizeof function)) {
        free(name);
        free(description);
        free(packed);
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    }
    function.name = name;
    function.description = description;
    function.default_spec = (fp_bytes){packed, pb(task__pack)(&spec, packed)};

    struct function *functions = (struct function *)registry->functions.data;
    size_t index = registry->functions.len / sizeof function;
    for (; index > 0 && compare_name(name, &functions[index - 1]) < 0; index--)
        functions[index] = functions[index - 1];
    functions[index] = function;
    registry->functions.len += sizeof function;
    registry->has_default_pools |= function.policy.pool != nullptr;
    return FP_OK;
}

static fp_status add_native_functions(struct registry *registry, const fp_plugin *plugin,
                                      const char *kind, struct function_policy policy,
                                      fp_error *error)
{
    fp_status status = FP_OK;
    for (size_t i = 0; !status && i < plugin->count; i++) {
        const fp_plugin_function *definition = &plugin->functions[i];
        struct native_function *native = native_function_new(definition);
        struct function function = {
            .name = definition->name,
            .kind = kind,
            .description = definition->description,
            .idempotent = definition->flags & FP_IDEMPOTENT,
            .runs_in_server = true,
            .policy = policy,
            .can_crash_server = plugin != &builtin_functions,
            .runner = adopt_runner(registry, native ? &native->runner : nullptr),
        };
        status = add_function(registry, function, error);
    }
    return status;
}

static struct launch create_host_launch(const char *mode, const struct config_plugin *config)
{
    struct launch launch = {};
    launch_add_string(&launch, LAUNCH_ARGUMENT, SELF_EXECUTABLE);
    launch_add_string(&launch, LAUNCH_ARGUMENT, mode);
    launch_add_string(&launch, LAUNCH_ARGUMENT, config->path);
    launch_apply_policy(&launch, &config->policy);
    return launch;
}

/* Returns nullptr at the end of the listing. */
static const char *read_listing_string(fp_bytes *listing)
{
    const char *start = listing->data;
    const char *end = listing->len ? memchr(start, '\0', listing->len) : nullptr;
    if (end)
        *listing = (fp_bytes){end + 1, listing->len - (size_t)(end + 1 - start)};
    return end ? start : nullptr;
}

/* Adds each function of `listing`, with the other members of `prototype`. */
static fp_status add_listed_functions(struct registry *registry, struct function prototype,
                                      fp_bytes listing, fp_error *error)
{
    struct function function = prototype;
    fp_status status = FP_OK;
    const char *description, *idempotent;
    while (!status && (function.name = read_listing_string(&listing)) &&
           (description = read_listing_string(&listing)) &&
           (idempotent = read_listing_string(&listing))) {
        function.description = *description ? description : prototype.description;
        function.idempotent = prototype.idempotent || *idempotent == '1';
        status = name_validate("function", function.name, error);
        if (!status)
            status = add_function(registry, function, error);
    }
    return status;
}

/* Runs and frees `launch`, which describes `subject` on stdout. The caller finalizes `output`. */
static fp_status run_probe(struct registry *registry, struct launch *launch, const char *subject,
                           struct output *output, fp_error *error)
{
    static const struct output_policy policy = {nullptr, MAX_LISTING_BYTES, "", nullptr, nullptr};
    output_init(output, &policy, (struct spool_key){});
    struct run run = {.output = output};
    command_run_launch(&registry->supervisors, launch, &run);
    launch_fini(launch);

    fp_status status = FP_OK;
    fp_bytes log = output_get_bytes(output, STREAM_LOG);
    char text[sizeof error->message];
    if (run.outcome.reason == PB_REASON(EXIT_CODE) && log.len > 0) {
        const char *newline = memrchr(log.data, '\n', log.len - 1);
        const char *last_line = newline ? newline + 1 : log.data;
        size_t len = log.len - 1 - (size_t)(last_line - (const char *)log.data);
        status =
            fp_error_set(error, FP_EINVAL, "%s", escape_bytes(last_line, len, text, sizeof text));
    } else if (run.outcome.reason != PB_REASON(NONE)) {
        status = fp_error_set(error, FP_EINVAL, "cannot load %s: %s", ESCAPED(subject),
                              run.outcome.message ? run.outcome.message : "out of memory");
    }
    free(run.outcome.message);
    return status;
}

/* Adds the functions that `list_launch` names, served by `serve_launch`. Frees both launches. */
static fp_status add_hosted_functions(struct registry *registry, struct function prototype,
                                      struct launch list_launch, struct launch serve_launch,
                                      fp_error *error)
{
    prototype.runner =
        adopt_runner(registry, worker_pool_new(&registry->supervisors, &serve_launch));
    struct output output;
    fp_status status = run_probe(registry, &list_launch, prototype.name, &output, error);
    if (!status)
        status = add_listed_functions(registry, prototype, output_get_bytes(&output, STREAM_OUTPUT),
                                      error);
    output_fini(&output);
    return status;
}

static fp_status add_plugin(struct registry *registry, const struct config_plugin *config,
                            fp_error *error)
{
    if (config->isolated)
        return add_hosted_functions(
            registry,
            (struct function){.name = config->path, .kind = "plugin", .policy = config->policy},
            create_host_launch(PLUGIN_HOST_LIST, config),
            create_host_launch(PLUGIN_HOST_SERVE, config), error);
    const fp_plugin *plugin;
    fp_status status = plugin_load(config->path, &plugin, error);
    return status ? status
                  : add_native_functions(registry, plugin, "plugin", config->policy, error);
}

static fp_status add_configured_function(struct registry *registry,
                                         const struct config_function *config, const char *python,
                                         fp_error *error)
{
    struct function function = {
        .name = config->name,
        .description = config->description,
        .idempotent = config->idempotent,
        .policy = config->policy,
    };
    if (config->kind == CONFIG_PYTHON_MODULE) {
        function.kind = "worker";
        return add_hosted_functions(registry, function,
                                    python_create_module_launch(config, python, "list"),
                                    python_create_module_launch(config, python, "serve"), error);
    }
    if (config->kind == CONFIG_COMMAND) {
        function.kind = "command";
        function.runner = adopt_runner(registry, named_command_new(&registry->supervisors, config));
    } else {
        struct launch launch = {};
        command_add_config(&launch, config);
        function.kind = "worker";
        function.runner = adopt_runner(registry, worker_pool_new(&registry->supervisors, &launch));
    }
    return add_function(registry, function, error);
}

/* The default interpreter is the function `python`. If there are several, each is also a function
 * named for its version, by which clients choose. */
static fp_status add_python(struct registry *registry, const struct config *config, size_t index,
                            fp_error *error)
{
    const char *interpreter = config->pythons[index];
    struct launch launch = python_create_executor_launch(interpreter);
    struct function function = {
        .name = "python",
        .kind = "worker",
        .description = "Runs a pickled callable for farpool.Executor",
        .admin_only = true,
        .runner =
            adopt_runner(registry, worker_pool_new_exclusive(&registry->supervisors, &launch)),
    };
    fp_status status = index == 0 ? add_function(registry, function, error) : FP_OK;
    if (status || config->python_count == 1)
        return status;

    struct output output;
    fp_error cause;
    char name[NAME_SIZE] = "";
    launch = python_create_version_launch(interpreter);
    status = run_probe(registry, &launch, "its version", &output, &cause);
    fp_bytes version = output_get_bytes(&output, STREAM_OUTPUT);
    if (version.len > 0 && version.len < sizeof name)
        memcpy(name, version.data, version.len);
    output_fini(&output);
    function.name = name;
    if (!status)
        status = name_validate("function", name, &cause);
    if (!status)
        status = add_function(registry, function, &cause);
    return status ? fp_error_set(error, status, "the Python interpreter '%s': %s",
                                 ESCAPED(interpreter), cause.message)
                  : FP_OK;
}

static fp_status add_all_functions(struct registry *registry, const struct config *config,
                                   fp_error *error)
{
    fp_status status = add_native_functions(registry, &builtin_functions, "builtin",
                                            (struct function_policy){}, error);
    for (size_t i = 0; !status && i < config->python_count; i++)
        status = add_python(registry, config, i, error);
    fp_error cause;
    for (size_t i = 0; !status && i < config->plugin_count; i++)
        if (add_plugin(registry, &config->plugins[i], &cause))
            status = fp_error_set(error, cause.status, "%s: %s", config->plugins[i].origin,
                                  cause.message);
    for (size_t i = 0; !status && i < config->function_count; i++)
        if (add_configured_function(registry, &config->functions[i], config->pythons[0], &cause))
            status = fp_error_set(error, cause.status, "%s: %s", config->functions[i].origin,
                                  cause.message);
    return status;
}

fp_status registry_new(const struct config *config, struct registry **registry, fp_error *error)
{
    /* A command may close its stdin, and a spool file may reach RLIMIT_FSIZE. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct registry *created = calloc(1, sizeof *created);
    if (!created)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    fp_status status = supervisor_pool_init(&created->supervisors, config, error);
    if (!status)
        status = add_all_functions(created, config, error);
    if (!status)
        supervisor_pool_discard_confined(&created->supervisors);
    if (status)
        registry_free(created);
    else
        *registry = created;
    return status;
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    supervisor_pool_fini(&registry->supervisors);
    struct function_runner *runner, *next;
    LL_FOREACH_SAFE (registry->runners, runner, next)
        runner->free(runner);
    size_t count;
    const struct function *functions = registry_list(registry, &count);
    for (size_t i = 0; i < count; i++) {
        free((char *)functions[i].name);
        free((char *)functions[i].description);
        free((void *)functions[i].default_spec.data);
    }
    buffer_fini(&registry->functions);
    free(registry);
}

void registry_release_connection(const struct registry *registry, uint64_t connection_id)
{
    idle_reaper_end_reservations(registry->supervisors.reaper, connection_id);
}

void run_execute(struct registry *registry, struct run *run)
{
    if (fp_token_cancelled(run->token))
        run_fail(run, PB_REASON(ERROR), "the task was stopped before it started");
    else if (run->function)
        run->function->runner->run(run->function->runner, run);
    else
        command_run(&registry->supervisors, run);

    if (run->outcome.reason != PB_REASON(NONE))
        denial_hint_add(run, &registry->supervisors.sandbox_policy, run_get_sandbox(run));

    /* A failed append takes precedence, since it causes other failures, such as the SIGTERM. */
    fp_error error;
    if (output_finish(run->output, &error)) {
        free(run->outcome.message);
        run->outcome = (struct run_outcome){.cpu_us = run->outcome.cpu_us,
                                            .peak_memory_bytes = run->outcome.peak_memory_bytes};
        run_fail(run, PB_REASON(ERROR), "%s", error.message);
    }
}
