/* The server's side of supervisors: every command and worker runs under one.
 *
 * One thread owns a supervisor from launch to release; only supervisor_stop may be called from
 * another. Each supervisor inherits the lock on STATE/children.lock, so after the server is killed
 * the lock is held until the processes of its tasks have exited. */
#ifndef FARPOOL_EXECUTION_PROCESS_SUPERVISOR_H
#define FARPOOL_EXECUTION_PROCESS_SUPERVISOR_H

#include "execution/process/idle_process_cache.h"
#include "execution/process/launch.h"
#include "execution/resources/cgroup.h"
#include "execution/resources/resource_monitor.h"
#include "execution/sandbox/sandbox_policy.h"

#include <stdatomic.h>
#include <sys/types.h>

constexpr size_t SUPERVISOR_READ_BUFFER_BYTES = 256 << 10;

struct supervisor_pool {
    struct idle_reaper *reaper;
    struct idle_process_cache idle[SANDBOX_LEVEL_COUNT]; /* a supervisor keeps its sandbox */
    struct sandbox_policy sandbox_policy;
    struct cgroup_root cgroup_root;
    struct resource_monitor *monitor;
    char **environment; /* the server's, without its tokens and settings */
    uint64_t server_id; /* see process_tag.h */
    int lock_fd;
    int null_fd;
};

struct supervisor {
    struct idle_process item;
    struct supervisor_pool *pool;
    pid_t pid;
    int control_fd; /* readable when supervisor_wait_for_report would not block */
    atomic_bool is_stopped;
    enum sandbox_level sandbox;
    struct resource_watch watch;                       /* from launch to report */
    struct resource_limits cgroup_limits;              /* all zero if the program has no cgroup */
    uint8_t read_buffer[SUPERVISOR_READ_BUFFER_BYTES]; /* for the owner to read output into */
};

/* Programs get the current RLIMIT_NOFILE with a soft limit of at most 1,024, which those that call
 * select() depend on. Call it before any thread starts, and before the server raises its own. */
void supervisor_record_descriptor_limit(void);

/* Blocks until an earlier server's processes have exited. Call fini even after a failure. */
[[nodiscard]] fp_status supervisor_pool_init(struct supervisor_pool *pool,
                                             const struct config *config, fp_error *error);

/* Terminates the idle processes in every cache of pool->reaper. Blocks. */
void supervisor_pool_fini(struct supervisor_pool *pool);

/* Terminates the idle confined supervisors. Call it after any launch that precedes the server's
 * sockets, since a sandbox hides only the paths that exist when it is created. Blocks. */
void supervisor_pool_discard_confined(struct supervisor_pool *pool);

/* Whether the process `pid`, which has just connected to the server, may be in a sandbox. */
bool supervisor_pool_may_be_confined(const struct supervisor_pool *pool, pid_t pid);

/* Starts a program under an idle or a new supervisor. The caller still owns `descriptors`. Returns
 * nullptr and sets errno if no supervisor can be started; any other failure is in the report. */
struct supervisor *supervisor_launch(struct supervisor_pool *pool, const struct launch *launch,
                                     const struct launch_descriptors *descriptors);

/* Requests termination of the program and its descendants. Never blocks. Its type is that of a
 * callback for fp_token_on_cancel. */
void supervisor_stop(void *supervisor);

/* Blocks until the program and its descendants have exited. Call it once for each launch. */
struct launch_report supervisor_wait_for_report(struct supervisor *supervisor);

/* Call one of these after supervisor_wait_for_report. supervisor_release keeps the supervisor for
 * reuse, unless it was stopped. */
void supervisor_release(struct supervisor *supervisor);
void supervisor_free(struct supervisor *supervisor);

#endif
