#include "executor/queue.h"

void fpx_queue_init(struct job_queue *queue)
{
    *queue = (struct job_queue){.lowest_priority.index_slot = 1};
}

void fpx_queue_fini(struct job_queue *queue)
{
    assert(fpx_queue_count_all(queue) == 0);
    fpx_fifo_trim(&queue->fifo);
    fpx_heap_fini(&queue->highest_priority);
    fpx_heap_fini(&queue->lowest_priority);
    fpx_heap_fini(&queue->timers);
}

static fp_status push_timer(struct job_queue *queue, struct pool_task *task)
{
    uint64_t sequence = ++queue->last_sequence;
    if (task->future.kind == FUTURE_PERIODIC) {
        struct periodic_task *periodic = (struct periodic_task *)task;
        if (periodic->sequence == 0)
            periodic->sequence = sequence;
        sequence = periodic->sequence;
    }
    return fpx_heap_push(&queue->timers,
                         (struct heap_entry){fpx_task_get_due_time(task), sequence, task});
}

static fp_status push_prioritized(struct job_queue *queue, struct pool_task *task)
{
    uint64_t sequence = ++queue->last_sequence;
    int64_t priority = task->priority;
    fp_status status =
        fpx_heap_push(&queue->highest_priority, (struct heap_entry){-priority, sequence, task});
    if (status != FP_OK)
        return status;
    status = fpx_heap_push(&queue->lowest_priority, (struct heap_entry){priority, sequence, task});
    if (status != FP_OK)
        fpx_heap_remove(&queue->highest_priority, task);
    return status;
}

fp_status fpx_queue_push_task(struct job_queue *queue, struct pool_task *task)
{
    assert(task->queue_state == NOT_QUEUED);
    fp_status status;
    if (task->future.kind != FUTURE_TASK) {
        task->queue_state = QUEUED_BY_TIME;
        status = push_timer(queue, task);
    } else if (task->priority != 0) {
        task->queue_state = QUEUED_BY_PRIORITY;
        status = push_prioritized(queue, task);
    } else {
        task->queue_state = QUEUED_IN_FIFO;
        status = fpx_fifo_push_task(&queue->fifo, task);
    }
    if (status != FP_OK)
        task->queue_state = NOT_QUEUED;
    return status;
}

void fpx_queue_remove(struct job_queue *queue, struct pool_task *task)
{
    assert(task->queue_state != NOT_QUEUED);
    if (task->queue_state == QUEUED_IN_FIFO) {
        fpx_fifo_remove(&queue->fifo, task);
    } else if (task->queue_state == QUEUED_BY_TIME) {
        fpx_heap_remove(&queue->timers, task);
    } else {
        fpx_heap_remove(&queue->highest_priority, task);
        fpx_heap_remove(&queue->lowest_priority, task);
    }
    task->queue_state = NOT_QUEUED;
}

static void pop_heap(struct job_queue *queue, const struct task_heap *heap, struct work *work)
{
    struct pool_task *task = heap->entries[0].task;
    fpx_queue_remove(queue, task);
    *work = fpx_work_from_task(task);
}

/* `priorities` is either priority heap; in both, a negative key precedes the FIFO. */
static bool pop_next(struct job_queue *queue, const struct task_heap *priorities, struct work *work,
                     bool ignore_due_time)
{
    bool precedes_fifo = priorities->count && priorities->entries[0].key < 0;
    if (!precedes_fifo && queue->fifo.count) {
        fpx_queue_pop_fifo(queue, work);
    } else if (!precedes_fifo && queue->timers.count &&
               (ignore_due_time || fpx_queue_get_next_due_time(queue) <= fp_now())) {
        pop_heap(queue, &queue->timers, work);
    } else if (priorities->count) {
        pop_heap(queue, priorities, work);
    } else {
        return false;
    }
    return true;
}

bool fpx_queue_pop_any(struct job_queue *queue, struct work *work, bool ignore_due_time)
{
    return pop_next(queue, &queue->highest_priority, work, ignore_due_time);
}

void fpx_queue_pop_victim(struct job_queue *queue, struct work *work)
{
    assert(fpx_queue_count_all(queue) > 0);
    pop_next(queue, &queue->lowest_priority, work, true);
}

struct timer_filter {
    bool periodic;
    fp_nanos due_after;
};

static bool matches_filter(const struct pool_task *task, void *context)
{
    const struct timer_filter *filter = context;
    return task->future.kind == FUTURE_PERIODIC ? filter->periodic
                                                : fpx_task_get_due_time(task) > filter->due_after;
}

struct pool_task *fpx_queue_extract_timers(struct job_queue *queue, bool periodic, bool delayed)
{
    struct timer_filter filter = {periodic, delayed ? fp_now() : FP_FOREVER};
    struct pool_task *extracted = fpx_heap_extract(&queue->timers, matches_filter, &filter);
    for (struct pool_task *task = extracted; task; task = task->next)
        task->queue_state = NOT_QUEUED;
    return extracted;
}
