#include "runtime/event_lock.h"

#include "base/container_of.h"

#include <assert.h>
#include <sched.h>
#include <string.h>

/* Events can post events. The limit bounds one hold; the remainder runs in the next. */
constexpr int MAX_INBOX_PASSES = 3;

static thread_local bool is_held;

void event_lock_init(struct event_lock *lock)
{
    *lock = (struct event_lock){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void event_lock_fini(struct event_lock *lock)
{
    assert(inbox_is_empty(&lock->inbox));
    pthread_mutex_destroy(&lock->mutex);
}

bool event_lock_is_held(void)
{
    return is_held;
}

static void run_inbox(struct event_lock *lock)
{
    for (struct inbox_link *link = inbox_take_all(&lock->inbox), *next; link; link = next) {
        next = link->next;
        struct event *event = CONTAINER_OF(link, struct event, link);
        event->run(event);
    }
}

static void run_due_events(struct event_lock *lock)
{
    for (int pass = 0; pass < MAX_INBOX_PASSES &&
                       atomic_load_explicit(&lock->has_due_events, memory_order_relaxed);
         pass++) {
        lock->has_due_events = false;
        run_inbox(lock);
    }
}

void event_lock_acquire(struct event_lock *lock)
{
    assert(!is_held);
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        lock->waiter_count++;
        pthread_mutex_lock(&lock->mutex);
        lock->waiter_count--;
    }
    is_held = true;
    if (!inbox_is_empty(&lock->inbox))
        run_inbox(lock);
    run_due_events(lock);
}

static void run_actions(const struct unlock_action *actions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        actions[i].run(actions[i].arg);
}

/* Returns the release count that this unlock produced. */
static uint64_t unlock_and_run_actions(struct event_lock *lock)
{
    struct unlock_action actions[EVENT_LOCK_INLINE_ACTIONS];
    size_t count = lock->action_count;
    for (size_t i = 0; i < count; i++)
        actions[i] = lock->actions[i];
    struct buffer overflow = lock->overflow_actions;
    lock->action_count = 0;
    lock->overflow_actions = (struct buffer){};
    uint64_t release_count = event_lock_get_hold_id(lock);
    atomic_store_explicit(&lock->release_count, release_count, memory_order_relaxed);
    is_held = false;
    pthread_mutex_unlock(&lock->mutex);

    run_actions(actions, count);
    if (overflow.data) {
        run_actions((const void *)overflow.data, overflow.len / sizeof *actions);
        buffer_fini(&overflow);
    }
    return release_count;
}

/* A blocked thread is about to acquire the lock and run the inbox, so it has precedence. */
static bool try_acquire_for_events(struct event_lock *lock)
{
    is_held = lock->waiter_count == 0 && pthread_mutex_trylock(&lock->mutex) == 0;
    return is_held;
}

/* A thread that posts while the lock is held leaves its event to the holder, so `has_due_events` is
 * checked again after each unlock. */
static uint64_t release_lock(struct event_lock *lock)
{
    assert(is_held);
    uint64_t release_count;
    do {
        run_due_events(lock);
        release_count = unlock_and_run_actions(lock);
    } while (lock->has_due_events && try_acquire_for_events(lock));
    return release_count;
}

void event_lock_release(struct event_lock *lock)
{
    release_lock(lock);
}

void event_lock_yield(struct event_lock *lock)
{
    /* The mutex is not fair: without this wait, the running thread always wins it again. */
    uint64_t release_count = release_lock(lock);
    while (lock->waiter_count > 0 && lock->release_count == release_count)
        sched_yield();
    event_lock_acquire(lock);
}

void event_lock_defer(struct event_lock *lock, struct event *event,
                      void (*run)(struct event *event))
{
    event->run = run;
    inbox_push(&lock->inbox, &event->link);
}

void event_lock_flush(struct event_lock *lock)
{
    lock->has_due_events = true;
    if (!is_held && try_acquire_for_events(lock))
        release_lock(lock);
}

void event_lock_post(struct event_lock *lock, struct event *event, void (*run)(struct event *event))
{
    event_lock_defer(lock, event, run);
    event_lock_flush(lock);
}

void event_lock_add_unlock_action(struct event_lock *lock, struct unlock_action action)
{
    assert(is_held);
    if (lock->action_count < EVENT_LOCK_INLINE_ACTIONS)
        lock->actions[lock->action_count++] = action;
    else if (!buffer_append(&lock->overflow_actions, &action, sizeof action))
        action.run(action.arg);
}

uint64_t event_lock_get_hold_id(const struct event_lock *lock)
{
    return atomic_load_explicit(&lock->release_count, memory_order_relaxed) + 1;
}
