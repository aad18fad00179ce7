/* A pool's queued jobs. Dequeue order: positive priorities, the FIFO of priority 0, due timers,
 * negative priorities. Not thread-safe. */
#ifndef FARPOOL_EXECUTOR_QUEUE_H
#define FARPOOL_EXECUTOR_QUEUE_H

#include "executor/fifo.h"
#include "executor/heap.h"

struct job_queue {
    struct fifo fifo;
    struct task_heap highest_priority; /* the tasks with a non-zero priority */
    struct task_heap lowest_priority;  /* the same tasks, for eviction */
    struct task_heap timers;
    uint64_t last_sequence;
};

/* Counts the jobs that have no due time. */
static inline size_t fpx_queue_count_ready(const struct job_queue *queue)
{
    return queue->fifo.count + queue->highest_priority.count;
}

static inline size_t fpx_queue_count_all(const struct job_queue *queue)
{
    return fpx_queue_count_ready(queue) + queue->timers.count;
}

/* FP_FOREVER if there is no timer. */
static inline fp_nanos fpx_queue_get_next_due_time(const struct job_queue *queue)
{
    return queue->timers.count ? queue->timers.entries[0].key : FP_FOREVER;
}

void fpx_queue_init(struct job_queue *queue);
/* The queue must be empty. */
void fpx_queue_fini(struct job_queue *queue);

/* FP_OK or FP_ENOMEM. */
fp_status fpx_queue_push_task(struct job_queue *queue, struct pool_task *task);

static inline fp_status fpx_queue_push(struct job_queue *queue, const struct work *work)
{
    return work->run ? fpx_fifo_push_work(&queue->fifo, *work)
                     : fpx_queue_push_task(queue, work->arg);
}

static inline void fpx_queue_pop_fifo(struct job_queue *queue, struct work *work)
{
    fpx_fifo_pop(&queue->fifo, work);
    if (!work->run)
        fpx_work_get_task(work)->queue_state = NOT_QUEUED;
}

bool fpx_queue_pop_any(struct job_queue *queue, struct work *work, bool ignore_due_time);

/* Dequeues the next job, or returns false. With `ignore_due_time`, timers need not be due. */
static inline bool fpx_queue_pop(struct job_queue *queue, struct work *work, bool ignore_due_time)
{
    if (queue->highest_priority.count || !queue->fifo.count)
        return fpx_queue_pop_any(queue, work, ignore_due_time);
    fpx_queue_pop_fifo(queue, work);
    return true;
}

/* Dequeues the job that FP_REJECT_DISCARD_OLDEST evicts: the oldest of the lowest priority. The
 * queue must not be empty. */
void fpx_queue_pop_victim(struct job_queue *queue, struct work *work);

/* The task must be in the queue. */
void fpx_queue_remove(struct job_queue *queue, struct pool_task *task);

/* Removes the periodic tasks if `periodic`, and the one-shot timers that are not yet due if
 * `delayed`. Returns them linked through `next`. */
struct pool_task *fpx_queue_extract_timers(struct job_queue *queue, bool periodic, bool delayed);

#endif
