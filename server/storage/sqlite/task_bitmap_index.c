#include "storage/sqlite/task_bitmap_index.h"

#include "base/array.h"

static void write_change(struct database *database, struct bitmap_change *change)
{
    if (change->inserted | change->finished)
        database_execute(database,
                         "INSERT INTO blocks VALUES (?1, ?2 & ~?3, ?3, ?4 & ?3, ?5, ?6)"
                         " ON CONFLICT DO UPDATE SET unfinished = (unfinished | ?2) & ~?3,"
                         " ended = ended | ?3, fetched = fetched | (?4 & (ended | ?3)),"
                         " states = states | ?5, first_ended_us = min(first_ended_us, ?6)",
                         SQL_INT(change->block), SQL_INT(change->inserted),
                         SQL_INT(change->finished), SQL_INT(change->fetched),
                         SQL_INT(change->final_states),
                         SQL_INT(change->finished ? change->first_finished_us : INT64_MAX));
    else if (change->fetched)
        database_execute(database,
                         "UPDATE blocks SET fetched = fetched | (?2 & ended) WHERE block = ?1",
                         SQL_INT(change->block), SQL_INT(change->fetched));
    *change = (struct bitmap_change){};
}

static struct bitmap_change *get_change(struct bitmap_writer *writer, uint64_t block)
{
    struct bitmap_change *change = &writer->changes[block % ARRAY_LENGTH(writer->changes)];
    if (change->block != block) {
        write_change(writer->database, change);
        change->block = block;
    }
    return change;
}

void bitmap_writer_add_status(struct bitmap_writer *writer, uint64_t task_id,
                              const struct store_status *status, bool is_new)
{
    bool is_final = pb_state_is_final(status->state);
    if (!is_new && !is_final)
        return;
    struct task_set task = task_set_from_id(task_id);
    struct bitmap_change *change = get_change(writer, task.block);
    if (!is_final) {
        change->inserted |= task.mask;
        return;
    }
    if (!change->finished || status->finished_us < change->first_finished_us)
        change->first_finished_us = status->finished_us;
    change->finished |= task.mask;
    change->final_states |= 1U << status->state;
}

void bitmap_writer_add_fetched(struct bitmap_writer *writer, uint64_t task_id)
{
    struct task_set task = task_set_from_id(task_id);
    get_change(writer, task.block)->fetched |= task.mask;
}

void bitmap_writer_flush(struct bitmap_writer *writer)
{
    for (size_t i = 0; i < ARRAY_LENGTH(writer->changes); i++)
        write_change(writer->database, &writer->changes[i]);
}

static uint64_t query_mask(struct database *database, const char *sql, uint64_t block)
{
    return (uint64_t)database_query_integer(database, sql, SQL_INT(block));
}

uint64_t bitmap_index_get_finished(struct database *database, uint64_t block)
{
    return query_mask(database, "SELECT ended FROM blocks WHERE block = ?", block);
}

uint64_t bitmap_index_get_unfinished(struct database *database, uint64_t block)
{
    return query_mask(database, "SELECT unfinished FROM blocks WHERE block = ?", block);
}

uint64_t bitmap_index_get_stored(struct database *database, uint64_t block)
{
    return query_mask(database, "SELECT unfinished | ended FROM blocks WHERE block = ?", block);
}

static struct task_set read_task_set(sqlite3_stmt *row, int mask_column)
{
    return (struct task_set){database_get_uint64(row, 0), database_get_uint64(row, mask_column)};
}

struct task_set bitmap_index_find_oldest(struct database *database, int64_t *first_finished_us)
{
    struct task_set finished = {};
    sqlite3_stmt *row = database_query(database, "SELECT block, ended, first_ended_us FROM blocks"
                                                 " WHERE ended ORDER BY first_ended_us LIMIT 1");
    *first_finished_us = INT64_MAX;
    while (database_step(database, row)) {
        finished = read_task_set(row, 1);
        *first_finished_us = sqlite3_column_int64(row, 2);
    }
    return finished;
}

void bitmap_index_set_first_finished(struct database *database, uint64_t block,
                                     int64_t first_finished_us)
{
    database_execute(database, "UPDATE blocks SET first_ended_us = ?2 WHERE block = ?1",
                     SQL_INT(block), SQL_INT(first_finished_us));
}

void bitmap_index_delete(struct database *database, struct task_set finished)
{
    database_execute(
        database, "UPDATE blocks SET ended = ended & ~?2, fetched = fetched & ~?2 WHERE block = ?1",
        SQL_INT(finished.block), SQL_INT(finished.mask));
    database_execute(database, "DELETE FROM blocks WHERE block = ? AND NOT (unfinished | ended)",
                     SQL_INT(finished.block));
}

sqlite3_stmt *bitmap_index_scan(struct database *database, uint64_t first_block)
{
    return database_query(
        database,
        "SELECT block, unfinished, ended, states FROM blocks WHERE block >= ? ORDER BY block",
        SQL_INT(first_block));
}

bool bitmap_index_next_block(struct database *database, sqlite3_stmt *scan, pb_state state,
                             struct task_set *candidates)
{
    if (!database_step(database, scan))
        return false;
    *candidates = read_task_set(scan, pb_state_is_final(state) ? 2 : 1);
    if (state == PB_STATE(UNSPECIFIED))
        candidates->mask |= database_get_uint64(scan, 2);
    else if (pb_state_is_final(state) &&
             (state > PB_STATE(LOST) || !(database_get_uint64(scan, 3) >> state & 1)))
        candidates->mask = 0;
    return true;
}
