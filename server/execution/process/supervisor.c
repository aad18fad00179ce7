#include "execution/process/supervisor.h"

#include "execution/process/descriptor.h"
#include "execution/process/kernel_file.h"
#include "execution/process/process_tag.h"
#include "execution/process/process_tree.h"
#include "execution/process/supervisor_main.h"
#include "execution/sandbox/private_directory.h"
#include "log/log.h"
#include "text/escape.h"
#include "text/file.h"

#include <farpool/executor.h>

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

constexpr int ORPHAN_TIMEOUT_SECONDS = 30;
constexpr fp_nanos LOCK_RETRY_INTERVAL = 10 * FP_MILLISECOND;

static struct rlimit program_descriptor_limit;

void supervisor_record_descriptor_limit(void)
{
    getrlimit(RLIMIT_NOFILE, &program_descriptor_limit);
    if (program_descriptor_limit.rlim_cur > FD_SETSIZE)
        program_descriptor_limit.rlim_cur = FD_SETSIZE;
}

static fp_status acquire_lock(struct supervisor_pool *pool, const char *path, fp_nanos deadline,
                              fp_error *error)
{
    pool->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (pool->lock_fd < 0)
        return file_report_errno("open", path, error);
    for (bool is_first = true; flock(pool->lock_fd, LOCK_EX | LOCK_NB) != 0; is_first = false) {
        if (errno != EWOULDBLOCK)
            return file_report_errno("lock", path, error);
        if (is_first)
            log_info("waiting for the previous server's processes to exit");
        if (fp_remaining(deadline) == 0)
            return fp_error_set(error, FP_ESTATE,
                                "tasks of the previous server are still running after %d s; kill "
                                "the children of the %s processes that lock %s",
                                ORPHAN_TIMEOUT_SECONDS, SUPERVISOR_NAME, ESCAPED(path));
        fp_token_sleep(nullptr, LOCK_RETRY_INTERVAL);
    }
    return FP_OK;
}

/* A supervisor that outlived the server terminates its own processes and then releases the lock.
 * One that was killed with the server has left orphans. */
static fp_status wait_for_previous_server(struct supervisor_pool *pool, const char *state_directory,
                                          fp_error *error)
{
    char path[PATH_MAX];
    fp_nanos deadline = fp_deadline(ORPHAN_TIMEOUT_SECONDS * FP_SECOND);
    fp_status status = path_join(state_directory, "children.lock", path, error);
    if (status == FP_OK)
        status = acquire_lock(pool, path, deadline, error);
    if (status != FP_OK)
        return status;
    pool->server_id = process_tag_get_server_id(pool->lock_fd);
    pid_t live_pid = process_tree_kill_orphans(pool->server_id, 0, deadline);
    if (live_pid)
        return fp_error_set(
            error, FP_ESTATE,
            "process %d, of a task of the previous server, is still running after %d s; kill it",
            live_pid, ORPHAN_TIMEOUT_SECONDS);
    return FP_OK;
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static char **copy_public_environment(void)
{
    size_t count = 0, copied_count = 0;
    while (environ[count])
        count++;
    char **list = calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++)
        if (!has_prefix(environ[i], "FARPOOL_TOKEN") && !has_prefix(environ[i], "FARPOOLD_"))
            list[copied_count++] = environ[i];
    return list;
}

static void terminate_supervisors(struct idle_process *items)
{
    struct idle_process *item, *next;
    LL_FOREACH (items, item)
        supervisor_stop(item);
    LL_FOREACH_SAFE (items, item, next)
        supervisor_free((struct supervisor *)item);
}

fp_status supervisor_pool_init(struct supervisor_pool *pool, const struct config *config,
                               fp_error *error)
{
    *pool =
        (struct supervisor_pool){.lock_fd = -1, .null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC)};
    if (pool->null_fd < 0)
        return file_report_errno("open", "/dev/null", error);
    pool->environment = copy_public_environment();
    if (!pool->environment)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    fp_status status = wait_for_previous_server(pool, config->state_dir, error);
    if (status != FP_OK)
        return status;
    cgroup_root_init(&pool->cgroup_root);
    status = sandbox_policy_init(&pool->sandbox_policy, config, error);
    if (status == FP_OK)
        status = resource_monitor_new(&pool->monitor, error);
    if (status == FP_OK)
        status = idle_reaper_new(config->worker_keep_alive, &pool->reaper, error);
    for (size_t i = 0; status == FP_OK && i < SANDBOX_LEVEL_COUNT; i++)
        idle_process_cache_init(&pool->idle[i], pool->reaper, terminate_supervisors);
    return status;
}

void supervisor_pool_fini(struct supervisor_pool *pool)
{
    idle_reaper_free(pool->reaper);
    resource_monitor_free(pool->monitor);
    sandbox_policy_fini(&pool->sandbox_policy);
    free(pool->environment);
    descriptor_close(&pool->lock_fd);
    descriptor_close(&pool->null_fd);
}

void supervisor_pool_discard_confined(struct supervisor_pool *pool)
{
    for (size_t level = SANDBOX_STANDARD; level < SANDBOX_LEVEL_COUNT; level++)
        for (struct idle_process *item; (item = idle_process_cache_take(&pool->idle[level]));)
            supervisor_free((struct supervisor *)item);
}

/* A confined process can hand its connection to another and exit. So a pid that no longer exists
 * counts as confined, and so does one that a thread of the server has reused. */
bool supervisor_pool_may_be_confined(const struct supervisor_pool *pool, pid_t pid)
{
    if (pid <= 0)
        return pid < 0; /* every task is visible in this PID namespace */
    struct process_tag tag;
    if (!process_tag_get(pid, &tag))
        return kill(pid, 0) == 0 || errno != EPERM; /* EPERM: another user's, under hidepid */
    return (tag.server_id == pool->server_id && tag.is_confined) ||
           (pid != getpid() && tgkill(getpid(), pid, 0) == 0);
}

/* Returns 0 or an errno value. */
static int spawn_supervisor(const struct supervisor_pool *pool, int control_fd, pid_t *pid)
{
    /* sigfillset omits glibc's two internal signals, which posix_spawn would leave ignored. */
    sigset_t all_signals;
    memset(&all_signals, 0xff, sizeof all_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all_signals);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error_number = posix_spawn_file_actions_adddup2(&actions, control_fd, STDIN_FILENO);
    if (!error_number)
        error_number = posix_spawn_file_actions_adddup2(&actions, pool->lock_fd, STDOUT_FILENO);
    if (!error_number)
        error_number = posix_spawn(pid, SELF_EXECUTABLE, &actions, &attributes,
                                   (char *[]){(char *)SUPERVISOR_NAME, nullptr}, pool->environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error_number;
}

static struct supervisor *create_supervisor(struct supervisor_pool *pool,
                                            enum sandbox_level sandbox)
{
    int fds[2];
    struct supervisor *supervisor = malloc(sizeof *supervisor);
    if (!supervisor || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        free(supervisor);
        return nullptr;
    }
    supervisor->pool = pool;
    supervisor->sandbox = sandbox;
    supervisor->control_fd = fds[0];
    atomic_init(&supervisor->is_stopped, false);
    int error_number = spawn_supervisor(pool, fds[1], &supervisor->pid);
    close(fds[1]);
    if (!error_number) {
        prlimit(supervisor->pid, RLIMIT_NOFILE, &program_descriptor_limit, nullptr);
        /* If the monitor is too late, the kernel's OOM killer should choose a task. */
        if (resource_monitor_has_container_limit(pool->monitor))
            kernel_file_write("1000", "/proc/%d/oom_score_adj", supervisor->pid);
        return supervisor;
    }
    close(fds[0]);
    free(supervisor);
    errno = error_number;
    return nullptr;
}

static bool send_policy(const struct supervisor *supervisor)
{
    struct launch message = supervisor->pool->sandbox_policy.message;
    message.sandbox = supervisor->sandbox;
    return message.sandbox == SANDBOX_OFF ||
           launch_send(supervisor->control_fd, &message,
                       &(struct launch_descriptors){{supervisor->pool->null_fd}, .count = 1});
}

/* The limits go to a cgroup if one can be created, and otherwise to the resource monitor. */
static bool send_launch(struct supervisor *supervisor, const struct launch *launch,
                        struct launch_descriptors descriptors)
{
    struct supervisor_pool *pool = supervisor->pool;
    struct resource_limits limits = launch->limits;
    int cgroup_fd = limits.memory_bytes || limits.max_processes
                        ? cgroup_create(&pool->cgroup_root, supervisor->pid, limits.memory_bytes,
                                        limits.max_processes)
                        : -1;
    descriptors.fds[descriptors.count] = cgroup_fd;
    descriptors.has_cgroup = cgroup_fd >= 0;
    bool is_sent = launch_send(supervisor->control_fd, launch, &descriptors);
    int error_number = errno;
    descriptor_close(&cgroup_fd);
    if (!is_sent) {
        if (descriptors.has_cgroup)
            cgroup_remove(&pool->cgroup_root, supervisor->pid);
        errno = error_number;
        return false;
    }
    supervisor->cgroup_limits = descriptors.has_cgroup ? limits : (struct resource_limits){};
    supervisor->watch = (struct resource_watch){
        .supervisor_pid = supervisor->pid,
        .limits = descriptors.has_cgroup ? (struct resource_limits){} : limits,
        .records_peak = launch->should_linger,
        .on_kill = supervisor_stop,
        .arg = supervisor,
    };
    resource_monitor_add(pool->monitor, &supervisor->watch);
    return true;
}

struct supervisor *supervisor_launch(struct supervisor_pool *pool, const struct launch *launch,
                                     const struct launch_descriptors *descriptors)
{
    if (launch->is_incomplete) {
        errno = ENOMEM;
        return nullptr;
    }
    /* A send to a supervisor that was killed while idle fails, so a retry runs nothing twice. */
    for (;;) {
        struct supervisor *idle =
            (struct supervisor *)idle_process_cache_take(&pool->idle[launch->sandbox]);
        struct supervisor *supervisor = idle ? idle : create_supervisor(pool, launch->sandbox);
        if (!supervisor ||
            ((idle || send_policy(supervisor)) && send_launch(supervisor, launch, *descriptors)))
            return supervisor;
        int error_number = errno;
        supervisor_free(supervisor);
        errno = error_number;
        if (!idle)
            return nullptr;
    }
}

void supervisor_stop(void *supervisor)
{
    struct supervisor *self = supervisor;
    assert(self->pid > 0);
    if (atomic_exchange(&self->is_stopped, true))
        return;
    shutdown(self->control_fd, SHUT_WR);
    kill(self->pid, SIGCONT);
}

static struct launch_report receive_report(struct supervisor *supervisor)
{
    struct launch_report report;
    if (TEMP_FAILURE_RETRY(recv(supervisor->control_fd, &report, sizeof report, MSG_WAITALL)) ==
        sizeof report)
        return report;
    log_warn("a supervisor died", LOG_NUMBER("pid", supervisor->pid));
    supervisor_stop(supervisor);
    process_tree_kill_orphans(supervisor->pool->server_id, supervisor->pid,
                              fp_deadline(ORPHAN_TIMEOUT_SECONDS * FP_SECOND));
    return (struct launch_report){LAUNCH_SUPERVISOR_DIED, .was_stopped = true};
}

static void collect_cgroup_events(const struct supervisor *supervisor, struct launch_report *report)
{
    struct resource_limits limits = supervisor->cgroup_limits;
    if (!limits.memory_bytes && !limits.max_processes)
        return;
    struct cgroup_events events = cgroup_remove(&supervisor->pool->cgroup_root, supervisor->pid);
    struct resource_usage *usage = &report->usage;
    if (events.was_oom_killed)
        *usage = (struct resource_usage){MAX(usage->peak_memory_bytes, limits.memory_bytes),
                                         VIOLATION_MEMORY, limits.memory_bytes};
    else if (events.reached_max_processes && report->wait_status != 0 && !report->was_stopped)
        *usage = (struct resource_usage){usage->peak_memory_bytes, VIOLATION_PROCESSES,
                                         limits.max_processes};
}

struct launch_report supervisor_wait_for_report(struct supervisor *supervisor)
{
    constexpr int SHELL_SIGKILL_STATUS = W_EXITCODE(128 + SIGKILL, 0);
    struct launch_report report = receive_report(supervisor);
    bool got_sigkill = !report.was_stopped && (report.wait_status == SIGKILL ||
                                               report.wait_status == SHELL_SIGKILL_STATUS);
    uint64_t max_rss_bytes = report.usage.peak_memory_bytes;
    report.usage =
        resource_monitor_remove(supervisor->pool->monitor, &supervisor->watch, got_sigkill);
    report.usage.peak_memory_bytes = MAX(report.usage.peak_memory_bytes, max_rss_bytes);
    collect_cgroup_events(supervisor, &report);
    if (report.is_exiting)
        supervisor_stop(supervisor);
    return report;
}

void supervisor_release(struct supervisor *supervisor)
{
    if (atomic_load(&supervisor->is_stopped))
        supervisor_free(supervisor);
    else
        idle_process_cache_put(&supervisor->pool->idle[supervisor->sandbox], &supervisor->item);
}

void supervisor_free(struct supervisor *supervisor)
{
    supervisor_stop(supervisor);
    TEMP_FAILURE_RETRY(waitpid(supervisor->pid, nullptr, 0));
    close(supervisor->control_fd);
    char path[PATH_MAX];
    if (supervisor->sandbox != SANDBOX_OFF &&
        private_directory_format_path(supervisor->pool->sandbox_policy.private_root,
                                      supervisor->pid, path) &&
        private_directory_clear(path))
        rmdir(path);
    free(supervisor);
}
