#include "storage/sqlite/deletion_log.h"

#include <sys/param.h>

/* A row takes under 40 bytes, so the table takes under 1% of the store. */
constexpr uint64_t STORE_BYTES_PER_SLOT = 4096;
constexpr uint64_t MAX_SLOT_COUNT = 65536;

static uint64_t get_slot_count(uint64_t max_store_size)
{
    return MIN(1 + max_store_size / STORE_BYTES_PER_SLOT, MAX_SLOT_COUNT);
}

void deletion_log_add(struct database *database, uint64_t max_store_size, struct task_set tasks,
                      enum deletion_cause cause)
{
    database_execute(database,
                     "INSERT INTO deletions VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET"
                     " block = ?2, forgotten = iif(block = ?2, forgotten, 0) | ?3,"
                     " expired = iif(block = ?2, expired, 0) | ?4,"
                     " evicted = iif(block = ?2, evicted, 0) | ?5",
                     SQL_INT(tasks.block % get_slot_count(max_store_size)), SQL_INT(tasks.block),
                     SQL_INT(cause == DELETION_FORGOTTEN ? tasks.mask : 0),
                     SQL_INT(cause == DELETION_EXPIRED ? tasks.mask : 0),
                     SQL_INT(cause == DELETION_EVICTED ? tasks.mask : 0));
}

/* An evicted task with an idempotency key is later forgotten or expires, which takes precedence. */
enum deletion_cause deletion_log_find(struct database *database, uint64_t max_store_size,
                                      uint64_t task_id)
{
    struct task_set task = task_set_from_id(task_id);
    return (enum deletion_cause)database_query_integer(
        database,
        "SELECT CASE WHEN forgotten & ?3 THEN ?4 WHEN expired & ?3 THEN ?5"
        " WHEN evicted & ?3 THEN ?6 END FROM deletions WHERE slot = ?1 AND block = ?2",
        SQL_INT(task.block % get_slot_count(max_store_size)), SQL_INT(task.block),
        SQL_INT(task.mask), SQL_INT(DELETION_FORGOTTEN), SQL_INT(DELETION_EXPIRED),
        SQL_INT(DELETION_EVICTED));
}

void deletion_log_trim(struct database *database, uint64_t max_store_size)
{
    database_execute(database, "DELETE FROM deletions WHERE slot >= ?",
                     SQL_INT(get_slot_count(max_store_size)));
}
