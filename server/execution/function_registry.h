/* The functions that a server offers, and the processes that run them and its commands. The set of
 * functions is immutable, so everything except new and free is thread-safe. */
#ifndef FARPOOL_EXECUTION_FUNCTION_REGISTRY_H
#define FARPOOL_EXECUTION_FUNCTION_REGISTRY_H

#include "execution/function.h"
#include "execution/run.h"

#include <sys/types.h>

/* Linux accepts at most 128 KiB in one string, and 2 MiB in total with the usual stack limit. */
constexpr size_t COMMAND_MAX_STRINGS = 65536; /* arguments plus variables */
constexpr size_t COMMAND_MAX_STRING_BYTES = (128 << 10) - 1;
constexpr size_t COMMAND_MAX_BYTES = 2 << 20;

struct config;
struct registry;

/* Call this first in main, before any thread starts. It returns only in the server process: not in
 * a supervisor or a plugin host, which run the same executable, nor in PID 1, which forks the
 * server and then reaps orphans and forwards signals. */
void execution_run_entry_point(int argc, char **argv);

/* Loads plugins and registers functions. `config` must outlive the registry.
 *
 * Call it after the state directory is locked and the keys exist, and before NNG or any task
 * starts: it checks the thread limit, and waits for a previous server's processes to exit, which
 * takes up to 2 s after a crash. Its threads inherit the signal mask. It sets SIGPIPE and SIGXFSZ
 * to SIG_IGN. */
[[nodiscard]] fp_status registry_new(const struct config *config, struct registry **registry,
                                     fp_error *error);

/* Terminates the idle processes and waits for them. No run may be in progress. Accepts nullptr. */
void registry_free(struct registry *registry);

/* Returns nullptr for an unknown name. */
const struct function *registry_find(const struct registry *registry, const char *name);

/* Every function, sorted by name. */
const struct function *registry_list(const struct registry *registry, size_t *count);

/* Returns task->pool or, if that is empty, the default pool of its function, which may be "". */
const char *registry_get_pool_name(const struct registry *registry, const pb_task *task);

/* Whether the process `pid`, which has just connected to a local socket, may be in a sandbox of
 * this server. `pid` is 0 for a process outside this PID namespace, and -1 if it is unknown. */
bool registry_may_be_confined(const struct registry *registry, pid_t pid);

/* Validates a task's function, command, env, cwd, sandbox and limits. Sets `*function`, to nullptr
 * for a command. Fails with FP_EINVAL, FP_ENOTFOUND, FP_EDENIED or FP_ELIMIT. The caller checks the
 * size of the input, the other options, and that Invoke has no live stdin. */
[[nodiscard]] fp_status registry_validate_task(const struct registry *registry, const pb_task *task,
                                               pb_role role, const struct function **function,
                                               fp_error *error);

/* Terminates, in the background, the workers that are reserved for a closed connection. Call it
 * after cancelling that connection's runs. Does not block. */
void registry_release_connection(const struct registry *registry, uint64_t connection_id);

/* Runs one attempt and sets run->outcome. Blocks until all of the attempt's processes have exited
 * and its spooled output is synced. */
void run_execute(struct registry *registry, struct run *run);

#endif
