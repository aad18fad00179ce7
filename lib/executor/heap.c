#include "executor/heap.h"

#include <stdlib.h>

constexpr unsigned ARITY = 4; /* halves the depth, and so the cache misses on `heap_index` */
constexpr unsigned MIN_CAPACITY = 64;

static bool entry_precedes(const struct heap_entry *a, const struct heap_entry *b)
{
    return a->key != b->key ? a->key < b->key : a->sequence < b->sequence;
}

static void set_entry(struct task_heap *heap, size_t index, struct heap_entry entry)
{
    heap->entries[index] = entry;
    entry.task->heap_index[heap->index_slot] = (uint32_t)index;
}

/* These move the empty slot at `index` to the position for `entry`, and return its index. */
static size_t sift_up(struct task_heap *heap, size_t index, const struct heap_entry *entry)
{
    while (index > 0) {
        size_t parent = (index - 1) / ARITY;
        if (!entry_precedes(entry, &heap->entries[parent]))
            break;
        set_entry(heap, index, heap->entries[parent]);
        index = parent;
    }
    return index;
}

static size_t sift_down(struct task_heap *heap, size_t index, const struct heap_entry *entry)
{
    for (size_t first; (first = index * ARITY + 1) < heap->count;) {
        size_t min_child = first;
        for (size_t child = first + 1; child < first + ARITY && child < heap->count; child++)
            if (entry_precedes(&heap->entries[child], &heap->entries[min_child]))
                min_child = child;
        if (!entry_precedes(&heap->entries[min_child], entry))
            break;
        set_entry(heap, index, heap->entries[min_child]);
        index = min_child;
    }
    return index;
}

static bool resize_heap(struct task_heap *heap, uint32_t capacity)
{
    struct heap_entry *entries = realloc(heap->entries, capacity * sizeof *entries);
    if (entries) {
        heap->entries = entries;
        heap->capacity = capacity;
    }
    return entries != nullptr;
}

fp_status fpx_heap_push(struct task_heap *heap, struct heap_entry entry)
{
    if (heap->count == heap->capacity &&
        (heap->capacity > UINT32_MAX / 2 ||
         !resize_heap(heap, heap->capacity ? heap->capacity * 2 : MIN_CAPACITY)))
        return FP_ENOMEM;
    set_entry(heap, sift_up(heap, heap->count++, &entry), entry);
    return FP_OK;
}

void fpx_heap_remove(struct task_heap *heap, struct pool_task *task)
{
    size_t index = task->heap_index[heap->index_slot];
    assert(index < heap->count && heap->entries[index].task == task);
    struct heap_entry last = heap->entries[--heap->count];
    if (index < heap->count)
        set_entry(heap, sift_down(heap, sift_up(heap, index, &last), &last), last);
    if (heap->capacity > MIN_CAPACITY && heap->count < heap->capacity / 4)
        resize_heap(heap, heap->capacity / 2);
}

struct pool_task *fpx_heap_extract(struct task_heap *heap,
                                   bool (*matches)(const struct pool_task *, void *context),
                                   void *context)
{
    struct pool_task *extracted = nullptr;
    uint32_t kept_count = 0;
    for (uint32_t i = 0; i < heap->count; i++) {
        struct heap_entry entry = heap->entries[i];
        if (matches(entry.task, context)) {
            entry.task->next = extracted;
            extracted = entry.task;
        } else {
            set_entry(heap, kept_count++, entry);
        }
    }
    heap->count = kept_count;
    while (kept_count--) {
        struct heap_entry entry = heap->entries[kept_count];
        set_entry(heap, sift_down(heap, kept_count, &entry), entry);
    }
    return extracted;
}

void fpx_heap_fini(struct task_heap *heap)
{
    free(heap->entries);
    heap->entries = nullptr;
    heap->capacity = 0;
}
