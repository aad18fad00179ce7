/* A retained call about one task, which is found in memory or read from the store. Lock held. */
#ifndef FARPOOL_API_TASK_CALL_H
#define FARPOOL_API_TASK_CALL_H

#include "api/call.h"

struct task_call;

/* `task` is nullptr for a resolved task. Both arguments are borrowed. */
typedef void task_call_handler(struct task_call *call, struct task *task,
                               const struct store_task *record);

struct task_call {
    struct call call;
    uint64_t task_id;
    task_call_handler *on_found;
    /* For the handler's use; both are detached when the call ends. */
    struct task_observer observer;
    struct waiter waiter;
};

/* As call_retain, for a struct that starts with a struct task_call. Also parses `handle`. */
void *task_call_retain(struct call *call, size_t size, const char *handle);

/* Calls `on_found`, at once if the task is in memory, or fails the call. May be repeated. */
void task_call_find(struct task_call *call, task_call_handler *on_found);

#endif
