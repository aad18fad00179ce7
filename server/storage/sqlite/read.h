/* Lookups on the readers' connection. Each function implements the store_ function of the same
 * name. */
#ifndef FARPOOL_STORAGE_SQLITE_READ_H
#define FARPOOL_STORAGE_SQLITE_READ_H

#include "storage/task_store.h"

typeof(store_get_task) sqlite_store_get_task;
typeof(store_find_key) sqlite_store_find_key;
typeof(store_load_input) sqlite_store_load_input;
typeof(store_list_tasks) sqlite_store_list_tasks;

#endif
