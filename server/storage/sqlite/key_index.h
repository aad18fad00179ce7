/* The `claims` table, which finds a stored task by `key` or `request_key`. It has a row for each
 * key prefix in each block, with a mask of the tasks and the range of their last bytes. The
 * complete keys are in the task rows. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_KEY_INDEX_H
#define FARPOOL_STORAGE_SQLITE_KEY_INDEX_H

#include "storage/sqlite/task_set.h"
#include "storage/task_store.h"

void key_index_insert(struct database *database, const struct store_task *tasks, size_t count);

/* Removes `tasks` from the row for the prefix of `key`, and returns the row's previous mask. */
uint64_t key_index_delete(struct database *database, fp_bytes key, struct task_set tasks);

/* Returns the id of the task that has `key`; failing that, of an unreadable task that may have it;
 * or 0. Raises `*max_last_byte` to the highest last byte that is indexed under the key's prefix. */
uint64_t key_index_find(struct database *database, fp_bytes key, int *max_last_byte);

#endif
