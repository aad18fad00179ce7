/* Runs one client's blocking jobs on the I/O pool, and completes them under the lock.
 *
 * A queue occupies at most one thread, for one time slice of about a millisecond, and then goes to
 * the back of the pool. One client's reads therefore cannot starve another's, and a slice of cheap
 * jobs shares one thread switch. Jobs start in order. All functions need the lock held. */
#ifndef FARPOOL_RUNTIME_IO_QUEUE_H
#define FARPOOL_RUNTIME_IO_QUEUE_H

#include "runtime/runtime.h"

struct io_job;
struct io_queue;

struct io_job_operations {
    /* On an I/O thread, without the lock. A long job returns once fp_now() reaches `deadline`. */
    void (*run)(struct io_job *job, fp_nanos deadline);
    /* Lock held, after each `run`, unless the job is cancelled. May cancel any job. */
    void (*complete)(struct io_job *job);
    /* Lock held, exactly once and last. nullptr means free(). */
    void (*destroy)(struct io_job *job);
};

/* The first member of a heap-allocated job, which owns all data that `run` uses. */
struct io_job {
    struct io_job *prev, *next;
    const struct io_job_operations *operations;
    struct io_job **slot;
    atomic_bool is_cancelled;
    bool has_more_work; /* set by `run`: queue the job again after `complete` */
};

/* Returns nullptr if memory is exhausted. */
struct io_queue *io_queue_new(struct runtime *runtime);

/* Frees the queue once its jobs have been destroyed. Accepts nullptr. */
void io_queue_close(struct io_queue *queue);

/* Takes ownership of `job`. `*slot` points to it until it is cancelled or its last `complete`
 * starts. `slot` may be nullptr for a job that is never cancelled. */
void io_queue_submit(struct io_queue *queue, struct io_job *job,
                     const struct io_job_operations *operations, struct io_job **slot);

/* The job in `*slot`, if any, will not complete. Its `run` may still be in progress. */
void io_job_cancel(struct io_job **slot);

#endif
