/* The rows of a task: `tasks` has its submission and initial status, `updates` overrides that
 * status, and `inputs` has an out-of-line input until the task finishes. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_TASK_ROWS_H
#define FARPOOL_STORAGE_SQLITE_TASK_ROWS_H

#include "storage/sqlite/task_set.h"
#include "storage/task_store.h"

/* An out-of-line input with null data is not written. */
void task_rows_insert(struct database *database, const struct store_task *tasks, size_t count);
void task_rows_update(struct database *database, const struct store_update *updates, size_t count);
void task_rows_delete(struct database *database, struct task_set tasks);

/* Returns false if the task has no out-of-line input of length `len` with a valid checksum. */
bool task_rows_load_input(struct database *database, uint64_t task_id, void *data, size_t len);

/* Iterates over a set of tasks in order of id, and skips those that are missing or corrupt.
 * Initialize the first three members, and zero the rest. A connection can have one open cursor for
 * each value of `omit_status`. */
struct task_cursor {
    struct database *database;
    struct task_set remaining;
    bool omit_status;         /* reads only the submission, which is faster */
    uint64_t unreadable_mask; /* the tasks skipped so far */
    uint64_t bytes_read;
    sqlite3_stmt *statement;
};

/* Returns false at the end or after an error. `task` is valid until the next call. */
bool task_cursor_next(struct task_cursor *cursor, struct store_task *task);

/* Needed only if task_cursor_next has not returned false. */
void task_cursor_close(struct task_cursor *cursor);

#endif
