/* Background jobs, in steps that are short enough for commits to interleave. */
#ifndef FARPOOL_STORAGE_SQLITE_MAINTENANCE_H
#define FARPOOL_STORAGE_SQLITE_MAINTENANCE_H

#include "storage/task_store.h"

/* Implements store_run_maintenance. */
fp_nanos sqlite_store_run_maintenance(struct store *base, int64_t now_us);

#endif
