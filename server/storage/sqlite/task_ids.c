#include "storage/sqlite/task_ids.h"

#include <sodium.h>
#include <stdckdint.h>
#include <sys/param.h>

constexpr uint64_t MAX_RANDOM_OFFSET = 1'000'000'000'000;
constexpr int64_t MAX_AGE_US = INT64_MAX / 4;

/* The store's age in microseconds outpaces its ids, which separates runs that are far apart in
 * time. The random offset separates the others, whatever the clock does: two runs with N ids in
 * total overlap with a probability of at most N / MAX_RANDOM_OFFSET. */
uint64_t task_ids_choose_first(struct database *database, uint64_t last_task_id, int64_t now_us)
{
    int64_t epoch_us = database_query_integer(database, "SELECT id_epoch_us FROM store"), age_us;
    if (ckd_sub(&age_us, now_us, epoch_us) || age_us < 0 || age_us > MAX_AGE_US)
        age_us = 0;
    uint64_t random;
    randombytes_buf(&random, sizeof random);
    /* Adding 2 keeps the gap non-empty, and reserves id 1 for the first run. */
    return MAX(last_task_id, (uint64_t)age_us) + 2 + random % MAX_RANDOM_OFFSET;
}

void task_ids_record_gap(struct database *database, uint64_t last_task_id, uint64_t next_task_id)
{
    database_execute(database, "INSERT OR REPLACE INTO id_gaps VALUES (?, ?)",
                     SQL_INT(next_task_id - 1), SQL_INT(last_task_id + 1));
}

bool task_ids_is_in_gap(struct database *database, uint64_t task_id)
{
    return database_query_integer(
        database, "SELECT first_id <= ?1 FROM id_gaps WHERE last_id >= ?1 ORDER BY last_id LIMIT 1",
        SQL_INT(task_id));
}
