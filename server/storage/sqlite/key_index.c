#include "storage/sqlite/key_index.h"

#include "storage/sqlite/key.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_rows.h"

#include <sys/param.h>

/* The keys of one block that share a prefix. */
struct key_group {
    fp_bytes prefix;
    uint64_t mask;
    uint8_t min_last_byte;
    uint8_t max_last_byte;
};

struct key_writer {
    struct database *database;
    uint64_t block;
    size_t group_count;
    struct key_group groups[TASKS_PER_BLOCK];
};

static void flush_groups(struct key_writer *writer)
{
    for (size_t i = 0; i < writer->group_count; i++) {
        const struct key_group *group = &writer->groups[i];
        database_execute(writer->database,
                         "INSERT INTO claims VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
                         " SET members = members | ?3, low = min(low, ?4), high = max(high, ?5)",
                         SQL_BLOB(group->prefix), SQL_INT(writer->block), SQL_INT(group->mask),
                         SQL_INT(group->min_last_byte), SQL_INT(group->max_last_byte));
    }
    writer->group_count = 0;
}

static struct key_group *get_group(struct key_writer *writer, fp_bytes key)
{
    for (size_t i = writer->group_count; i > 0; i--) {
        if (key_has_prefix(key, writer->groups[i - 1].prefix))
            return &writer->groups[i - 1];
    }
    struct key_group *group = &writer->groups[writer->group_count++];
    *group = (struct key_group){.prefix = key_get_prefix(key), .min_last_byte = UINT8_MAX};
    return group;
}

static void add_key(struct key_writer *writer, uint64_t task_id, fp_bytes key)
{
    if (key.len == 0)
        return;
    struct task_set task = task_set_from_id(task_id);
    if (task.block != writer->block || writer->group_count == TASKS_PER_BLOCK) {
        flush_groups(writer);
        writer->block = task.block;
    }
    struct key_group *group = get_group(writer, key);
    uint8_t last_byte = key_get_last_byte(key);
    group->mask |= task.mask;
    group->min_last_byte = MIN(group->min_last_byte, last_byte);
    group->max_last_byte = MAX(group->max_last_byte, last_byte);
}

void key_index_insert(struct database *database, const struct store_task *tasks, size_t count)
{
    struct key_writer writer = {.database = database};
    for (size_t i = 0; i < count; i++) {
        add_key(&writer, tasks[i].id, tasks[i].key);
        add_key(&writer, tasks[i].id, tasks[i].request_key);
    }
    flush_groups(&writer);
}

uint64_t key_index_delete(struct database *database, fp_bytes key, struct task_set tasks)
{
    fp_bytes prefix = key_get_prefix(key);
    uint64_t mask = (uint64_t)database_query_integer(
        database, "SELECT members FROM claims WHERE stem = ? AND block = ?", SQL_BLOB(prefix),
        SQL_INT(tasks.block));
    if (mask & ~tasks.mask)
        database_execute(database, "UPDATE claims SET members = ? WHERE stem = ? AND block = ?",
                         SQL_INT(mask & ~tasks.mask), SQL_BLOB(prefix), SQL_INT(tasks.block));
    else
        database_execute(database, "DELETE FROM claims WHERE stem = ? AND block = ?",
                         SQL_BLOB(prefix), SQL_INT(tasks.block));
    return mask;
}

/* Returns the id of the candidate that has `key`, or 0. */
static uint64_t search_candidates(struct database *database, struct task_set candidates,
                                  fp_bytes key, uint64_t *unreadable_id)
{
    struct task_cursor cursor = {database, candidates, .omit_status = true};
    for (struct store_task task; task_cursor_next(&cursor, &task);) {
        if (key_equals(key, task.key) || key_equals(key, task.request_key)) {
            task_cursor_close(&cursor);
            return task.id;
        }
    }
    /* Deleting a corrupt task leaves its entry in this index, since its key is unknown. */
    struct task_set unreadable = {candidates.block, cursor.unreadable_mask};
    if (unreadable.mask)
        unreadable.mask &= bitmap_index_get_stored(database, unreadable.block);
    if (unreadable.mask)
        *unreadable_id = task_set_get_first_id(unreadable);
    return 0;
}

uint64_t key_index_find(struct database *database, fp_bytes key, int *max_last_byte)
{
    uint64_t task_id = 0, unreadable_id = 0;
    int last_byte = key_get_last_byte(key);
    sqlite3_stmt *row =
        database_query(database, "SELECT block, members, low, high FROM claims WHERE stem = ?",
                       SQL_BLOB(key_get_prefix(key)));
    while (database_step(database, row)) {
        struct task_set candidates = {database_get_uint64(row, 0), database_get_uint64(row, 1)};
        int low = sqlite3_column_int(row, 2), high = sqlite3_column_int(row, 3);
        *max_last_byte = MAX(*max_last_byte, high);
        if (!task_id && last_byte >= low && last_byte <= high)
            task_id = search_candidates(database, candidates, key, &unreadable_id);
    }
    return task_id ? task_id : unreadable_id;
}
