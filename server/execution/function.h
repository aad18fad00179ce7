/* A registered function, and the interface that each kind of function implements. */
#ifndef FARPOOL_EXECUTION_FUNCTION_H
#define FARPOOL_EXECUTION_FUNCTION_H

#include "config/function_policy.h"

struct run;

/* The first member of each kind's own struct. */
struct function_runner {
    void (*run)(struct function_runner *runner, struct run *run); /* thread-safe */
    void (*free)(struct function_runner *runner);
    struct function_runner *next; /* in the registry, which frees them */
};

/* Immutable, and valid until its registry is freed. */
struct function {
    const char *name;
    const char *kind; /* builtin, plugin, command or worker */
    const char *description;
    fp_bytes default_spec; /* a packed Task with only `function` set */
    bool idempotent;
    bool can_crash_server; /* a plugin function that runs in the server process */
    bool admin_only;
    bool runs_in_server; /* so it can have no sandbox or memory limit */
    struct function_policy policy;
    struct function_runner *runner; /* private */
};

#endif
