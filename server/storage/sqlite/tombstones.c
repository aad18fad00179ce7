#include "storage/sqlite/tombstones.h"

#include "storage/sqlite/key.h"

#include <endian.h>
#include <sys/param.h>

/* A row can be written just before a tick, hence the extra one. */
constexpr int64_t WINDOW_TICKS = STORE_REQUEST_ID_WINDOW / TOMBSTONE_TICK + 1;

/* Consecutive last bytes that belong to consecutive task ids. `ranges` is an array of these. */
struct [[gnu::packed]] tombstone_range {
    uint8_t first_byte;
    uint8_t last_byte;
    uint64_t first_task_id; /* little-endian */
};

/* Extrapolates beyond `last_byte`. */
static uint64_t get_task_id(const struct tombstone_range *range, uint8_t byte)
{
    return le64toh(range->first_task_id) + byte - range->first_byte;
}

static int64_t query_oldest_tick(struct database *database)
{
    return database_query_integer(database, "SELECT ifnull(min(tick), ?) FROM tombstones",
                                  SQL_INT(INT64_MAX));
}

struct tombstone_clock tombstones_load_clock(struct database *database)
{
    return (struct tombstone_clock){
        .current_tick = database_query_integer(database, "SELECT max(tick) FROM tombstones"),
        .oldest_tick = query_oldest_tick(database),
    };
}

static void flush_ranges(struct tombstone_writer *writer)
{
    if (writer->ranges.len == 0)
        return;
    fp_bytes prefix = {writer->prefix.data, writer->prefix.len};
    fp_bytes ranges = {writer->ranges.data, writer->ranges.len};
    struct tombstone_clock *clock = writer->clock;
    database_execute(writer->database,
                     "INSERT INTO tombstones VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET tick = ?2, ranges = CAST(ranges || ?3 AS BLOB)",
                     SQL_BLOB(prefix), SQL_INT(clock->current_tick), SQL_BLOB(ranges));
    clock->oldest_tick = MIN(clock->oldest_tick, clock->current_tick);
    writer->ranges.len = 0;
}

static bool extend_last_range(struct buffer *ranges, uint8_t byte, uint64_t task_id)
{
    if (ranges->len == 0)
        return false;
    struct tombstone_range *range = (struct tombstone_range *)(ranges->data + ranges->len) - 1;
    if (byte != range->last_byte + 1 || task_id != get_task_id(range, byte))
        return false;
    range->last_byte = byte;
    return true;
}

void tombstone_writer_add(struct tombstone_writer *writer, fp_bytes key, uint64_t task_id)
{
    if (!key_has_prefix(key, (fp_bytes){writer->prefix.data, writer->prefix.len})) {
        flush_ranges(writer);
        writer->prefix.len = 0;
        if (key.len > 1 && !buffer_append(&writer->prefix, key.data, key.len - 1))
            database_record_result(writer->database, SQLITE_NOMEM);
    }
    uint8_t byte = key_get_last_byte(key);
    struct tombstone_range range = {byte, byte, htole64(task_id)};
    if (!extend_last_range(&writer->ranges, byte, task_id) &&
        !buffer_append(&writer->ranges, &range, sizeof range))
        database_record_result(writer->database, SQLITE_NOMEM);
}

void tombstone_writer_finish(struct tombstone_writer *writer)
{
    flush_ranges(writer);
    buffer_fini(&writer->prefix);
    buffer_fini(&writer->ranges);
}

uint64_t tombstones_find(struct database *database, fp_bytes key, int *max_last_byte)
{
    uint64_t task_id = 0;
    uint8_t byte = key_get_last_byte(key);
    sqlite3_stmt *row = database_query(database, "SELECT ranges FROM tombstones WHERE prefix = ?",
                                       SQL_BLOB(key_get_prefix(key)));
    while (database_step(database, row)) {
        fp_bytes blob = database_get_blob(database, row, 0);
        const struct tombstone_range *ranges = blob.data;
        for (size_t i = 0; i < blob.len / sizeof *ranges; i++) {
            *max_last_byte = MAX(*max_last_byte, ranges[i].last_byte);
            if (byte >= ranges[i].first_byte && byte <= ranges[i].last_byte)
                task_id = get_task_id(&ranges[i], byte);
        }
    }
    return task_id;
}

bool tombstones_are_purgeable(const struct tombstone_clock *clock)
{
    return clock->oldest_tick <= clock->current_tick - WINDOW_TICKS;
}

int64_t tombstones_purge(struct database *database, const struct tombstone_clock *clock,
                         size_t max_row_count)
{
    database_execute(database,
                     "DELETE FROM tombstones WHERE prefix IN"
                     " (SELECT prefix FROM tombstones WHERE tick <= ? LIMIT ?)",
                     SQL_INT(clock->current_tick - WINDOW_TICKS), SQL_INT(max_row_count));
    return query_oldest_tick(database);
}
