/* Scans for recovery at startup, on the writer's connection. Each function implements the store_
 * function of the same name. */
#ifndef FARPOOL_STORAGE_SQLITE_RECOVERY_H
#define FARPOOL_STORAGE_SQLITE_RECOVERY_H

#include "storage/task_store.h"

typeof(store_recover_tasks) sqlite_store_recover_tasks;
typeof(store_recover_pools) sqlite_store_recover_pools;

#endif
