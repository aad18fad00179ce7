/* An intrusive doubly linked list. The link is the first member of each element, so their pointers
 * are interchangeable. Zero-initialized, it is empty. */
#ifndef FARPOOL_EXECUTOR_LIST_H
#define FARPOOL_EXECUTOR_LIST_H

#include <stddef.h>

struct pool_link {
    struct pool_link *next; /* nullptr in the last element */
    struct pool_link *prev; /* in the first element, the last one */
};

struct pool_list {
    struct pool_link *first;
};

static inline void *list_get_first(const struct pool_list *list)
{
    return list->first;
}

static inline void *list_get_last(const struct pool_list *list)
{
    return list->first ? list->first->prev : nullptr;
}

static inline void list_append(struct pool_list *list, struct pool_link *link)
{
    link->next = nullptr;
    link->prev = list_get_last(list);
    if (link->prev)
        link->prev->next = link;
    else
        list->first = link;
    list->first->prev = link;
}

static inline void list_remove(struct pool_list *list, struct pool_link *link)
{
    (link->next ? link->next : list->first)->prev = link->prev;
    if (link == list->first)
        list->first = link->next;
    else
        link->prev->next = link->next;
}

/* Removes and returns the first element, or nullptr. */
static inline void *list_pop_first(struct pool_list *list)
{
    struct pool_link *first = list->first;
    if (first) {
        list->first = first->next;
        if (first->next)
            first->next->prev = first->prev;
    }
    return first;
}

#endif
