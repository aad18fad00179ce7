/* Notifications about a task in memory. Delivered with the lock held. */
#ifndef FARPOOL_SCHEDULER_TASK_OBSERVER_H
#define FARPOOL_SCHEDULER_TASK_OBSERVER_H

#include <farpool/status.h>

struct task;

enum task_notification : uint8_t {
    TASK_NOTIFY_PERSISTED, /* it is stored, so its handle may be returned */
    TASK_NOTIFY_OUTPUT,    /* an attempt started, finished or wrote output */
    TASK_NOTIFY_STDIN,     /* its live stdin made progress */
    TASK_NOTIFY_FINISHED,  /* its final state is decided, but not yet visible */
    TASK_NOTIFY_RESOLVED,  /* last: its final state is visible */
    TASK_NOTIFY_REFUSED,   /* last, with an error: it has no result */
};

/* `notify` may remove its own observer. Before a last notification the observer has already been
 * removed, and `notify` may then remove any other. */
struct task_observer {
    struct task_observer *prev, *next;
    struct task *task; /* nullptr while it observes nothing */
    void (*notify)(struct task_observer *observer, struct task *task,
                   enum task_notification notification, const fp_error *error);
};

/* Does nothing if `observer` observes nothing. */
void task_observer_remove(struct task_observer *observer);

void task_observer_add(struct task_observer *observer, struct task *task);

#endif
