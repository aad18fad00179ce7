/* Runs commands: those that a client sends, and named ones from the config file. Thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_COMMAND_H
#define FARPOOL_EXECUTION_PROCESS_COMMAND_H

#include "execution/function.h"
#include "execution/process/supervisor.h"
#include "execution/run.h"

struct config_function;

/* Runs run->command, and blocks until its processes have exited. */
void command_run(struct supervisor_pool *supervisors, struct run *run);

/* Runs `launch` in the same way. */
void command_run_launch(struct supervisor_pool *supervisors, const struct launch *launch,
                        struct run *run);

/* Borrows `config`. Returns nullptr if out of memory. */
struct function_runner *named_command_new(struct supervisor_pool *supervisors,
                                          const struct config_function *config);

/* Adds a configured function's arguments, directory, variables and policy. */
void command_add_config(struct launch *launch, const struct config_function *config);

#endif
