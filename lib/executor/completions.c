/* fp_future_wait_any and completion queues. */
#include "executor/future.h"
#include "executor/token.h"

#include <stdlib.h>

static size_t find_first_done(fp_future *const *futures, size_t count)
{
    size_t i = 0;
    while (i < count && !fpx_future_is_done(futures[i]))
        i++;
    return i;
}

static fp_status wait_for_any(fp_future *const *futures, size_t count, fp_nanos deadline)
{
    struct future_listener *listeners = calloc(count, sizeof *listeners);
    if (!listeners)
        return FP_ENOMEM;
    fpx_flags any_done = 0;
    size_t listener_count = 0;
    for (; listener_count < count; listener_count++) {
        listeners[listener_count].flags = &any_done;
        if (!fpx_future_add_listener(futures[listener_count], &listeners[listener_count]))
            break;
    }
    fp_status status = listener_count < count
                           ? FP_OK
                           : fpx_flags_wait(&any_done, FUTURE_DONE, deadline, fpx_bound_token);
    for (size_t i = 0; i < listener_count; i++)
        fpx_future_remove_listener(futures[i], &listeners[i]);
    free(listeners);
    return status;
}

fp_status fp_future_wait_any(fp_future *const *futures, size_t count, fp_nanos timeout,
                             size_t *index)
{
    if (count == 0)
        return FP_EINVAL;
    fp_status status = FP_OK;
    if (find_first_done(futures, count) == count)
        status = wait_for_any(futures, count, fp_deadline(timeout));
    if (status == FP_OK && index)
        *index = find_first_done(futures, count);
    return status;
}

/* After fp_completions_free, the memory stays allocated until `unsettled` is 0. An entry retains
 * its future only when that settles; until then the settling thread holds a reference. `mutex` is
 * never acquired with another lock held. */
struct fp_completions {
    fpx_mutex mutex;
    fpx_flags flags; /* FUTURE_DONE while `settled` is not empty */
    struct pool_list settled;
    size_t unsettled;
    bool freed;
};

struct completion_entry {
    struct future_listener listener;
    fp_completions *completions;
    fp_future *future;
};

fp_completions *fp_completions_new(void)
{
    return calloc(1, sizeof(fp_completions));
}

static void unlock_and_free_if_unused(fp_completions *completions)
{
    bool unused = completions->freed && completions->unsettled == 0;
    fpx_unlock(&completions->mutex);
    if (unused)
        free(completions);
}

void fp_completions_free(fp_completions *completions)
{
    if (!completions)
        return;
    fpx_lock(&completions->mutex);
    struct pool_list settled = completions->settled;
    completions->freed = true;
    unlock_and_free_if_unused(completions);
    for (struct completion_entry *entry; (entry = list_pop_first(&settled));) {
        fp_future_release(entry->future);
        free(entry);
    }
}

static void enqueue_settled(struct future_listener *listener, fp_future *future)
{
    struct completion_entry *entry = (struct completion_entry *)listener;
    fp_completions *completions = entry->completions;
    bool has_sleepers = false;
    fpx_lock(&completions->mutex);
    completions->unsettled--;
    if (future && !completions->freed) {
        entry->future = fp_future_retain(future);
        list_append(&completions->settled, &listener->link);
        has_sleepers = fpx_flags_set(&completions->flags, FUTURE_DONE);
    } else {
        free(entry);
    }
    if (has_sleepers) {
        fpx_unlock(&completions->mutex);
        fpx_flags_wake(&completions->flags);
    } else {
        unlock_and_free_if_unused(completions);
    }
}

fp_status fp_completions_add(fp_completions *completions, fp_future *future)
{
    struct completion_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return FP_ENOMEM;
    *entry =
        (struct completion_entry){.listener.notify = enqueue_settled, .completions = completions};
    fpx_lock(&completions->mutex);
    completions->unsettled++;
    fpx_unlock(&completions->mutex);
    if (!fpx_future_add_listener(future, &entry->listener))
        enqueue_settled(&entry->listener, future);
    return FP_OK;
}

static struct completion_entry *take_entry(fp_completions *completions)
{
    fpx_lock(&completions->mutex);
    struct completion_entry *entry = list_pop_first(&completions->settled);
    if (entry && !completions->settled.first)
        fpx_flags_clear(&completions->flags, FUTURE_DONE);
    fpx_unlock(&completions->mutex);
    return entry;
}

fp_status fp_completions_take(fp_completions *completions, fp_nanos timeout, fp_future **future)
{
    *future = nullptr;
    struct completion_entry *entry = take_entry(completions);
    for (fp_nanos deadline = entry ? 0 : fp_deadline(timeout); !entry;) {
        fp_status status =
            fpx_flags_wait(&completions->flags, FUTURE_DONE, deadline, fpx_bound_token);
        if (status != FP_OK)
            return status;
        entry = take_entry(completions);
    }
    *future = entry->future;
    free(entry);
    return FP_OK;
}
