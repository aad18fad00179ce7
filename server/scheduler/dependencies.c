#include "scheduler/dependencies.h"

#include "base/container_of.h"
#include "protocol/enum_names.h"
#include "text/handle.h"

#include <stdlib.h>
#include <sys/param.h>
#include <utlist.h>

struct dependency {
    struct task_observer observer;
    struct dependencies *set;
    uint64_t task_id;
};

struct dependencies {
    struct dependencies *prev, *next; /* in `unblocked`, unless `prev` is nullptr */
    struct unblocked_list *unblocked;
    struct task *task;
    const char *store_id;
    size_t count, pending_count;
    int64_t finished_us;
    bool has_failed;
    struct dependency entries[];
};

static struct dependencies *get_dependencies(const struct task *task)
{
    return task->extension ? task->extension->dependencies : nullptr;
}

fp_status dependencies_parse(struct task *task, const pb_options *options,
                             const struct task_index *index, fp_error *error)
{
    size_t count = options ? options->n_after : 0;
    if (count == 0)
        return FP_OK;
    struct dependencies *set = calloc(1, sizeof *set + count * sizeof *set->entries);
    if (!set)
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    set->task = task;
    set->store_id = index->store_id;
    set->count = set->pending_count = count;
    task->extension->dependencies = set;
    fp_status status = FP_OK;
    for (size_t i = 0; i < count && status == FP_OK; i++)
        status = task_index_parse_handle(index, options->after[i], &set->entries[i].task_id, error);
    return status;
}

void dependencies_set_result(struct task *task, size_t index, pb_state state, int64_t finished_us)
{
    struct dependencies *set = get_dependencies(task);
    assert(set->pending_count > 0 && pb_state_is_final(state));
    set->pending_count--;
    set->finished_us = MAX(set->finished_us, finished_us);
    if (state != PB_STATE(SUCCEEDED) && !set->has_failed) {
        char handle[HANDLE_TEXT_SIZE];
        task_set_final_message(task, "its dependency %s ended as %s",
                               handle_format(set->store_id, set->entries[index].task_id, handle),
                               state_get_name(state));
        set->has_failed = true;
    }
    if (task->state.current == TASK_SCHEDULED && !set->prev &&
        dependencies_get_state(task) != DEPENDENCIES_PENDING)
        DL_APPEND(set->unblocked->head, set);
}

/* It need not wait for the commit of the final state: see journal.h. */
static void handle_notification(struct task_observer *observer, struct task *task,
                                enum task_notification notification, const fp_error *)
{
    if (notification != TASK_NOTIFY_FINISHED)
        return;
    struct dependency *entry = CONTAINER_OF(observer, struct dependency, observer);
    task_observer_remove(observer);
    dependencies_set_result(entry->set->task, (size_t)(entry - entry->set->entries),
                            task->final_state, task->changed_us);
}

bool dependencies_observe(struct task *task, struct task_index *index,
                          const struct principal *principal, struct unblocked_list *unblocked,
                          struct buffer *lookups)
{
    struct dependencies *set = get_dependencies(task);
    if (!set)
        return true;
    set->unblocked = unblocked;
    for (size_t i = 0; i < set->count; i++) {
        struct dependency *entry = &set->entries[i];
        struct task *target = task_index_find(index, principal, entry->task_id);
        if (!target) {
            struct store_lookup lookup = {entry->task_id, i};
            if (!buffer_append(lookups, &lookup, sizeof lookup))
                return false;
        } else if (target->final_state) {
            dependencies_set_result(task, i, target->final_state, target->changed_us);
        } else {
            entry->set = set;
            entry->observer.notify = handle_notification;
            task_observer_add(&entry->observer, target);
        }
    }
    return true;
}

enum dependency_state dependencies_get_state(const struct task *task)
{
    const struct dependencies *set = get_dependencies(task);
    if (set && set->has_failed)
        return DEPENDENCIES_FAILED;
    return set && set->pending_count ? DEPENDENCIES_PENDING : DEPENDENCIES_SATISFIED;
}

int64_t dependencies_get_finish_time_us(const struct task *task)
{
    const struct dependencies *set = get_dependencies(task);
    return set ? set->finished_us : 0;
}

static void remove_from_unblocked(struct dependencies *set)
{
    if (set->prev)
        DL_DELETE(set->unblocked->head, set);
    set->prev = nullptr;
}

void dependencies_clear(struct task *task)
{
    struct dependencies *set = get_dependencies(task);
    if (!set)
        return;
    remove_from_unblocked(set);
    for (size_t i = 0; i < set->count; i++)
        task_observer_remove(&set->entries[i].observer);
    free(set);
    task->extension->dependencies = nullptr;
}

struct task *unblocked_list_take(struct unblocked_list *list)
{
    struct dependencies *set = list->head;
    if (!set)
        return nullptr;
    remove_from_unblocked(set);
    return set->task;
}
