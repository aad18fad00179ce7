/* The `deletions` table: why recently deleted tasks were deleted, for error messages. It is a
 * direct-mapped cache with a row per block, so its size is bounded. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_DELETION_LOG_H
#define FARPOOL_STORAGE_SQLITE_DELETION_LOG_H

#include "storage/sqlite/task_set.h"

enum deletion_cause : uint8_t {
    DELETION_UNKNOWN,
    DELETION_FORGOTTEN,
    DELETION_EXPIRED,
    DELETION_EVICTED,
};

/* `max_store_size` determines the table's capacity. */
void deletion_log_add(struct database *database, uint64_t max_store_size, struct task_set tasks,
                      enum deletion_cause cause);
enum deletion_cause deletion_log_find(struct database *database, uint64_t max_store_size,
                                      uint64_t task_id);

/* Deletes the rows that exceed the capacity after `max_store_size` was lowered. */
void deletion_log_trim(struct database *database, uint64_t max_store_size);

#endif
