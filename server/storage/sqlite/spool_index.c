#include "storage/sqlite/spool_index.h"

#include "storage/sqlite/task_rows.h"

#include <sys/param.h>

void spool_index_load(struct spool_index *index, struct database *database)
{
    uint64_t size = (uint64_t)database_query_integer(database, "SELECT spool_bytes FROM store");
    *index = (struct spool_index){
        .total_size = size,
        .committed_size = size,
        .max_task_id = (uint64_t)database_query_integer(database, "SELECT max(number) FROM spools"),
    };
}

/* A file is an orphan only if neither table references it, so one corrupt row loses no output. */
static bool is_referenced(void *database, struct spool_key key)
{
    if (database_query_integer(database, "SELECT 1 FROM spools WHERE number = ? AND generation = ?",
                               SQL_INT(key.task_id), SQL_INT(key.generation)))
        return true;
    struct task_cursor cursor = {database, task_set_from_id(key.task_id), .omit_status = false};
    struct store_task task;
    bool has_file = task_cursor_next(&cursor, &task) && task.status.generation == key.generation &&
                    (task.status.output.spooled_length || task.status.log.spooled_length);
    task_cursor_close(&cursor);
    return has_file || database_has_error(database);
}

void spool_index_remove_orphans(struct database *database, const struct spool *spool)
{
    spool_remove_orphans(spool, is_referenced, database);
}

/* Deletes the rows of `tasks`, and releases their files, except those of `retained`. */
static void delete_rows(struct spool_index *index, struct database *database, struct task_set tasks,
                        const struct spool_key *retained)
{
    bool has_rows = false;
    sqlite3_stmt *row = database_query(
        database, "SELECT number, generation, bytes FROM spools WHERE " SQL_IN_TASK_SET,
        SQL_TASK_SET(tasks));
    while (database_step(database, row)) {
        struct spool_key key = {database_get_uint64(row, 0), database_get_uint64(row, 1)};
        uint64_t size = database_get_uint64(row, 2);
        index->total_size -= MIN(size, index->total_size);
        has_rows = true;
        if ((!retained || retained->generation != key.generation) &&
            !buffer_append(&index->released_keys, &key, sizeof key))
            database_record_result(database, SQLITE_NOMEM);
    }
    if (has_rows)
        database_execute(database, "DELETE FROM spools WHERE " SQL_IN_TASK_SET,
                         SQL_TASK_SET(tasks));
}

void spool_index_set_status(struct spool_index *index, struct database *database, uint64_t task_id,
                            const struct store_status *status)
{
    struct spool_key key = {task_id, status->generation};
    uint64_t size = status->output.spooled_length + status->log.spooled_length;
    if (task_id <= index->max_task_id)
        delete_rows(index, database, task_set_from_id(task_id), size ? &key : nullptr);
    if (size == 0)
        return;
    database_execute(database, "INSERT INTO spools VALUES (?, ?, ?)", SQL_INT(task_id),
                     SQL_INT(key.generation), SQL_INT(size));
    index->total_size += size;
    index->max_task_id = MAX(index->max_task_id, task_id);
}

void spool_index_delete(struct spool_index *index, struct database *database, struct task_set tasks)
{
    delete_rows(index, database, tasks, nullptr);
}

void spool_index_commit(struct spool_index *index, const struct spool *spool)
{
    index->committed_size = index->total_size;
    const struct spool_key *keys = (const void *)index->released_keys.data;
    for (size_t i = 0; i < index->released_keys.len / sizeof *keys; i++)
        spool_remove(spool, keys[i]);
    buffer_fini(&index->released_keys);
}

void spool_index_rollback(struct spool_index *index)
{
    index->total_size = index->committed_size;
    buffer_fini(&index->released_keys);
}
