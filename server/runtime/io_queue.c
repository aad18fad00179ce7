#include "runtime/io_queue.h"

#include "base/container_of.h"

#include <stdlib.h>
#include <utlist.h>

constexpr fp_nanos TIME_SLICE = FP_MILLISECOND;
constexpr size_t MAX_JOBS_PER_SLICE = 1024;

/* While `is_active`, either `event` is posted or an I/O thread owns `slice` and `run_count`. */
struct io_queue {
    struct runtime *runtime;
    struct event event;
    struct io_job *pending;
    struct io_job *slice;
    size_t run_count; /* leading jobs of `slice` that have run */
    bool is_active, is_closed;
};

struct io_queue *io_queue_new(struct runtime *runtime)
{
    struct io_queue *queue = malloc(sizeof *queue);
    if (queue)
        *queue = (struct io_queue){.runtime = runtime};
    return queue;
}

void io_queue_close(struct io_queue *queue)
{
    if (queue && queue->is_active)
        queue->is_closed = true;
    else
        free(queue);
}

static void complete_job(struct io_queue *queue, struct io_job *job)
{
    if (!job->is_cancelled) {
        if (!job->has_more_work && job->slot)
            *job->slot = nullptr;
        job->operations->complete(job);
    }
    if (job->has_more_work && !job->is_cancelled)
        DL_APPEND(queue->pending, job);
    else if (job->operations->destroy)
        job->operations->destroy(job);
    else
        free(job);
}

static void start_slice(struct event *event);

static void complete_slice(struct event *event)
{
    struct io_queue *queue = CONTAINER_OF(event, struct io_queue, event);
    for (; queue->run_count > 0; queue->run_count--) {
        struct io_job *job = queue->slice;
        DL_DELETE(queue->slice, job);
        complete_job(queue, job);
    }
    start_slice(event);
}

static fp_status run_slice(void *arg, fp_token *, void **)
{
    struct io_queue *queue = arg;
    fp_nanos deadline = fp_deadline(TIME_SLICE);
    for (struct io_job *job = queue->slice; job; job = job->next) {
        job->has_more_work = false;
        if (!job->is_cancelled)
            job->operations->run(job, deadline);
        if (++queue->run_count == MAX_JOBS_PER_SLICE || fp_now() >= deadline)
            break;
    }
    event_lock_post(&queue->runtime->lock, &queue->event, complete_slice);
    return FP_OK;
}

static void start_slice(struct event *event)
{
    struct io_queue *queue = CONTAINER_OF(event, struct io_queue, event);
    DL_CONCAT(queue->slice, queue->pending);
    queue->pending = nullptr;
    queue->is_active = queue->slice != nullptr;
    if (!queue->is_active) {
        if (queue->is_closed)
            free(queue);
        return;
    }
    /* Only memory exhaustion fails the submission, and blocking is then better than hanging. */
    fp_job job = {.run = run_slice, .arg = queue};
    if (fp_pool_execute(queue->runtime->io_pool, &job) != FP_OK)
        run_slice(queue, nullptr, nullptr);
}

void io_queue_submit(struct io_queue *queue, struct io_job *job,
                     const struct io_job_operations *operations, struct io_job **slot)
{
    assert(event_lock_is_held() && !queue->is_closed && !(slot && *slot));
    *job = (struct io_job){.operations = operations, .slot = slot};
    if (slot)
        *slot = job;
    DL_APPEND(queue->pending, job);
    if (queue->is_active)
        return;
    /* An event, so that all jobs from this hold of the lock share the slice. */
    queue->is_active = true;
    event_lock_post(&queue->runtime->lock, &queue->event, start_slice);
}

void io_job_cancel(struct io_job **slot)
{
    if (!*slot)
        return;
    assert(event_lock_is_held());
    (*slot)->is_cancelled = true;
    *slot = nullptr;
}
