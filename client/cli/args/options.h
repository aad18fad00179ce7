/* The syntax, help text and parsed value of every option. */
#ifndef FARPOOL_CLI_OPTIONS_H
#define FARPOOL_CLI_OPTIONS_H

#include "args/string_list.h"
#include "protocol/pool_spec.h"

#include <farpool/client.h>

/* In the order of --help. */
enum option_id : int {
    OPTION_NO_STDIN,
    OPTION_JOBS,
    OPTION_NULL,
    OPTION_COLSEP,
    OPTION_PLACEHOLDER,
    OPTION_UNORDERED,
    OPTION_NO_PROGRESS,
    OPTION_ANY,
    OPTION_WAIT_TIMEOUT,
    OPTION_NO_INTERRUPT,
    OPTION_FOLLOW,
    OPTION_STATE,
    OPTION_QUIET,
    OPTION_NOW,
    OPTION_WAIT,
    OPTION_POOL_FILTER,
    OPTION_ROLE,
    OPTION_POOLS,
    OPTION_FUNCTIONS,
    OPTION_MAX_RUNNING,
    OPTION_MAX_QUEUED,
    OPTION_MAX_STORE,
    OPTION_MAX_PRIORITY,
    OPTION_EXPIRES,
    OPTION_CANCEL_TASKS,
    OPTION_INTERVAL,
    OPTION_DURATION,
    OPTION_SIZE,
    OPTION_POOL_SETTINGS, /* the first of POOL_SETTING_COUNT */
    OPTION_POOL = OPTION_POOL_SETTINGS + POOL_SETTING_COUNT,
    OPTION_TIMEOUT,
    OPTION_MEMORY,
    OPTION_SANDBOX,
    OPTION_PRIORITY,
    OPTION_RETRIES,
    OPTION_KEY,
    OPTION_AFTER,
    OPTION_ENV,
    OPTION_CWD,
    OPTION_LABEL,
    OPTION_DELAY,
    OPTION_FIXED_RATE,
    OPTION_FIXED_DELAY,
    OPTION_SKIP_MISSED,
    OPTION_CONTINUE_ON_FAILURE,
    OPTION_JSON,
    OPTION_SERVER,
    OPTION_TOKEN_FILE,
    OPTION_RECONNECT,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
};

typedef uint64_t option_set;
#define OPTION_BIT(id) (UINT64_C(1) << (id))
#define OPT(name) OPTION_BIT(OPTION_##name)
#define OPTS_RANGE(first, last) (2 * OPT(last) - OPT(first))

static constexpr option_set OPTS_POOL_SETTINGS = OPT(POOL) - OPT(POOL_SETTINGS);
static constexpr option_set OPTS_QUOTAS = OPTS_RANGE(POOLS, EXPIRES);
static constexpr option_set OPTS_TASK = OPTS_RANGE(POOL, DELAY);
static constexpr option_set OPTS_PERIODIC = OPTS_RANGE(FIXED_RATE, CONTINUE_ON_FAILURE);
static constexpr option_set OPTS_COMMON = OPTS_RANGE(SERVER, VERSION);

struct option_spec {
    const char *name;
    char letter;       /* the short form, or 0 */
    const char *value; /* the value's name in --help; nullptr for a flag */
    const char *help;
};

struct option_spec option_get_spec(enum option_id id);

/* Strings are borrowed from argv. */
struct options {
    option_set present;
    const char *values[OPTION_COUNT]; /* the last value of each option, or nullptr */
    fp_client_options client;
    fp_task task;
    fp_task_limits limits;
    struct string_list env;
    struct string_list after;
    struct string_list pool_settings; /* alternating names and values */
    struct string_list quotas;        /* the same */
    const char *pool_filter;
    uint32_t states; /* bit 1 << STATE for each --state */
    fp_role role;
    int64_t jobs;
    uint64_t size;
    fp_nanos wait_timeout;
    fp_nanos interval;
    fp_nanos duration;
};

void options_init(struct options *options);
void options_fini(struct options *options);

/* `value` is nullptr for a flag. The error message does not name the option. */
[[nodiscard]] fp_status options_set(struct options *options, enum option_id id, const char *value,
                                    fp_error *error);

#endif
