#include "runtime/wait_queue.h"

#include <utlist.h>

void wait_queue_append(struct wait_queue *queue, struct waiter *waiter)
{
    if (waiter->queue == queue)
        return;
    wait_queue_remove(waiter);
    DL_APPEND(queue->head, waiter);
    waiter->queue = queue;
}

void wait_queue_prepend(struct wait_queue *queue, struct waiter *waiter)
{
    assert(!waiter->queue);
    DL_PREPEND(queue->head, waiter);
    waiter->queue = queue;
}

void wait_queue_remove(struct waiter *waiter)
{
    if (!waiter->queue)
        return;
    DL_DELETE(waiter->queue->head, waiter);
    waiter->queue = nullptr;
}

void wait_queue_wake_all(struct wait_queue *queue, const fp_error *error)
{
    for (struct waiter *head; (head = queue->head);) {
        wait_queue_remove(head);
        head->wake(head, error);
    }
}

void wait_queue_wake_in_order(struct wait_queue *queue)
{
    for (struct waiter *head, *woken = nullptr; (head = queue->head) && head != woken; woken = head)
        head->wake(head, nullptr);
}
