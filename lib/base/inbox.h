/* An intrusive, lock-free queue with any number of producers, whose consumer takes all items at
 * once. Thread-safe; no function blocks or allocates.
 *
 * Every operation is sequentially consistent, so this wake-up protocol loses no item: a producer
 * pushes and then reads a flag, while the consumer writes the flag and then reads the inbox. */
#ifndef FARPOOL_BASE_INBOX_H
#define FARPOOL_BASE_INBOX_H

#include <stdatomic.h>

/* Embedded in each item; see CONTAINER_OF. */
struct inbox_link {
    struct inbox_link *next;
};

/* Zero-initialized, it is empty. */
struct inbox {
    _Atomic(struct inbox_link *) newest;
};

/* Transfers `link` to the inbox. Returns true if the inbox was empty. */
static inline bool inbox_push(struct inbox *inbox, struct inbox_link *link)
{
    struct inbox_link *newest = atomic_load(&inbox->newest);
    do {
        link->next = newest;
    } while (!atomic_compare_exchange_weak(&inbox->newest, &newest, link));
    return newest == nullptr;
}

static inline bool inbox_is_empty(const struct inbox *inbox)
{
    return atomic_load(&inbox->newest) == nullptr;
}

/* Empties the inbox and returns its items as a list, oldest first, or nullptr. */
static inline struct inbox_link *inbox_take_all(struct inbox *inbox)
{
    if (inbox_is_empty(inbox))
        return nullptr;
    struct inbox_link *oldest = nullptr;
    for (struct inbox_link *link = atomic_exchange(&inbox->newest, nullptr), *older; link;
         link = older) {
        older = link->next;
        link->next = oldest;
        oldest = link;
    }
    return oldest;
}

#endif
