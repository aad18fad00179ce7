/* Asynchronous reads of a task store.
 *
 * Each function needs the lock held, and returns false, with nothing started, if memory is
 * exhausted. The read runs on `reader.queue` and its callback runs later under the lock, unless
 * io_job_cancel(slot) comes first. Arguments are copied; callback arguments are borrowed. */
#ifndef FARPOOL_STORAGE_STORE_READ_H
#define FARPOOL_STORAGE_STORE_READ_H

#include "runtime/io_queue.h"
#include "storage/task_store.h"

struct store_reader {
    struct store *store;
    struct io_queue *queue;
};

/* Exactly one of `task` and `error` is set, except that both are nullptr for an unused key. */
typedef void store_task_callback(void *arg, size_t index, const struct store_task *task,
                                 const fp_error *error);

/* One task to read. `index` is passed to the callback. */
struct store_lookup {
    uint64_t task_id;
    size_t index;
};

/* Calls `callback` once for each of `count` (at least 1) lookups, in order. */
[[nodiscard]] bool store_read_tasks(struct store_reader reader, const struct store_lookup *lookups,
                                    size_t count, store_task_callback *callback, void *arg,
                                    struct io_job **slot);

/* Finds the task that has `request_key`, unless that is empty, or else `key`; see store_find_key.
 */
[[nodiscard]] bool store_read_key(struct store_reader reader, fp_bytes request_key, fp_bytes key,
                                  store_task_callback *callback, void *arg, struct io_job **slot);

struct store_page {
    struct store_task *const *tasks;
    size_t count;
    uint64_t next_cursor;
};

/* Exactly one of `page` and `error` is set. */
typedef void store_page_callback(void *arg, const struct store_page *page, const fp_error *error);

/* Reads one page, as store_list_tasks does. */
[[nodiscard]] bool store_read_page(struct store_reader reader, const struct store_filter *filter,
                                   uint64_t cursor, store_page_callback *callback, void *arg,
                                   struct io_job **slot);

#endif
