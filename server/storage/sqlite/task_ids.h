/* Each run of the server issues consecutive task ids. The first run starts at 1, and each later one
 * after a gap, so that a store restored from a copy does not reissue the ids of runs that the copy
 * lacks. The `id_gaps` table has the ranges that no recorded run issued. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_TASK_IDS_H
#define FARPOOL_STORAGE_SQLITE_TASK_IDS_H

#include "storage/sqlite/database.h"

/* Returns the first id for a run that is not the first. It exceeds `last_task_id`. libsodium must
 * be initialized. */
uint64_t task_ids_choose_first(struct database *database, uint64_t last_task_id, int64_t now_us);

/* Records that the ids between these two, exclusive, were skipped. */
void task_ids_record_gap(struct database *database, uint64_t last_task_id, uint64_t next_task_id);

bool task_ids_is_in_gap(struct database *database, uint64_t task_id);

#endif
