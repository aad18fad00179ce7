#include "storage/group_commit.h"

#include "base/container_of.h"
#include "runtime/clock.h"
#include "runtime/timer.h"

#include <assert.h>
#include <stdlib.h>

constexpr fp_nanos RETRY_DELAY = 250 * FP_MILLISECOND;

/* The lock guards the mutable members. */
struct group_commit {
    struct runtime *runtime;
    struct store *store;
    struct commit_source source;
    fp_pool *writer_pool;
    struct timer *timer; /* for maintenance, or for the retry of a failed commit */
    fp_nanos timer_deadline;
    struct event wake_event;
    bool is_wake_posted;
    bool is_started, is_closing;
    bool is_requested;
    bool is_writer_active; /* run_writer is queued or running */
    bool is_backing_off;
};

static void wake_writer(struct group_commit *group_commit);

static void handle_timer(void *arg)
{
    struct group_commit *group_commit = arg;
    group_commit->is_backing_off = false;
    wake_writer(group_commit);
}

static void handle_wake_event(struct event *event)
{
    struct group_commit *group_commit = CONTAINER_OF(event, struct group_commit, wake_event);
    group_commit->is_wake_posted = false;
    handle_timer(group_commit);
}

/* A pending timer that is due no later is kept, which saves a wake-up for each commit. */
static void wake_writer_within(struct group_commit *group_commit, fp_nanos delay)
{
    fp_nanos deadline = fp_deadline(delay);
    if (delay == FP_FOREVER || group_commit->is_closing || group_commit->is_wake_posted ||
        (group_commit->timer && group_commit->timer_deadline <= deadline))
        return;
    group_commit->timer_deadline = deadline;
    /* With no memory for a timer, waking too early is better than never. */
    group_commit->is_wake_posted = !timer_start(group_commit->runtime, &group_commit->timer, delay,
                                                handle_timer, group_commit);
    if (group_commit->is_wake_posted)
        event_lock_post(&group_commit->runtime->lock, &group_commit->wake_event, handle_wake_event);
}

static bool is_empty(const struct store_batch *batch)
{
    return !batch->insert_count && !batch->update_count && !batch->fetched_count &&
           !batch->forgotten_count && !batch->pool_count && !batch->deleted_pool_count;
}

/* Releases the lock while it writes. Returns whether the commit succeeded. */
static bool commit_changes(struct group_commit *group_commit)
{
    const struct commit_source *source = &group_commit->source;
    struct store_batch batch = {};
    bool succeeded = source->collect(source->arg, &batch);
    group_commit->is_requested = false;
    event_lock_release(&group_commit->runtime->lock);

    fp_error error = {FP_ENOMEM, "out of memory"};

    succeeded = succeeded &&
                (is_empty(&batch) || store_commit(group_commit->store, &batch, &error) == FP_OK);

    event_lock_acquire(&group_commit->runtime->lock);
    source->finish(source->arg, succeeded ? nullptr : &error);
    return succeeded;
}

static fp_status run_writer(void *arg, fp_token *, void **)
{
    struct group_commit *group_commit = arg;
    for (bool is_active = true; is_active;) {
        fp_nanos delay = store_run_maintenance(group_commit->store, clock_get_wall_us());
        event_lock_acquire(&group_commit->runtime->lock);
        if (!group_commit->is_requested) {
            is_active = delay == 0 && !group_commit->is_closing;
        } else if (!commit_changes(group_commit)) {
            group_commit->is_backing_off = true;
            is_active = false;
            delay = RETRY_DELAY;
        }
        group_commit->is_writer_active = is_active;
        if (!is_active)
            wake_writer_within(group_commit, delay);
        event_lock_release(&group_commit->runtime->lock);
    }
    return FP_OK;
}

static void wake_writer(struct group_commit *group_commit)
{
    if (!group_commit->is_started || group_commit->is_writer_active || group_commit->is_backing_off)
        return;
    fp_job job = {.run = run_writer, .arg = group_commit};
    group_commit->is_writer_active = fp_pool_execute(group_commit->writer_pool, &job) == FP_OK;
    if (!group_commit->is_writer_active)
        wake_writer_within(group_commit, RETRY_DELAY);
}

void group_commit_request(struct group_commit *group_commit)
{
    assert(event_lock_is_held());
    group_commit->is_requested = true;
    wake_writer(group_commit);
}

void group_commit_start(struct group_commit *group_commit)
{
    assert(event_lock_is_held());
    group_commit->is_started = true;
    wake_writer(group_commit);
}

fp_status group_commit_new(struct runtime *runtime, struct store *store,
                           struct commit_source source, struct group_commit **result,
                           fp_error *error)
{
    struct group_commit *group_commit = malloc(sizeof *group_commit);
    if (!group_commit)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *group_commit = (struct group_commit){.runtime = runtime, .store = store, .source = source};
    fp_status status =
        runtime_start_pool("commit", fp_preset_single(), &group_commit->writer_pool, error);
    if (status == FP_OK)
        *result = group_commit;
    else
        group_commit_free(group_commit);
    return status;
}

void group_commit_free(struct group_commit *group_commit)
{
    if (!group_commit)
        return;
    event_lock_acquire(&group_commit->runtime->lock);
    group_commit->is_closing = true;
    group_commit->is_backing_off = false;
    timer_cancel(&group_commit->timer);
    if (group_commit->is_requested)
        wake_writer(group_commit);
    group_commit->is_started = false;
    event_lock_release(&group_commit->runtime->lock);
    fp_pool_destroy(group_commit->writer_pool);
    free(group_commit);
}
