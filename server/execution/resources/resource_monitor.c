#include "execution/resources/resource_monitor.h"

#include "execution/resources/container_memory.h"
#include "execution/resources/tree_usage.h"
#include "log/log.h"

#include <farpool/executor.h>

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

constexpr uint64_t MAX_GROWTH_BYTES_PER_NS = 4; /* faster than page faults on a few cores */
constexpr fp_nanos MIN_TREE_INTERVAL = 10 * FP_MILLISECOND;
constexpr fp_nanos MIN_CONTAINER_INTERVAL = 2 * FP_MILLISECOND;
constexpr fp_nanos MAX_LIMITED_INTERVAL = 100 * FP_MILLISECOND;
constexpr fp_nanos MAX_UNLIMITED_INTERVAL = 5 * FP_SECOND;
constexpr uint64_t MAX_RESERVE_BYTES = 256 << 20;

struct resource_monitor {
    struct container_memory container;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t rescheduled, unpinned;
    struct resource_watch *watches;
    struct resource_watch *pinned; /* being sampled, so it stays in `watches` */
    size_t running_count;
    fp_nanos wake_time; /* of the current or last sleep */
    fp_nanos container_check_time, container_interval;
    uint64_t oom_kill_count;
    bool is_stopping;
};

static void pin_and_unlock(struct resource_monitor *monitor, struct resource_watch *watch)
{
    assert(!monitor->pinned);
    monitor->pinned = watch;
    pthread_mutex_unlock(&monitor->lock);
}

static void lock_and_unpin(struct resource_monitor *monitor)
{
    pthread_mutex_lock(&monitor->lock);
    monitor->pinned = nullptr;
    pthread_cond_broadcast(&monitor->unpinned);
}

static uint64_t get_memory_limit(const struct resource_watch *watch)
{
    return watch->task_memory_bytes ? watch->task_memory_bytes : watch->limits.memory_bytes;
}

static bool has_limit(const struct resource_watch *watch)
{
    return get_memory_limit(watch) || watch->limits.max_processes;
}

/* The shortest time in which `headroom_bytes` could be used up, within bounds. */
static fp_nanos get_safe_interval(uint64_t headroom_bytes, fp_nanos min_interval)
{
    return MAX(min_interval, (fp_nanos)MIN(headroom_bytes / MAX_GROWTH_BYTES_PER_NS,
                                           (uint64_t)MAX_LIMITED_INTERVAL));
}

/* Rounds up, so that many watches share one wake-up. */
static fp_nanos get_sample_time(fp_nanos interval)
{
    return (fp_now() + interval) / MIN_TREE_INTERVAL * MIN_TREE_INTERVAL + MIN_TREE_INTERVAL;
}

/* Requires the lock, and releases it meanwhile, as do the next functions. */
static void kill_tree(struct resource_monitor *monitor, struct resource_watch *watch,
                      enum resource_violation violation, uint64_t limit)
{
    if (!watch->usage.violation) {
        watch->usage.violation = violation;
        watch->usage.violated_limit = limit;
    }
    /* The next sample kills any process that this pass misses. */
    watch->next_sample_time = get_sample_time(0);
    pin_and_unlock(monitor, watch);
    tree_usage_kill(watch->supervisor_pid);
    watch->on_kill(watch->arg);
    lock_and_unpin(monitor);
}

static struct tree_usage measure_tree(struct resource_monitor *monitor,
                                      struct resource_watch *watch)
{
    uint64_t peak_bytes = watch->usage.peak_memory_bytes, limit = get_memory_limit(watch);
    pin_and_unlock(monitor, watch);
    struct tree_usage usage =
        tree_usage_measure(watch->supervisor_pid, peak_bytes, limit ? limit : UINT64_MAX);
    lock_and_unpin(monitor);
    if (usage.is_exact)
        watch->usage.peak_memory_bytes = MAX(peak_bytes, usage.memory_bytes);
    return usage;
}

static void sample_tree(struct resource_monitor *monitor, struct resource_watch *watch)
{
    fp_nanos start_time = fp_now();
    struct tree_usage usage = measure_tree(monitor, watch);
    uint64_t memory_limit = get_memory_limit(watch), max_processes = watch->limits.max_processes;
    bool exceeds_memory = memory_limit && usage.memory_bytes > memory_limit;
    if (exceeds_memory && usage.is_exact) {
        kill_tree(monitor, watch, VIOLATION_MEMORY, memory_limit);
    } else if ((max_processes && usage.thread_count > max_processes) ||
               (watch->usage.violation && usage.thread_count > 0)) {
        kill_tree(monitor, watch, VIOLATION_PROCESSES, max_processes);
    } else if (!watch->is_running_task) {
        watch->next_sample_time = FP_FOREVER;
    } else {
        fp_nanos interval = MIN(2 * watch->sample_interval,
                                has_limit(watch) ? MAX_LIMITED_INTERVAL : MAX_UNLIMITED_INTERVAL);
        if (memory_limit)
            interval = MIN(interval,
                           get_safe_interval(exceeds_memory ? 0 : memory_limit - usage.memory_bytes,
                                             MIN_TREE_INTERVAL));
        watch->sample_interval = interval;
        /* A tree that is slow to measure gets at most a fifth of this thread's time. */
        watch->next_sample_time =
            get_sample_time(MAX(interval - MIN_TREE_INTERVAL, 4 * (fp_now() - start_time)));
    }
}

/* Returns the supervisor of the largest tree of at least `*memory_bytes`, and stores its size.
 * Returns 0 if there is none, and -1 while a killed tree is exiting: such a tree shows no memory,
 * but has not yet released it. */
static pid_t find_largest_tree(struct resource_monitor *monitor, uint64_t *memory_bytes)
{
    struct resource_watch *watch;
    pid_t largest_pid = 0;
    DL_FOREACH (monitor->watches, watch) {
        struct tree_usage usage = measure_tree(monitor, watch);
        if (watch->usage.violation && usage.thread_count > 0)
            return -1;
        if (usage.memory_bytes >= *memory_bytes) {
            *memory_bytes = usage.memory_bytes;
            largest_pid = watch->supervisor_pid;
        }
    }
    return largest_pid;
}

static struct container_usage measure_container(struct resource_monitor *monitor)
{
    pthread_mutex_unlock(&monitor->lock);
    struct container_usage usage = container_memory_get_usage(&monitor->container);
    uint64_t oom_kill_count = container_memory_get_oom_kill_count(&monitor->container);
    pthread_mutex_lock(&monitor->lock);
    monitor->oom_kill_count = oom_kill_count;
    return usage;
}

/* Returns the time until the next check. */
static fp_nanos relieve_pressure(struct resource_monitor *monitor, uint64_t reserve_bytes)
{
    /* Killing a small task would not relieve pressure that something else causes. */
    uint64_t task_bytes = reserve_bytes / 2;
    pid_t largest_pid = find_largest_tree(monitor, &task_bytes);
    if (largest_pid == 0)
        return MAX_LIMITED_INTERVAL;
    /* Measure again, since a task may have exited during the search. */
    struct container_usage usage = measure_container(monitor);
    struct resource_watch *watch;
    DL_SEARCH_SCALAR(monitor->watches, watch, supervisor_pid, largest_pid);
    if (watch && usage.available_bytes < reserve_bytes) {
        log_warn("killing the largest task because the container is low on memory",
                 LOG_NUMBER("task_bytes", task_bytes),
                 LOG_NUMBER("limit_bytes", usage.limit_bytes));
        kill_tree(monitor, watch, VIOLATION_CONTAINER_MEMORY, usage.limit_bytes);
    }
    return MIN_TREE_INTERVAL;
}

static void check_container(struct resource_monitor *monitor)
{
    struct container_usage usage = measure_container(monitor);
    uint64_t reserve_bytes = MIN(usage.limit_bytes / 8, MAX_RESERVE_BYTES);
    monitor->container_interval =
        usage.available_bytes < reserve_bytes
            ? relieve_pressure(monitor, reserve_bytes)
            : get_safe_interval(usage.available_bytes - reserve_bytes, MIN_CONTAINER_INTERVAL);
    monitor->container_check_time =
        monitor->running_count ? fp_deadline(monitor->container_interval) : FP_FOREVER;
}

static void sleep_until_next_sample(struct resource_monitor *monitor)
{
    fp_nanos wake_time = monitor->container_check_time;
    struct resource_watch *watch;
    DL_FOREACH (monitor->watches, watch)
        wake_time = MIN(wake_time, watch->next_sample_time);
    monitor->wake_time = wake_time;
    if (wake_time == FP_FOREVER)
        pthread_cond_wait(&monitor->rescheduled, &monitor->lock);
    else
        pthread_cond_clockwait(&monitor->rescheduled, &monitor->lock, CLOCK_MONOTONIC,
                               &(struct timespec){wake_time / FP_SECOND, wake_time % FP_SECOND});
}

static void *run_monitor(void *arg)
{
    struct resource_monitor *monitor = arg;
    pthread_setname_np(pthread_self(), "resources");
    pthread_mutex_lock(&monitor->lock);
    while (!monitor->is_stopping) {
        sleep_until_next_sample(monitor);
        fp_nanos now = fp_now();
        if (monitor->container_check_time <= now)
            check_container(monitor);
        struct resource_watch *watch;
        DL_FOREACH (monitor->watches, watch)
            if (watch->next_sample_time <= now)
                sample_tree(monitor, watch);
    }
    pthread_mutex_unlock(&monitor->lock);
    return nullptr;
}

fp_status resource_monitor_new(struct resource_monitor **monitor, fp_error *error)
{
    struct resource_monitor *created = malloc(sizeof *created);
    if (!created)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *created = (struct resource_monitor){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .rescheduled = PTHREAD_COND_INITIALIZER,
        .unpinned = PTHREAD_COND_INITIALIZER,
        .container_check_time = FP_FOREVER,
        .container_interval = MIN_CONTAINER_INTERVAL,
    };
    container_memory_init(&created->container);
    if (created->container.files)
        created->oom_kill_count = container_memory_get_oom_kill_count(&created->container);
    int error_number = pthread_create(&created->thread, nullptr, run_monitor, created);
    if (error_number) {
        free(created);
        return fp_error_set(error, FP_ETHREAD, "cannot start the resource monitor: %s",
                            strerror(error_number));
    }
    *monitor = created;
    return FP_OK;
}

void resource_monitor_free(struct resource_monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    assert(!monitor->watches && monitor->running_count == 0);
    monitor->is_stopping = true;
    pthread_cond_signal(&monitor->rescheduled);
    pthread_mutex_unlock(&monitor->lock);
    pthread_join(monitor->thread, nullptr);
    free(monitor);
}

bool resource_monitor_has_container_limit(const struct resource_monitor *monitor)
{
    return monitor->container.files;
}

/* Requires the lock. A sample that is already scheduled stays, so that a worker with short tasks is
 * sampled too. */
static void set_running(struct resource_monitor *monitor, struct resource_watch *watch,
                        bool is_running)
{
    monitor->running_count += (size_t)is_running - (size_t)watch->is_running_task;
    watch->is_running_task = is_running;
    if (!is_running)
        return;
    watch->initial_oom_kill_count = monitor->oom_kill_count;
    if (has_limit(watch) || watch->records_peak) {
        watch->sample_interval = has_limit(watch) ? MIN_TREE_INTERVAL : MAX_LIMITED_INTERVAL;
        watch->next_sample_time =
            MIN(watch->next_sample_time, get_sample_time(watch->sample_interval));
    }
    if (monitor->container.files && monitor->container_check_time == FP_FOREVER)
        monitor->container_check_time = fp_deadline(monitor->container_interval);
    fp_nanos due_time = MIN(watch->next_sample_time, monitor->container_check_time);
    if (due_time < monitor->wake_time) {
        monitor->wake_time = due_time;
        pthread_cond_signal(&monitor->rescheduled);
    }
}

void resource_monitor_add(struct resource_monitor *monitor, struct resource_watch *watch)
{
    watch->next_sample_time = FP_FOREVER;
    pthread_mutex_lock(&monitor->lock);
    DL_APPEND(monitor->watches, watch);
    set_running(monitor, watch, true);
    pthread_mutex_unlock(&monitor->lock);
}

bool resource_monitor_begin_task(struct resource_monitor *monitor, struct resource_watch *watch,
                                 uint64_t memory_bytes)
{
    pthread_mutex_lock(&monitor->lock);
    bool is_alive = !watch->usage.violation;
    watch->task_memory_bytes = memory_bytes;
    set_running(monitor, watch, true);
    pthread_mutex_unlock(&monitor->lock);
    return is_alive;
}

void resource_monitor_end_task(struct resource_monitor *monitor, struct resource_watch *watch)
{
    pthread_mutex_lock(&monitor->lock);
    watch->task_memory_bytes = 0;
    set_running(monitor, watch, false);
    pthread_mutex_unlock(&monitor->lock);
}

struct resource_usage resource_monitor_remove(struct resource_monitor *monitor,
                                              struct resource_watch *watch, bool got_sigkill)
{
    pthread_mutex_lock(&monitor->lock);
    while (monitor->pinned == watch)
        pthread_cond_wait(&monitor->unpinned, &monitor->lock);
    set_running(monitor, watch, false);
    DL_DELETE(monitor->watches, watch);
    pthread_mutex_unlock(&monitor->lock);
    struct resource_usage usage = watch->usage;
    if (got_sigkill && !usage.violation && monitor->container.files &&
        container_memory_get_oom_kill_count(&monitor->container) > watch->initial_oom_kill_count) {
        usage.violation = VIOLATION_CONTAINER_MEMORY;
        usage.violated_limit = container_memory_get_usage(&monitor->container).limit_bytes;
    }
    return usage;
}
