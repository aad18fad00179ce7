/* A FIFO of operations that wait without holding a thread. Lock held. */
#ifndef FARPOOL_RUNTIME_WAIT_QUEUE_H
#define FARPOOL_RUNTIME_WAIT_QUEUE_H

#include <farpool/status.h>

/* All zero is empty. */
struct wait_queue {
    struct waiter *head;
};

/* Zero all but `wake`. */
struct waiter {
    struct waiter *prev, *next;
    struct wait_queue *queue; /* nullptr while in none */
    /* `error` is nullptr if the awaited condition holds. */
    void (*wake)(struct waiter *waiter, const fp_error *error);
};

/* Moves `waiter` to the tail of `queue`, unless it is already in `queue`. */
void wait_queue_append(struct wait_queue *queue, struct waiter *waiter);

/* Reinserts `waiter`, which is in no queue, at the head of `queue`. */
void wait_queue_prepend(struct wait_queue *queue, struct waiter *waiter);

/* Does nothing if `waiter` is in no queue. */
void wait_queue_remove(struct waiter *waiter);

/* Removes each waiter and wakes it. */
void wait_queue_wake_all(struct wait_queue *queue, const fp_error *error);

/* Wakes the head, which removes itself if it can proceed, until a woken waiter remains the head. */
void wait_queue_wake_in_order(struct wait_queue *queue);

#endif
