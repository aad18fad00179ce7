#include "scheduler/throttle.h"

#include <utlist.h>

static int compare_tasks(const struct task *left, const struct task *right)
{
    if (left->priority != right->priority)
        return left->priority > right->priority ? -1 : 1;
    int64_t difference = left->extension->throttle_sequence - right->extension->throttle_sequence;
    return (difference > 0) - (difference < 0);
}

/* A view of one of an owner's binary heaps. */
struct heap {
    struct buffer *buffer;
    int sign; /* 1 if the root is the task that starts first, and -1 if it starts last */
};

static struct heap get_heap(struct owner *owner, enum task_state state)
{
    return state == TASK_THROTTLED ? (struct heap){&owner->throttled_heap, 1}
                                   : (struct heap){&owner->queued_heap, -1};
}

static size_t get_length(const struct buffer *buffer)
{
    return buffer->len / sizeof(struct task *);
}

static struct task *get_root(const struct buffer *buffer)
{
    return buffer->len ? *(struct task **)buffer->data : nullptr;
}

static void set_element(struct task **elements, size_t index, struct task *task)
{
    elements[index] = task;
    task->extension->heap_index = index;
}

/* Inserts `task` into a heap that has a vacancy at `index`. */
static void sift_task(struct heap heap, size_t index, struct task *task)
{
    struct task **elements = (struct task **)heap.buffer->data;
    size_t length = get_length(heap.buffer);
    for (; index > 0 && heap.sign * compare_tasks(task, elements[(index - 1) / 2]) < 0;
         index = (index - 1) / 2)
        set_element(elements, index, elements[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < length; index = child) {
        child += child + 1 < length &&
                 heap.sign * compare_tasks(elements[child + 1], elements[child]) < 0;
        if (heap.sign * compare_tasks(task, elements[child]) < 0)
            break;
        set_element(elements, index, elements[child]);
    }
    set_element(elements, index, task);
}

static void push_task(struct heap heap, struct task *task)
{
    heap.buffer->len += sizeof(struct task *);
    assert(heap.buffer->len <= heap.buffer->capacity);
    sift_task(heap, get_length(heap.buffer) - 1, task);
}

static void remove_task(struct heap heap, struct task *task)
{
    struct task **elements = (struct task **)heap.buffer->data;
    size_t index = task->extension->heap_index;
    assert(index < get_length(heap.buffer) && elements[index] == task);
    heap.buffer->len -= sizeof(struct task *);
    struct task *last = elements[get_length(heap.buffer)];
    if (last != task)
        sift_task(heap, index, last);
}

/* Either heap can hold all tasks of both, so moving one never allocates. */
bool throttle_reserve(struct owner *owner, size_t count)
{
    size_t size = count * sizeof(struct task *);
    return buffer_reserve(&owner->throttled_heap, owner->queued_heap.len + size) &&
           buffer_reserve(&owner->queued_heap, owner->throttled_heap.len + size);
}

bool throttle_prepare_new(struct task *task)
{
    struct owner *owner = task_get_owner(task);
    if (!task_ensure_extension(task) || !throttle_reserve(owner, 1))
        return false;
    task->extension->throttle_sequence = ++owner->newest_sequence;
    return true;
}

void throttle_prepare_withdrawn(struct task *task, bool becomes_oldest)
{
    struct owner *owner = task_get_owner(task);
    assert(task->job && !task->is_withdrawn);
    task->is_withdrawn = true;
    owner->withdrawn_count++;
    if (becomes_oldest)
        task->extension->throttle_sequence = --owner->oldest_sequence;
}

void throttle_handle_release(struct task *task)
{
    task_get_owner(task)->withdrawn_count--;
    task->is_withdrawn = false;
}

void throttle_handle_transition(struct task *task, enum task_state previous_state)
{
    struct owner *owner = task_get_owner(task);
    enum task_state state = task->state.current;
    if (task->is_in_heap)
        remove_task(get_heap(owner, previous_state), task);
    task->is_in_heap =
        state == TASK_THROTTLED || (state == TASK_QUEUED && throttle_is_enabled(owner));
    if (task->is_in_heap)
        push_task(get_heap(owner, state), task);
}

struct task *throttle_get_eligible(const struct owner *owner)
{
    bool has_slot = owner->job_count < owner->quotas->max_running;
    return has_slot && !owner->withdrawn_count ? get_root(&owner->throttled_heap) : nullptr;
}

struct task *throttle_get_displaced(const struct task *task)
{
    struct task *last = get_root(&task_get_owner(task)->queued_heap);
    return last && last->priority < task->priority ? last : nullptr;
}

void throttle_sort_list(struct pool *pool)
{
    DL_SORT(pool->lists[TASK_LIST_THROTTLED], compare_tasks);
}
