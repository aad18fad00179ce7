/* The scheduler's lock: a mutex with an inbox of events, so that pool threads seldom block on it.
 *
 * A thread either acquires the lock or posts an event. A posted event runs under the lock: on the
 * posting thread if the lock is free, and otherwise on the holder as it releases. An event never
 * interrupts other code that holds the lock, and one thread's events run in order.
 *
 * Lock order: this lock comes first. Its holder performs no disk, socket or hashing work. */
#ifndef FARPOOL_RUNTIME_EVENT_LOCK_H
#define FARPOOL_RUNTIME_EVENT_LOCK_H

#include "base/buffer.h"
#include "base/inbox.h"

#include <pthread.h>
#include <stdatomic.h>

/* Embedded in its subject, so posting cannot fail. Repost it only after it has started to run. */
struct event {
    struct inbox_link link;
    void (*run)(struct event *event);
};

struct unlock_action {
    void (*run)(void *arg);
    void *arg;
};

constexpr size_t EVENT_LOCK_INLINE_ACTIONS = 8;

/* The members are private. */
struct event_lock {
    pthread_mutex_t mutex;
    atomic_bool has_due_events; /* the inbox must be run before the lock stays free */
    atomic_uint waiter_count;
    _Atomic uint64_t release_count;
    size_t action_count;
    struct unlock_action actions[EVENT_LOCK_INLINE_ACTIONS];
    struct buffer overflow_actions;
    struct inbox inbox; /* not on the cache line of `mutex` */
    char padding[64];
};

void event_lock_init(struct event_lock *lock);
void event_lock_fini(struct event_lock *lock);

/* Blocks. Not recursive. Events that were posted earlier have run when it returns. */
void event_lock_acquire(struct event_lock *lock);

/* Runs the due events, unlocks, and then runs the unlock actions. */
void event_lock_release(struct event_lock *lock);

/* Ends one slice of a long operation: releases the lock, lets a blocked thread acquire it, and
 * acquires it again. Not from an event. */
void event_lock_yield(struct event_lock *lock);

/* Whether the calling thread holds an event lock. For assertions. */
bool event_lock_is_held(void);

/* From any thread that holds no lock, or only this one. Never blocks. */
void event_lock_post(struct event_lock *lock, struct event *event,
                     void (*run)(struct event *event));

/* The two halves of event_lock_post. A deferred event runs at the next acquisition or flush. */
void event_lock_defer(struct event_lock *lock, struct event *event,
                      void (*run)(struct event *event));
void event_lock_flush(struct event_lock *lock);

/* Lock held. Has the holder call `action` right after it unlocks, or now if memory is exhausted. */
void event_lock_add_unlock_action(struct event_lock *lock, struct unlock_action action);

/* Lock held. Identifies the current hold, to add an unlock action once for each. Never 0. */
uint64_t event_lock_get_hold_id(const struct event_lock *lock);

#endif
