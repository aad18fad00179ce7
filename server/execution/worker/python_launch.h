/* The command lines of the server's Python processes. The caller owns each returned launch. */
#ifndef FARPOOL_EXECUTION_WORKER_PYTHON_LAUNCH_H
#define FARPOOL_EXECUTION_WORKER_PYTHON_LAUNCH_H

#include "execution/process/launch.h"

struct config_function;

/* The template process that forks the workers of farpool.Executor. */
struct launch python_create_executor_launch(const char *interpreter);

/* Prints the name of the function for the interpreter's version, such as "python3.11". */
struct launch python_create_version_launch(const char *interpreter);

/* For a [python MODULE] section: `mode` "list" writes a function listing, and "serve" is a worker.
 * The section's argv, if any, replaces `default_interpreter`. */
struct launch python_create_module_launch(const struct config_function *config,
                                          const char *default_interpreter, const char *mode);

#endif
