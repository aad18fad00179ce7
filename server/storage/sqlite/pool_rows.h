/* The `pools` table. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_POOL_ROWS_H
#define FARPOOL_STORAGE_SQLITE_POOL_ROWS_H

#include "storage/sqlite/database.h"
#include "storage/task_store.h"

void pool_rows_save(struct database *database, const struct store_pool *pool);
void pool_rows_delete(struct database *database, const char *name);

/* Visits the pools in order of creation, logs and skips corrupt ones, and returns the status of
 * `visit`. */
[[nodiscard]] fp_status pool_rows_visit(struct database *database, store_pool_visitor *visit,
                                        void *arg, fp_error *error);

#endif
