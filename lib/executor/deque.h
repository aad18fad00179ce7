/* A fixed-capacity Chase-Lev work-stealing deque of one worker's subtasks. The owner pushes and
 * pops at the bottom; any thread steals from the top. */
#ifndef FARPOOL_EXECUTOR_DEQUE_H
#define FARPOOL_EXECUTOR_DEQUE_H

#include "executor/sync.h"

constexpr int DEQUE_SLOTS = 4096;

struct deque {
    alignas(FPX_CACHE_LINE) _Atomic int64_t top;
    alignas(FPX_CACHE_LINE) _Atomic int64_t bottom;

    /* Accessed only by the owner. */
    fp_pool *pool;
    unsigned help_depth;
    bool in_managed_block;

    /* Guarded by the pool's lock. */
    bool owned;
    struct deque *next;

    _Atomic(fp_subtask *) slots[DEQUE_SLOTS];
};

static inline _Atomic(fp_subtask *) *deque_get_slot(struct deque *deque, int64_t index)
{
    return &deque->slots[(uint64_t)index % DEQUE_SLOTS];
}

/* Returns false if the deque is full. A push onto an empty deque is sequentially consistent, so
 * either the owner then reads `needs_workers` as true, or the worker that is becoming idle sees the
 * subtask. */
static inline bool deque_push(struct deque *deque, fp_subtask *subtask)
{
    int64_t bottom = atomic_load_explicit(&deque->bottom, memory_order_relaxed);
    int64_t size = bottom - atomic_load_explicit(&deque->top, memory_order_acquire);
    if (size == DEQUE_SLOTS)
        return false;
    atomic_store_explicit(deque_get_slot(deque, bottom), subtask, memory_order_relaxed);
    if (size == 0)
        atomic_store(&deque->bottom, bottom + 1);
    else
        atomic_store_explicit(&deque->bottom, bottom + 1, memory_order_release);
    return true;
}

/* Removes and returns the newest subtask, or nullptr. */
static inline fp_subtask *deque_pop(struct deque *deque)
{
    int64_t bottom = atomic_load_explicit(&deque->bottom, memory_order_relaxed) - 1;
    atomic_store(&deque->bottom, bottom);
    int64_t top = atomic_load(&deque->top);
    fp_subtask *subtask = atomic_load_explicit(deque_get_slot(deque, bottom), memory_order_relaxed);
    if (top < bottom)
        return subtask;
    /* Thieves can race for the last subtask, so claim it by advancing `top`. */
    if (top > bottom || !atomic_compare_exchange_strong(&deque->top, &top, top + 1))
        subtask = nullptr;
    atomic_store_explicit(&deque->bottom, bottom + 1, memory_order_release);
    return subtask;
}

/* Removes and returns the oldest subtask, or nullptr. If `abort_flags` is given, also returns
 * nullptr if any of its flags was set before the subtask was pushed. */
static inline fp_subtask *deque_steal(struct deque *deque, const fpx_flags *abort_flags)
{
    for (;;) {
        int64_t top = atomic_load(&deque->top);
        if (top >= atomic_load(&deque->bottom))
            return nullptr;
        fp_subtask *subtask =
            atomic_load_explicit(deque_get_slot(deque, top), memory_order_relaxed);
        if (abort_flags && fpx_flags_get(abort_flags))
            return nullptr;
        if (atomic_compare_exchange_strong(&deque->top, &top, top + 1))
            return subtask;
    }
}

#endif
