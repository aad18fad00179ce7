/* The task store in a state directory: a SQLite database, spool files and a lock file. */
#ifndef FARPOOL_STORAGE_SQLITE_SQLITE_STORE_H
#define FARPOOL_STORAGE_SQLITE_SQLITE_STORE_H

#include "storage/task_store.h"

/* Implements store_open. */
[[nodiscard]] fp_status sqlite_store_open(const struct store_settings *settings,
                                          struct store **result, fp_error *error);

#endif
