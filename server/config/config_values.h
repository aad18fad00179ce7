/* The server's settings. A loaded config never changes, so any thread may read it. */
#ifndef FARPOOL_CONFIG_CONFIG_VALUES_H
#define FARPOOL_CONFIG_CONFIG_VALUES_H

#include "config/function_policy.h"
#include "log/log.h"
#include "protocol/messages.h"
#include "text/address.h"

enum config_action : uint8_t {
    CONFIG_SERVE,
    CONFIG_HELP,      /* call config_print_help */
    CONFIG_VERSION,   /* print the version */
    CONFIG_INIT_KEYS, /* call keyring_init on `keys` */
};

/* Each `origin` is the prefix for an error message about its entry, as in "%s: max is below core".
 * It reads "FILE:LINE: [pool NAME]", or names the flag. */

struct config_pool {
    const char *origin;
    pb_pool_spec spec; /* named; each setting is valid alone, but combinations are not checked */
};

enum config_function_kind : uint8_t {
    CONFIG_COMMAND,
    CONFIG_WORKER,
    CONFIG_PYTHON_MODULE, /* `name` is the module; `argv` is its interpreter, or nullptr */
};

struct config_function {
    const char *origin;
    enum config_function_kind kind;
    const char *name;        /* valid, and unique among these */
    char **argv;             /* at least one, then nullptr */
    char **env;              /* NAME=value additions, then nullptr; never nullptr itself */
    const char *cwd;         /* absolute; the config file's directory by default */
    const char *description; /* UTF-8; "" by default */
    bool idempotent;
    struct function_policy policy;
};

struct config_plugin {
    const char *origin;
    const char *path; /* absolute */
    bool isolated;
    struct function_policy policy; /* for each of its functions */
};

struct config {
    enum config_action action;
    const char *file_path; /* absolute; nullptr if there is no config file */

    struct address *listen; /* at least one; a socket's directory may not exist yet */
    size_t listen_count;
    const struct address *http; /* nullptr if disabled */
    const char *state_dir;      /* absolute */
    const char *keys;           /* absolute */
    const char **pythons; /* interpreters: paths, or names in PATH; the first is the default */
    size_t python_count;  /* at least one */

    fp_nanos grace;
    fp_nanos handshake_timeout;
    fp_nanos retention;
    fp_nanos worker_keep_alive;

    uint64_t max_store;
    uint64_t max_payload;
    uint64_t max_output;
    uint64_t max_queued_bytes;
    uint64_t max_unsent;
    uint64_t max_connections;
    uint64_t max_handshakes;
    uint64_t max_calls;
    uint64_t max_scheduled;

    enum log_level log_level;
    enum log_format log_format;

    struct config_pool *pools; /* the first is "default" */
    size_t pool_count;
    struct config_function *functions;
    size_t function_count;
    struct config_plugin *plugins;
    size_t plugin_count;

    struct config_allocation *allocations; /* private: freed by config_free */
};

#endif
