/* Commits a batch. */
#ifndef FARPOOL_STORAGE_SQLITE_COMMIT_H
#define FARPOOL_STORAGE_SQLITE_COMMIT_H

#include "storage/task_store.h"

/* Implements store_commit. */
[[nodiscard]] fp_status sqlite_store_commit(struct store *base, const struct store_batch *batch,
                                            fp_error *error);

#endif
