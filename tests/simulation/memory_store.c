#include "memory_store.h"

#include "fiber.h"
#include "history.h"
#include "model.h"
#include "protocol/enum_names.h"
#include "runtime/event_lock.h"
#include "wrap.h"

#include <inttypes.h>
#include <string.h>

constexpr size_t MAX_POOLS = 4;
constexpr uint64_t IDS_PER_PROCESS = 1000;

/* A deleted task keeps its row, for its request id. */
struct row {
    struct store_task task;
    bool is_fetched;
    bool is_key_released; /* by a forget or by expiry, but not by eviction */
};

/* Its pointers are to immutable copies, so an assignment is a backup. */
struct disk {
    struct row rows[MAX_TASKS];
    size_t row_count;
    struct store_pool pools[MAX_POOLS];
    size_t pool_count;
    bool has_lost_commits;
};

struct store_faults store_faults;

static struct disk disk, backup;
static struct store open_store;
static bool has_failed_commit;

static struct row *find_row(uint64_t id)
{
    FOR_EACH (row, disk.rows, disk.row_count) {
        if (row->task.id == id)
            return row;
    }
    return nullptr;
}

static bool are_equal(fp_bytes left, fp_bytes right)
{
    return left.len == right.len && memcmp(left.data, right.data, left.len) == 0;
}

/* `key` is not empty. */
static struct row *find_row_by_key(fp_bytes key)
{
    bool is_idempotency_key = *(const char *)key.data == STORE_KEY_SEPARATOR; /* an empty scope */
    FOR_EACH (row, disk.rows, disk.row_count) {
        if (are_equal(key, row->task.request_key) ||
            (are_equal(key, row->task.key) && !(is_idempotency_key && row->is_key_released)))
            return row;
    }
    return nullptr;
}

static void wait_for_disk(void)
{
    CHECK(!event_lock_is_held(), "the store was called with the scheduler's lock held");
    fiber_sleep(random_duration(store_faults.max_latency));
}

/* ---- Writer ---- */

static const char *copy_string(const char *string)
{
    return string ? history_copy(string, strlen(string) + 1) : "";
}

static fp_bytes copy_bytes(fp_bytes bytes)
{
    return (fp_bytes){history_copy(bytes.data, bytes.len), bytes.len};
}

static void write_status(struct row *row, struct store_status status)
{
    TRACE("  store: task %" PRIu64 " is %s%s", row->task.id, state_get_name(status.state),
          status.may_have_started ? ", with a start record" : "");
    status.message = copy_string(status.message);
    status.output.bytes = copy_bytes(status.output.bytes);
    status.log.bytes = copy_bytes(status.log.bytes);
    row->task.status = status;
    model_get_task(row->task.id)->stored_state = status.state;
}

static void insert_task(const struct store_task *task)
{
    model_record_insert(task->id, task->input);
    CHECK(!(task->key.len && find_row_by_key(task->key)) &&
              !(task->request_key.len && find_row_by_key(task->request_key)),
          "the key or request id of task %" PRIu64 " already names another task", task->id);
    CHECK(disk.row_count == 0 || disk.rows[disk.row_count - 1].task.id < task->id,
          "task %" PRIu64 " was inserted after a later task", task->id);
    struct row *row = &disk.rows[disk.row_count++];
    *row = (struct row){.task = {.id = task->id,
                                 .owner = copy_string(task->owner),
                                 .pool = copy_string(task->pool),
                                 .key = copy_bytes(task->key),
                                 .request_key = copy_bytes(task->request_key),
                                 .digest = copy_bytes(task->digest),
                                 .spec = copy_bytes(task->spec),
                                 .input = copy_bytes(task->input),
                                 .submitted_us = task->submitted_us}};
    write_status(row, task->status);
}

static void update_task(const struct store_update *update)
{
    struct row *row = find_row(update->id);
    CHECK(row && !pb_state_is_final(row->task.status.state),
          "task %" PRIu64 " was updated, but is absent or finished", update->id);
    write_status(row, update->status);
}

static void mark_fetched(uint64_t id)
{
    const struct model_task *task = model_get_task(id);
    CHECK(task->is_result_delivered || task->is_deleted,
          "task %" PRIu64 " became evictable, but no client received its result", id);
    find_row(id)->is_fetched = true;
}

static void delete_task(struct row *row, bool releases_key)
{
    if (!row || !pb_state_is_final(row->task.status.state))
        return;
    TRACE("  store: task %" PRIu64 " is %s", row->task.id, releases_key ? "deleted" : "evicted");
    row->task.is_deleted = model_get_task(row->task.id)->is_deleted = true;
    row->is_key_released |= releases_key;
}

static size_t find_pool_index(const char *name)
{
    size_t index = 0;
    while (index < disk.pool_count && strcmp(disk.pools[index].spec.name, name) != 0)
        index++;
    return index;
}

static void write_pool(struct store_pool pool)
{
    pool.spec.name = (char *)copy_string(pool.spec.name);
    pool.spec.preset = (char *)copy_string(pool.spec.preset);
    pool.spec.reject = (char *)copy_string(pool.spec.reject);
    size_t index = find_pool_index(pool.spec.name);
    CHECK(index < MAX_POOLS, "the store has more than %zu pools", MAX_POOLS);
    disk.pools[index] = pool;
    disk.pool_count += index == disk.pool_count;
}

static fp_status commit_batch(struct store *, const struct store_batch *batch, fp_error *error)
{
    wait_for_disk();
    has_failed_commit = random_chance(store_faults.failure_percent);
    if (has_failed_commit) {
        TRACE("  store: the commit fails");
        for (size_t i = 0; i < batch->insert_count; i++)
            model_record_failed_insert(batch->inserts[i].id, batch->inserts[i].input);
        return fp_error_set(error, FP_EIO, "injected write failure");
    }
    for (size_t i = 0; i < batch->insert_count; i++)
        insert_task(&batch->inserts[i]);
    for (size_t i = 0; i < batch->update_count; i++)
        update_task(&batch->updates[i]);
    for (size_t i = 0; i < batch->fetched_count; i++)
        mark_fetched(batch->fetched[i]);
    for (size_t i = 0; i < batch->forgotten_count; i++)
        delete_task(find_row(batch->forgotten[i]), true);
    CHECK(batch->deleted_pool_count == 0, "a pool was deleted below the limit on pools");
    for (size_t i = 0; i < batch->pool_count; i++)
        write_pool(batch->pools[i]);
    disk.has_lost_commits = false;
    wait_for_disk(); /* a crash can come between the sync and its report */
    return FP_OK;
}

static fp_nanos run_maintenance(struct store *, int64_t)
{
    if (disk.row_count > 0 && random_chance(store_faults.deletion_percent)) {
        struct row *row = &disk.rows[random_below((unsigned)disk.row_count)];
        delete_task(row, !row->is_fetched || random_chance(50));
    }
    has_failed_commit = has_failed_commit && random_chance(store_faults.failure_percent);
    return has_failed_commit ? FP_SECOND : FP_FOREVER;
}

/* The task as readers get it. */
static struct store_task read_row(const struct row *row)
{
    struct store_task task = row->task;
    if (pb_state_is_final(task.status.state))
        task.input = (fp_bytes){};
    else if (task.input.len > STORE_INLINE_INPUT)
        task.input.data = nullptr;
    return task;
}

static fp_status recover_tasks(struct store *, store_visitor *visit, void *arg, fp_error *error)
{
    fp_status status = FP_OK;
    FOR_EACH (row, disk.rows, disk.row_count) {
        struct store_task task = read_row(row);
        if (status == FP_OK && !pb_state_is_final(task.status.state))
            status = visit(&task, arg, error);
    }
    return status;
}

static fp_status recover_pools(struct store *, store_pool_visitor *visit, void *arg,
                               fp_error *error)
{
    fp_status status = FP_OK;
    for (size_t i = 0; i < disk.pool_count && status == FP_OK; i++)
        status = visit(&disk.pools[i], arg, error);
    return status;
}

/* ---- Readers. A result can be stale by the time that it is returned. ---- */

static fp_status find_key(struct store *, fp_bytes key, struct store_task **result, fp_error *)
{
    wait_for_disk();
    const struct row *row = find_row_by_key(key);
    if (row) {
        struct store_task task = read_row(row);
        if (task.is_deleted && *(const char *)key.data == STORE_REQUEST_ID_SEPARATOR)
            task = (struct store_task){
                .id = task.id, .owner = "", .pool = "", .status.message = "", .is_deleted = true};
        *result = store_copy_task(&task);
    }
    wait_for_disk();
    return FP_OK;
}

static fp_status get_task(struct store *, uint64_t id, struct store_task **result, fp_error *error)
{
    wait_for_disk();
    const struct row *row = find_row(id);
    if (!row)
        return fp_error_set(error, FP_ENOTFOUND, "the task is not in the store");
    if (row->task.is_deleted)
        return fp_error_set(error, FP_EEXPIRED, "the task was deleted");
    struct store_task task = read_row(row);
    *result = store_copy_task(&task);
    wait_for_disk();
    return FP_OK;
}

static fp_status load_input(struct store *, uint64_t id, void *data, size_t len, fp_error *)
{
    const struct row *row = find_row(id);
    CHECK(row && row->task.input.len == len && !pb_state_is_final(row->task.status.state),
          "the store has no input of %zu bytes for task %" PRIu64, len, id);
    model_get_task(id)->has_started = true; /* loading is part of the attempt */
    wait_for_disk();
    memcpy(data, row->task.input.data, len);
    return FP_OK;
}

/* Returns all tasks in one page. The clients set no filter. */
static fp_status list_tasks(struct store *, const struct store_filter *, uint64_t *cursor,
                            store_visitor *visit, void *arg, fp_error *error)
{
    wait_for_disk();
    fp_status status = FP_OK;
    FOR_EACH (row, disk.rows, disk.row_count) {
        struct store_task task = read_row(row);
        if (status == FP_OK && !task.is_deleted && task.id > *cursor)
            status = visit(&task, arg, error);
    }
    *cursor = 0;
    wait_for_disk();
    return status;
}

/* ---- Non-blocking operations ---- */

static uint64_t get_size(const struct store *)
{
    return disk.row_count * sizeof *disk.rows;
}

static bool is_full(const struct store *)
{
    return store_faults.is_full;
}

static bool is_failing(const struct store *)
{
    return has_failed_commit;
}

static fp_status check_writable(struct store *, fp_error *error)
{
    if (store_faults.is_full || has_failed_commit)
        return fp_error_set(error, FP_EFULL, "the disk is full or failing");
    return FP_OK;
}

static bool is_key_absent(struct store *, fp_bytes key)
{
    return !find_row_by_key(key) && random_chance(70);
}

/* ---- Lifetime ---- */

static void close_store(struct store *)
{
}

/* The histories set no --max-store. */
static uint64_t get_owner_size(struct store *, const char *)
{
    return 0;
}

static fp_status check_owner(struct store *, const char *, fp_error *)
{
    return FP_OK;
}

WRAP(fp_status, store_open, const struct store_settings *, struct store **store, fp_error *)
{
    static const struct store_operations operations = {
        .close = close_store,
        .commit = commit_batch,
        .run_maintenance = run_maintenance,
        .recover_tasks = recover_tasks,
        .recover_pools = recover_pools,
        .get_size = get_size,
        .is_full = is_full,
        .is_failing = is_failing,
        .check_writable = check_writable,
        .get_owner_size = get_owner_size,
        .check_owner = check_owner,
        .is_key_absent = is_key_absent,
        .find_key = find_key,
        .get_task = get_task,
        .load_input = load_input,
        .list_tasks = list_tasks,
    };
    open_store = (struct store){.operations = &operations,
                                .id = STORE_ID,
                                .spool_directory = "spool",
                                .first_task_id = model.process_number * IDS_PER_PROCESS,
                                .has_lost_commits = disk.has_lost_commits};
    has_failed_commit = false;
    *store = &open_store;
    return FP_OK;
}

void memory_store_reset(void)
{
    disk.row_count = disk.pool_count = backup.row_count = backup.pool_count = 0;
    disk.has_lost_commits = backup.has_lost_commits = false;
    store_faults = (struct store_faults){.max_latency = FP_MICROSECOND};
}

void memory_store_back_up(void)
{
    backup = disk;
}

void memory_store_restore(bool is_detected)
{
    disk = backup;
    disk.has_lost_commits |= is_detected;
    FOR_EACH (task, model.tasks, model.task_count) {
        const struct row *row = find_row(task->id);
        task->is_deleted = row && row->task.is_deleted;
        if (task->stored_time)
            model_record_restore(task, row ? row->task.status.state : PB_STATE(UNSPECIFIED),
                                 is_detected);
    }
}
