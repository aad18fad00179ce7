#include "storage/sqlite/owner_index.h"

#include "base/array.h"
#include "storage/sqlite/task_bitmap_index.h"
#include "storage/sqlite/task_rows.h"

#include <stdlib.h>
#include <sys/param.h>
#include <uthash.h>

struct stored_owner {
    UT_hash_handle hh;
    _Atomic int64_t size; /* committed */
    atomic_bool is_refused;
    bool has_fetched; /* valid at max_size */
    bool evicts_own;  /* it was large when it last added to the store at max_size */
    unsigned number;  /* for hashing */
    /* In the open transaction. */
    bool is_changed;
    struct stored_owner *next_changed;
    int64_t size_change, added_size;
    char name[];
};

// NOLINTBEGIN(bugprone-macro-parentheses): `owner` is a declarator
#define FOR_EACH_OWNER(index, owner)                                                               \
    for (struct stored_owner *owner = (index)->owners; owner; owner = owner->hh.next)
// NOLINTEND(bugprone-macro-parentheses)
#define SQL_OWNER(owner) SQL_BLOB(((fp_bytes){(owner)->name, (owner)->hh.keylen}))

/* The owners */

/* Returns nullptr, with a sticky error, if memory is exhausted. */
static struct stored_owner *find_or_add_owner(struct owner_index *index, struct database *database,
                                              fp_bytes name)
{
    struct stored_owner *owner = index->last_found;
    if (!name.len)
        name.data = "";
    if (owner && owner->hh.keylen == name.len && memcmp(owner->name, name.data, name.len) == 0)
        return owner;
    HASH_FIND(hh, index->owners, name.data, name.len, owner);
    if (!owner && (owner = calloc(1, sizeof *owner + name.len + 1))) {
        memcpy(owner->name, name.data, name.len);
        owner->number = HASH_COUNT(index->owners);
        pthread_mutex_lock(&index->lock);
        HASH_ADD_KEYPTR(hh, index->owners, owner->name, name.len, owner);
        pthread_mutex_unlock(&index->lock);
        if (!owner->hh.tbl) {
            free(owner);
            owner = nullptr;
        }
    }
    if (!owner)
        database_record_result(database, SQLITE_NOMEM);
    return index->last_found = owner;
}

static const struct stored_owner *find_owner_concurrently(struct owner_index *index,
                                                          const char *name)
{
    const struct stored_owner *owner;
    pthread_mutex_lock(&index->lock);
    HASH_FIND_STR(index->owners, name, owner);
    pthread_mutex_unlock(&index->lock);
    return owner;
}

uint64_t owner_index_get_size(struct owner_index *index, const char *name)
{
    const struct stored_owner *owner = find_owner_concurrently(index, name);
    return owner ? (uint64_t)owner->size : 0;
}

bool owner_index_is_refused(struct owner_index *index, const char *name)
{
    const struct stored_owner *owner =
        index->is_at_max_size ? find_owner_concurrently(index, name) : nullptr;
    return owner && owner->is_refused;
}

static void set_size(struct owner_index *index, struct stored_owner *owner, int64_t size)
{
    size = MAX(size, 0);
    index->total_size += size - owner->size;
    index->nonempty_count += (size > 0) - (owner->size > 0);
    owner->size = size;
}

static void change_size(struct owner_index *index, struct stored_owner *owner, int64_t change)
{
    if (!owner->is_changed) {
        owner->is_changed = true;
        owner->next_changed = index->changed;
        index->changed = owner;
    }
    owner->size_change += change;
}

static int64_t get_current_size(const struct stored_owner *owner)
{
    return owner->size + owner->size_change;
}

/* The owners' sizes omit the database's overhead, so their total can be below max_size when the
 * store is full. */
static bool is_large(const struct owner_index *index, const struct stored_owner *owner)
{
    uint64_t shared_size = MIN((uint64_t)index->total_size, index->max_size);
    int64_t size = get_current_size(owner);
    return size > 0 && (uint64_t)size >= shared_size / (uint64_t)MAX(index->nonempty_count, 1);
}

void owner_index_load(struct owner_index *index, struct database *database, uint64_t max_size)
{
    index->max_size = max_size;
    FOR_EACH_OWNER (index, owner)
        change_size(index, owner, -owner->size);
    sqlite3_stmt *row = database_query(database, "SELECT owner, bytes FROM owner_blocks");
    while (database_step(database, row)) {
        struct stored_owner *owner =
            find_or_add_owner(index, database, database_get_blob(database, row, 0));
        if (owner)
            change_size(index, owner, sqlite3_column_int64(row, 1));
    }
    owner_index_commit(index, false);
    /* If max_size was lowered, nothing has to be added for eviction to begin. */
    index->is_at_max_size = true;
    FOR_EACH_OWNER (index, owner)
        owner->evicts_own = is_large(index, owner);
}

void owner_index_fini(struct owner_index *index)
{
    struct stored_owner *owner = index->owners;
    HASH_CLEAR(hh, index->owners);
    for (struct stored_owner *next; owner; owner = next) {
        next = owner->hh.next;
        free(owner);
    }
}

/* Writing the table */

/* Accumulates changes, so that a row is usually written once in a transaction. */
struct row_writer {
    struct owner_index *index;
    struct database *database;
    struct row_change {
        struct stored_owner *owner; /* nullptr if the slot is unused */
        struct task_set inserted;
        int64_t size_change;
    } changes[64]; /* direct-mapped */
};

static void write_change(struct database *database, struct row_change *change)
{
    if (change->inserted.mask)
        database_execute(database,
                         "INSERT INTO owner_blocks VALUES (?1, ?2, ?3, 0, ?4) ON CONFLICT DO"
                         " UPDATE SET members = members | ?3, bytes = bytes + ?4",
                         SQL_INT(change->inserted.block), SQL_OWNER(change->owner),
                         SQL_INT(change->inserted.mask), SQL_INT(change->size_change));
    else if (change->size_change)
        database_execute(
            database, "UPDATE owner_blocks SET bytes = bytes + ?3 WHERE block = ?1 AND owner = ?2",
            SQL_INT(change->inserted.block), SQL_OWNER(change->owner),
            SQL_INT(change->size_change));
    *change = (struct row_change){};
}

static void flush_changes(struct row_writer *writer)
{
    for (size_t i = 0; i < ARRAY_LENGTH(writer->changes); i++)
        write_change(writer->database, &writer->changes[i]);
}

static void add_change(struct row_writer *writer, const char *name, struct task_set inserted,
                       uint64_t added_size, uint64_t removed_size)
{
    constexpr unsigned SLOT_STRIDE = 13;
    struct stored_owner *owner =
        find_or_add_owner(writer->index, writer->database, (fp_bytes){name, strlen(name)});
    if (!owner)
        return;
    struct row_change *change =
        &writer->changes[(inserted.block + (uint64_t)SLOT_STRIDE * owner->number) %
                         ARRAY_LENGTH(writer->changes)];
    if (change->owner != owner || change->inserted.block != inserted.block) {
        write_change(writer->database, change);
        *change = (struct row_change){.owner = owner, .inserted.block = inserted.block};
    }
    int64_t size_change = (int64_t)added_size - (int64_t)removed_size;
    change->inserted.mask |= inserted.mask;
    change->size_change += size_change;
    change_size(writer->index, owner, size_change);
    owner->added_size += (int64_t)added_size;
}

static uint64_t get_task_size(const struct store_task *task)
{
    return STORE_TASK_OVERHEAD + task->spec.len +
           (pb_state_is_final(task->status.state) ? store_get_output_size(&task->status)
                                                  : task->input.len);
}

static void add_task(struct row_writer *writer, const struct store_task *task)
{
    uint64_t size = get_task_size(task);
    add_change(writer, task->owner, task_set_from_id(task->id), size, 0);
    if (task->is_deleted && writer->index->last_found) /* what an eviction leaves is not new */
        writer->index->last_found->added_size -= (int64_t)size;
}

#define COPY_FETCHED                                                                               \
    "UPDATE owner_blocks SET fetched ="                                                            \
    " members & ifnull((SELECT fetched FROM blocks WHERE block = owner_blocks.block), 0)"

static void copy_fetched_blocks(struct database *database, const uint64_t *task_ids, size_t count)
{
    uint64_t copied[64] = {}; /* direct-mapped; each is a block plus 1 */
    for (size_t i = 0; i < count; i++) {
        uint64_t block = task_set_from_id(task_ids[i]).block;
        uint64_t *slot = &copied[block % ARRAY_LENGTH(copied)];
        if (*slot != block + 1)
            database_execute(database, COPY_FETCHED " WHERE block = ?", SQL_INT(block));
        *slot = block + 1;
    }
}

void owner_index_copy_fetched(struct database *database)
{
    database_execute(database, COPY_FETCHED);
}

void owner_index_apply_batch(struct owner_index *index, struct database *database,
                             const struct store_batch *batch)
{
    struct row_writer writer = {index, .database = database};
    for (size_t i = 0; i < batch->insert_count; i++)
        add_task(&writer, &batch->inserts[i]);
    for (size_t i = 0; i < batch->update_count; i++) {
        const struct store_update *update = &batch->updates[i];
        if (update->owner && pb_state_is_final(update->status.state))
            add_change(&writer, update->owner,
                       (struct task_set){task_set_from_id(update->id).block, 0},
                       store_get_output_size(&update->status), update->input_length);
    }
    flush_changes(&writer);
    copy_fetched_blocks(database, batch->fetched, batch->fetched_count);
}

bool owner_index_needs_rebuild(struct database *database)
{
    return database_query_integer(database, "SELECT 1 FROM owner_blocks WHERE block < 0");
}

void owner_index_rebuild(struct database *database)
{
    struct owner_index index = {};
    struct row_writer writer = {&index, .database = database};
    database_execute(database, "DELETE FROM owner_blocks");
    sqlite3_stmt *scan = bitmap_index_scan(database, 0);
    for (struct task_set tasks;
         bitmap_index_next_block(database, scan, PB_STATE(UNSPECIFIED), &tasks);) {
        struct task_cursor cursor = {database, tasks, .omit_status = false};
        for (struct store_task task; task_cursor_next(&cursor, &task);)
            add_task(&writer, &task);
    }
    flush_changes(&writer);
    owner_index_copy_fetched(database);
    owner_index_fini(&index);
}

/* Deleting */

struct owner_row {
    struct stored_owner *owner;
    uint64_t members;
    int64_t size;
};

/* The size of a corrupt task remains in its row until the row is deleted. */
static void delete_from_row(struct owner_index *index, struct database *database,
                            struct owner_row row, struct task_set tasks)
{
    int64_t size = 0;
    if (row.members & ~tasks.mask) {
        tasks.mask &= row.members;
        struct task_cursor cursor = {database, tasks, .omit_status = false};
        for (struct store_task task; task_cursor_next(&cursor, &task);)
            size += (int64_t)get_task_size(&task);
        database_execute(database,
                         "UPDATE owner_blocks SET members = members & ~?3, fetched = fetched & ~?3,"
                         " bytes = bytes - ?4 WHERE block = ?1 AND owner = ?2",
                         SQL_INT(tasks.block), SQL_OWNER(row.owner), SQL_INT(tasks.mask),
                         SQL_INT(size));
    } else {
        size = row.size;
        database_execute(database, "DELETE FROM owner_blocks WHERE block = ? AND owner = ?",
                         SQL_INT(tasks.block), SQL_OWNER(row.owner));
    }
    change_size(index, row.owner, -size);
}

void owner_index_delete(struct owner_index *index, struct database *database,
                        struct task_set finished)
{
    struct owner_row rows[TASKS_PER_BLOCK];
    size_t count = 0;
    sqlite3_stmt *row = database_query(
        database, "SELECT owner, members, bytes FROM owner_blocks WHERE block = ? AND members & ?",
        SQL_INT(finished.block), SQL_INT(finished.mask));
    while (database_step(database, row)) {
        struct stored_owner *owner =
            find_or_add_owner(index, database, database_get_blob(database, row, 0));
        if (owner && count < TASKS_PER_BLOCK)
            rows[count++] = (struct owner_row){owner, database_get_uint64(row, 1),
                                               sqlite3_column_int64(row, 2)};
    }
    for (size_t i = 0; i < count; i++)
        delete_from_row(index, database, rows[i], finished);
}

/* Eviction */

/* Returns the owner's fetched tasks in the first block that has any. */
static struct task_set find_fetched(struct database *database, struct stored_owner *owner)
{
    struct task_set fetched = {};
    sqlite3_stmt *row = database_query(database,
                                       "SELECT block, fetched FROM owner_blocks"
                                       " INDEXED BY owner_blocks_fetched"
                                       " WHERE owner = ? AND fetched ORDER BY block LIMIT 1",
                                       SQL_OWNER(owner));
    while (database_step(database, row))
        fetched = (struct task_set){database_get_uint64(row, 0), database_get_uint64(row, 1)};
    owner->has_fetched = fetched.mask != 0;
    return fetched;
}

bool owner_index_check_fetched(struct owner_index *index, struct database *database)
{
    bool has_fetched = false;
    FOR_EACH_OWNER (index, owner) {
        owner->has_fetched = get_current_size(owner) > 0 && find_fetched(database, owner).mask;
        has_fetched |= owner->has_fetched;
    }
    return has_fetched;
}

/* Prefers the owners that must evict their own results, and among those the largest. */
static struct stored_owner *choose_victim(const struct owner_index *index)
{
    bool has_credit = index->eviction_credit > index->spent_credit;
    struct stored_owner *victim = nullptr;
    FOR_EACH_OWNER (index, owner) {
        if (!owner->has_fetched || (!owner->evicts_own && !has_credit))
            continue;
        if (!victim || owner->evicts_own > victim->evicts_own ||
            (owner->evicts_own == victim->evicts_own &&
             get_current_size(owner) > get_current_size(victim)))
            victim = owner;
    }
    return victim;
}

struct task_set owner_index_choose_evicted(struct owner_index *index, struct database *database)
{
    for (struct stored_owner *victim; (victim = choose_victim(index));) {
        struct task_set fetched = find_fetched(database, victim);
        if (!fetched.mask)
            continue;
        if (victim->evicts_own || is_large(index, victim))
            return fetched;
        /* A small owner loses no more than the small owners have added. */
        struct task_set chosen = {fetched.block, 0};
        struct task_cursor cursor = {database, fetched, .omit_status = false};
        for (struct store_task task;
             index->eviction_credit > index->spent_credit && task_cursor_next(&cursor, &task);) {
            chosen.mask |= task_set_from_id(task.id).mask;
            index->spent_credit += (int64_t)get_task_size(&task);
        }
        task_cursor_close(&cursor);
        return chosen.mask ? chosen : fetched;
    }
    return (struct task_set){};
}

static void clear_changes(struct owner_index *index)
{
    for (struct stored_owner *owner; (owner = index->changed);) {
        index->changed = owner->next_changed;
        owner->is_changed = false;
        owner->size_change = owner->added_size = 0;
    }
    index->spent_credit = 0;
}

bool owner_index_commit(struct owner_index *index, bool is_at_max_size)
{
    index->eviction_credit -= index->spent_credit;
    if (is_at_max_size && !index->is_at_max_size) {
        index->eviction_credit = 0;
        FOR_EACH_OWNER (index, owner)
            owner->evicts_own = false;
    }
    for (struct stored_owner *owner = index->changed; owner; owner = owner->next_changed) {
        set_size(index, owner, get_current_size(owner));
        owner->size_change = 0;
    }
    for (struct stored_owner *owner = index->changed; is_at_max_size && owner;
         owner = owner->next_changed) {
        if (owner->added_size > 0 && !(owner->evicts_own = is_large(index, owner)))
            index->eviction_credit += owner->added_size;
    }
    clear_changes(index);
    if (is_at_max_size) {
        FOR_EACH_OWNER (index, owner)
            owner->is_refused = !owner->has_fetched && is_large(index, owner);
    }
    index->is_at_max_size = is_at_max_size;
    return is_at_max_size && choose_victim(index);
}

void owner_index_rollback(struct owner_index *index)
{
    clear_changes(index);
    FOR_EACH_OWNER (index, owner)
        owner->has_fetched = true; /* a rolled-back eviction may have cleared it */
}
