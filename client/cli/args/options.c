#include "args/options.h"

#include "io/diagnostics.h"
#include "protocol/enum_names.h"
#include "protocol/quota_spec.h"
#include "text/escape.h"
#include "text/handle.h"
#include "text/name.h"
#include "text/quantity.h"

#include <string.h>

static constexpr int64_t MAX_JOBS = 1'000'000;
static constexpr char TOKEN_PREFIX[] = "fp1_";
static constexpr option_set OPTS_REPEATABLE = OPT(STATE) | OPT(AFTER) | OPT(ENV);

static_assert(OPTION_COUNT < 64, "an option_set has a bit for each option");

static const struct option_spec option_specs[OPTION_COUNT] = {
    [OPTION_NO_STDIN] = {"no-stdin", 'n', nullptr,
                         "give the command an empty stdin, and do not read standard input"},
    [OPTION_JOBS] = {"jobs", 'j', "N",
                     "keep at most N tasks in flight (default: adapts to the pool's threads and "
                     "the tasks' duration)"},
    [OPTION_NULL] = {"null", '0', nullptr,
                     "items end with a NUL, as from find -print0, and are not modified"},
    [OPTION_COLSEP] = {"colsep", 0, "REGEX",
                       "split each item into columns {1}, {2}... at this extended regular "
                       "expression; \\t is a tab"},
    [OPTION_PLACEHOLDER] = {"placeholder", 'I', "STRING",
                            "make STRING the only placeholder, so that braces are literal"},
    [OPTION_UNORDERED] = {"unordered", 0, nullptr,
                          "print each result when it is ready, not in input order"},
    [OPTION_NO_PROGRESS] = {"no-progress", 0, nullptr, "show no progress bar on a terminal"},
    [OPTION_ANY] = {"any", 0, nullptr,
                    "wait only for the first task to finish; --json identifies it"},
    [OPTION_WAIT_TIMEOUT] = {"wait", 0, "DUR",
                             "stop waiting after DUR, with exit code 75; the tasks continue"},
    [OPTION_NO_INTERRUPT] = {"no-interrupt", 0, nullptr,
                             "let a running task finish, and discard its result"},
    [OPTION_FOLLOW] = {"follow", 'f', nullptr, "keep printing until the task finishes"},
    [OPTION_STATE] =
        {"state", 0, "STATE",
         "only tasks in this state; may be repeated: scheduled, queued, running, cancelling, "
         "succeeded, failed, cancelled, timed_out or lost"},
    [OPTION_QUIET] = {"quiet", 'q', nullptr, "print only the handles"},
    [OPTION_NOW] = {"now", 0, nullptr,
                    "interrupt running tasks, cancel queued ones and print their handles"},
    [OPTION_WAIT] = {"wait", 0, nullptr, "return only when every task has finished"},
    [OPTION_POOL_FILTER] = {"pool", 0, "NAME", "only this pool"},
    [OPTION_ROLE] = {"role", 0, "ROLE", "the token's role: admin, caller or viewer"},
    [OPTION_POOLS] = {"pools", 0, "A,B", "allow only these pools; '*' allows all"},
    [OPTION_FUNCTIONS] = {"functions", 0, "F,G", "allow only these functions; '*' allows all"},
    [OPTION_MAX_RUNNING] = {"max-running", 0, "N",
                            "run at most N tasks at a time, while the others wait; or unlimited"},
    [OPTION_MAX_QUEUED] = {"max-queued", 0, "N",
                           "refuse a task when N are already waiting; or unlimited"},
    [OPTION_MAX_STORE] = {"max-store", 0, "SIZE",
                          "store at most SIZE of tasks and output; or unlimited"},
    [OPTION_MAX_PRIORITY] = {"max-priority", 0, "N", "refuse a priority above N; or unlimited"},
    [OPTION_EXPIRES] = {"expires", 0, "DUR", "stop accepting the token DUR from now; or never"},
    [OPTION_CANCEL_TASKS] = {"cancel-tasks", 0, nullptr, "also cancel its unfinished tasks"},
    [OPTION_INTERVAL] = {"interval", 0, "DUR", "time between updates (default 1s)"},
    [OPTION_DURATION] = {"duration", 0, "DUR", "time for each measurement (default 1s)"},
    [OPTION_SIZE] = {"size", 0, "SIZE", "bytes in each task and each result (default 64)"},
    [OPTION_POOL] = {"pool", 0, "NAME", "run in this pool, not in \"default\""},
    [OPTION_TIMEOUT] = {"timeout", 0, "DUR", "stop an attempt that has run this long"},
    [OPTION_MEMORY] = {"memory", 0, "SIZE", "kill the task if its processes use more memory"},
    [OPTION_SANDBOX] =
        {"sandbox", 0, "LEVEL",
         "confine a command: standard, or strict (also no network and no writes outside $TMPDIR)"},
    [OPTION_PRIORITY] = {"priority", 0, "N", "higher priorities are dequeued first (default 0)"},
    [OPTION_RETRIES] = {"retries", 0, "N",
                        "retry up to N times after a failure, a timeout or a crash"},
    [OPTION_KEY] = {"key", 0, "KEY",
                    "run at most one task with this key; a duplicate gets the existing task"},
    [OPTION_AFTER] = {"after", 0, "HANDLE", "start when this task has succeeded; may be repeated"},
    [OPTION_ENV] = {"env", 0, "NAME=VALUE", "set a variable for a command; may be repeated"},
    [OPTION_CWD] = {"cwd", 0, "DIR",
                    "start a command in DIR (default: the current directory over ipc://, the "
                    "server's over tcp://)"},
    [OPTION_LABEL] = {"label", 0, "TEXT", "text to show in list, status and top"},
    [OPTION_DELAY] = {"delay", 0, "DUR", "start no sooner than DUR from now"},
    [OPTION_FIXED_RATE] = {"fixed-rate", 0, "DUR", "repeat, with DUR from start to start"},
    [OPTION_FIXED_DELAY] = {"fixed-delay", 0, "DUR", "repeat, with DUR from end to start"},
    [OPTION_SKIP_MISSED] = {"skip-missed", 0, nullptr,
                            "with --fixed-rate, skip the runs that were missed"},
    [OPTION_CONTINUE_ON_FAILURE] = {"continue-on-failure", 0, nullptr,
                                    "keep repeating after a run has failed"},
    [OPTION_JSON] = {"json", 0, nullptr, "print one JSON object a line"},
    [OPTION_SERVER] = {"server", 's', "URL",
                       "tcp://HOST:PORT, HOST:PORT, ipc://PATH, or a comma-separated list "
                       "(default: FARPOOL_SERVER, else this user's local server)"},
    [OPTION_TOKEN_FILE] = {"token-file", 0, "FILE",
                           "the token for tcp:// (default: FARPOOL_TOKEN or FARPOOL_TOKEN_FILE)"},
    [OPTION_RECONNECT] = {"reconnect", 0, "DUR",
                          "the reconnection timeout (default: FARPOOL_RECONNECT, else 60s)"},
    [OPTION_HELP] = {"help", 'h', nullptr, "print this help"},
    [OPTION_VERSION] = {"version", 0, nullptr, "print the version"},
};

struct option_spec option_get_spec(enum option_id id)
{
    if (!(OPTION_BIT(id) & OPTS_POOL_SETTINGS))
        return option_specs[id];
    const struct pool_setting *setting = &pool_settings[id - OPTION_POOL_SETTINGS];
    return (struct option_spec){setting->name, 0, setting->value, setting->help};
}

void options_init(struct options *options)
{
    *options = (struct options){
        .size = 64,
        .wait_timeout = FP_FOREVER,
        .interval = FP_SECOND,
        .duration = FP_SECOND,
    };
}

void options_fini(struct options *options)
{
    string_list_fini(&options->env);
    string_list_fini(&options->after);
    string_list_fini(&options->pool_settings);
    string_list_fini(&options->quotas);
}

static fp_status parse_period(const char *text, fp_nanos *period, fp_error *error)
{
    fp_status status = duration_parse(text, period, error);
    if (status == FP_OK && *period == 0)
        return fp_error_set(error, FP_EINVAL, "'%s' is not greater than 0", text);
    return status;
}

static fp_status add_env(struct options *options, const char *value, fp_error *error)
{
    size_t name_length = strcspn(value, "=");
    if (name_length == 0 || value[name_length] != '=')
        return fp_error_set(error, FP_EINVAL, "'%s' is not NAME=VALUE", value);
    for (size_t i = 0; i < options->env.count; i++) {
        const char *previous = options->env.items[i];
        if (strncmp(previous, value, name_length + 1) == 0 && strcmp(previous, value) != 0)
            return fp_error_set(error, FP_EINVAL, "%.*s is set twice, to different values",
                                (int)name_length, value);
    }
    string_list_append(&options->env, value);
    options->task.env = options->env.items;
    return FP_OK;
}

static fp_status set_sandbox(struct options *options, const char *value, fp_error *error)
{
    static const char *const names[] = {[FP_SANDBOX_STANDARD] = "standard",
                                        [FP_SANDBOX_STRICT] = "strict"};
    size_t index = 0;
    fp_status status = choice_parse(value, "sandbox", names, FP_SANDBOX_STRICT + 1, &index, error);
    options->limits.sandbox = (fp_sandbox)index;
    return status;
}

static fp_status set_task_option(struct options *options, enum option_id id, const char *value,
                                 fp_error *error)
{
    fp_task *task = &options->task;
    fp_status status = FP_OK;
    int64_t number = 0;
    switch (id) {
    case OPTION_POOL:
        task->pool = value;
        return name_validate("pool", value, error);
    case OPTION_TIMEOUT:
        return duration_parse(value, &task->timeout, error);
    case OPTION_MEMORY:
        status = size_parse(value, &options->limits.memory_bytes, error);
        if (status == FP_OK && options->limits.memory_bytes == 0)
            return fp_error_set(error, FP_EINVAL, "the limit must be above 0");
        break;
    case OPTION_SANDBOX:
        return set_sandbox(options, value, error);
    case OPTION_PRIORITY:
        status = integer_parse(value, INT32_MIN, INT32_MAX, &number, error);
        task->priority = (int32_t)number;
        break;
    case OPTION_RETRIES:
        status = integer_parse(value, 0, INT32_MAX, &number, error);
        task->retries = (uint32_t)number;
        break;
    case OPTION_KEY:
        task->key = (fp_bytes){value, strlen(value)};
        break;
    case OPTION_AFTER:
        string_list_append(&options->after, value);
        task->after = options->after.items;
        return handle_parse(value, &(struct handle){0}, error);
    case OPTION_ENV:
        return add_env(options, value, error);
    case OPTION_CWD:
        task->cwd = value;
        break;
    case OPTION_LABEL:
        task->label = value;
        break;
    case OPTION_DELAY:
        return duration_parse(value, &task->delay, error);
    case OPTION_FIXED_RATE:
        return parse_period(value, &task->fixed_rate, error);
    case OPTION_FIXED_DELAY:
        return parse_period(value, &task->fixed_delay, error);
    default:
        break;
    }
    return status;
}

static fp_status set_pool_setting(struct options *options, const char *name, const char *value,
                                  fp_error *error)
{
    string_list_append(&options->pool_settings, name);
    string_list_append(&options->pool_settings, value);
    return pool_spec_set(&(pb_pool_spec)PB(POOL_SPEC__INIT), name, value, error);
}

static fp_status set_quota(struct options *options, const char *name, const char *value,
                           fp_error *error)
{
    string_list_append(&options->quotas, name);
    string_list_append(&options->quotas, value);
    return quota_spec_set(&(pb_quotas)PB(QUOTAS__INIT), name, value, error);
}

static fp_status set_state(struct options *options, const char *value, fp_error *error)
{
    pb_state state;
    fp_status status = state_parse(value, &state, error);
    if (status == FP_OK)
        options->states |= 1U << state;
    return status;
}

static fp_status set_role(struct options *options, const char *value, fp_error *error)
{
    pb_role role;
    fp_status status = role_parse(value, &role, error);
    if (status == FP_OK)
        options->role = (fp_role)role;
    return status;
}

/* Every option either accumulates its values or accepts only one. */
static fp_status check_repetition(const struct options *options, enum option_id id,
                                  const char *value, fp_error *error)
{
    const char *previous = options->values[id];
    if (!previous || strcmp(previous, value) == 0 || OPTION_BIT(id) & OPTS_REPEATABLE)
        return FP_OK;
    if (id == OPTION_TOKEN_FILE) /* a value may be a token, given by mistake */
        return fp_error_set(error, FP_EINVAL,
                            "given twice with different values, but it takes one");
    return fp_error_set(error, FP_EINVAL, "given twice, as '%s' and '%s', but it takes one value%s",
                        ESCAPED(previous), ESCAPED(value),
                        id == OPTION_SERVER ? "; separate several servers with commas" : "");
}

fp_status options_set(struct options *options, enum option_id id, const char *value,
                      fp_error *error)
{
    /* An empty value is usually an unset shell variable, so it never selects the default. */
    if (value && *value == '\0' && id != OPTION_LABEL)
        return fp_error_set(error, FP_EINVAL, "the value is empty");
    if (!value && OPTION_BIT(id) & OPTS_POOL_SETTINGS)
        value = "true";
    if (value && check_repetition(options, id, value, error) != FP_OK)
        return FP_EINVAL;
    options->present |= OPTION_BIT(id);
    options->values[id] = value;
    if (OPTION_BIT(id) & OPTS_POOL_SETTINGS)
        return set_pool_setting(options, option_get_spec(id).name, value, error);
    if (!value) {
        options->task.skip_missed |= id == OPTION_SKIP_MISSED;
        options->task.continue_on_failure |= id == OPTION_CONTINUE_ON_FAILURE;
        return FP_OK;
    }

    if (OPTION_BIT(id) & OPTS_QUOTAS)
        return set_quota(options, option_get_spec(id).name, value, error);

    switch (id) {
    case OPTION_JOBS:
        return integer_parse(value, 1, MAX_JOBS, &options->jobs, error);
    case OPTION_WAIT_TIMEOUT:
        return duration_parse(value, &options->wait_timeout, error);
    case OPTION_STATE:
        return set_state(options, value, error);
    case OPTION_POOL_FILTER:
        options->pool_filter = value;
        return name_validate("pool", value, error);
    case OPTION_ROLE:
        return set_role(options, value, error);
    case OPTION_INTERVAL:
        return parse_period(value, &options->interval, error);
    case OPTION_DURATION:
        return parse_period(value, &options->duration, error);
    case OPTION_SIZE:
        return size_parse(value, &options->size, error);
    case OPTION_SERVER:
        options->client.servers = value;
        return FP_OK;
    case OPTION_TOKEN_FILE:
        options->client.token_file = value;
        if (strlen(value) == FP_TOKEN_SIZE - 1 &&
            strncmp(value, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) == 0)
            return fp_error_set(
                error, FP_EINVAL,
                "the value is a token, not a file name; other users can see arguments, so "
                "put it in a file or in FARPOOL_TOKEN");
        return FP_OK;
    case OPTION_RECONNECT: {
        fp_status status = duration_parse(value, &options->client.reconnect, error);
        if (options->client.reconnect == 0) /* the library treats 0 as the default */
            options->client.reconnect = -1;
        return status;
    }
    default:
        return set_task_option(options, id, value, error);
    }
}
