#include "scheduler/quota_control.h"

#include "base/container_of.h"
#include "scheduler/store_quota.h"
#include "scheduler/throttle.h"

#include <stdlib.h>
#include <sys/param.h>

struct queued_task {
    struct task *task;
    size_t list_index;
};

/* A pool's queued tasks are on several lists, so only their times and ids order them. */
static int compare_arrival(const void *left_element, const void *right_element)
{
    const struct queued_task *left = left_element, *right = right_element;
    if (left->task->changed_us != right->task->changed_us)
        return left->task->changed_us < right->task->changed_us ? -1 : 1;
    if (left->task->entry.id != right->task->entry.id)
        return left->task->entry.id < right->task->entry.id ? -1 : 1;
    return (left->list_index > right->list_index) - (left->list_index < right->list_index);
}

static size_t collect_queued_tasks(struct pool_registry *pools, const struct owner *owner,
                                   struct queued_task *tasks)
{
    size_t count = 0;
    FOR_EACH_POOL(pools, pool)
    {
        for (enum task_list list = TASK_LIST_QUEUED; list <= TASK_LIST_STARTABLE; list++) {
            for (struct task *task = pool->lists[list]; task; task = task->next) {
                if (task->owner == owner->name && task->state.current == TASK_QUEUED) {
                    tasks[count] = (struct queued_task){task, count};
                    count++;
                }
            }
        }
    }
    return count;
}

/* Takes the owner's tasks back from the executors' queues. Returns false if memory is exhausted. */
static bool throttle_queued_tasks(struct pool_registry *pools, struct owner *owner,
                                  bool are_unordered)
{
    size_t count = owner->task_counts[TASK_QUEUED];
    struct queued_task *tasks = calloc(count + 1, sizeof *tasks);
    bool has_memory = tasks && throttle_reserve(owner, count);
    if (has_memory) {
        count = collect_queued_tasks(pools, owner, tasks);
        qsort(tasks, count, sizeof *tasks, compare_arrival);
    }
    while (has_memory && count > 0)
        has_memory = lifecycle_throttle_queued(tasks[--count].task, are_unordered);
    free(tasks);
    return has_memory;
}

static bool ensure_quotas(struct owner *owner)
{
    if (!owner->quotas && (owner->quotas = malloc(sizeof *owner->quotas)))
        *owner->quotas = QUOTAS_UNLIMITED;
    return owner->quotas != nullptr;
}

static void wake_blocked_submissions(struct pool_registry *pools)
{
    FOR_EACH_POOL(pools, pool)
    wait_queue_wake_in_order(&pool->blocked_submissions);
}

bool quota_control_set_quotas(struct admission *admission, const char *name,
                              const struct quotas *quotas)
{
    struct owner *owner = owner_table_find(admission->owners, name);
    if (owner)
        owner->is_revoked = false;
    if (quotas_are_equal(quotas, owner && owner->quotas ? owner->quotas : &QUOTAS_UNLIMITED))
        return true;
    if (!(name = owner_table_intern(admission->owners, name)))
        return false;
    owner = owner_from_name(name);
    if (!ensure_quotas(owner))
        return false;
    bool was_enabled = throttle_is_enabled(owner);
    *owner->quotas = *quotas;
    bool must_requeue =
        owner->job_count > quotas->max_running || (throttle_is_enabled(owner) && !was_enabled);
    store_quota_set_limit(admission->owners, admission->store, owner, quotas->max_store);
    bool has_memory = !must_requeue || throttle_queued_tasks(admission->pools, owner, !was_enabled);
    lifecycle_enqueue_throttled(admission->lifecycle, owner);
    wake_blocked_submissions(admission->pools);
    return has_memory;
}

struct id_collector {
    const char *owner;
    uint64_t *ids;
    size_t count;
};

static void collect_task_id(struct id_entry *entry, void *arg)
{
    struct id_collector *collector = arg;
    const struct task *task = CONTAINER_OF(entry, struct task, entry);
    if (task->owner == collector->owner && !task->final_state)
        collector->ids[collector->count++] = entry->id;
}

bool quota_control_cancel_owner(struct admission *admission, const char *name,
                                uint64_t *cancelled_count)
{
    struct owner *owner = owner_table_find(admission->owners, name);
    *cancelled_count = 0;
    if (!owner)
        return true;
    struct id_map *tasks = &admission->lifecycle->index->tasks;
    struct id_collector collector = {.owner = owner->name};
    if (!ensure_quotas(owner) || !(collector.ids = calloc(tasks->count + 1, sizeof(uint64_t))))
        return false;
    owner->is_revoked = true;
    id_map_for_each(tasks, collect_task_id, &collector);
    /* A durable task stays in the index until a commit, which needs the lock to complete. */
    for (size_t i = 0; i < collector.count; i++)
        lifecycle_cancel(CONTAINER_OF(id_map_find(tasks, collector.ids[i]), struct task, entry),
                         PB_REASON(REQUESTED), true);
    free(collector.ids);
    *cancelled_count = collector.count;
    return true;
}

static void add_usage(struct store *store, const struct owner *owner, struct owner_usage *usage)
{
    usage->running_count += owner_get_running_count(owner);
    usage->waiting_count += owner_get_waiting_count(owner);
    usage->throttled_count += owner->task_counts[TASK_THROTTLED];
    usage->store_bytes += store_quota_get_use(store, owner);
    usage->refused_count += owner->refused_count;
}

struct owner_usage quota_control_get_usage(const struct admission *admission, const char *name)
{
    struct owner_usage usage = {.owner = name};
    const struct owner *owner = owner_table_find(admission->owners, name);
    if (owner)
        add_usage(admission->store, owner, &usage);
    else
        usage.store_bytes = store_get_owner_size(admission->store, name);
    return usage;
}

bool quota_control_snapshot_usage(const struct admission *admission,
                                  struct usage_snapshot *snapshot)
{
    *snapshot = (struct usage_snapshot){};
    for (const struct owner *owner = admission->owners->owners; owner; owner = owner->hh.next) {
        size_t index = MIN(snapshot->owner_count, USAGE_MAX_OWNERS);
        snapshot->owners[index].owner = index < USAGE_MAX_OWNERS ? owner->name : USAGE_OTHER_LABEL;
        add_usage(admission->store, owner, &snapshot->owners[index]);
        snapshot->owner_count = index + 1;
    }
    return attempt_metrics_copy(&admission->lifecycle->attempt_metrics, snapshot);
}
