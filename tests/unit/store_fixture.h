/* A store in the temporary directory, and helpers that fill and inspect it. */
#ifndef FARPOOL_TESTS_STORE_FIXTURE_H
#define FARPOOL_TESTS_STORE_FIXTURE_H

#include "temp_directory.h"

#include "storage/task_store.h"

#include <sqlite3.h>

constexpr int64_t SECOND_US = 1'000'000;
constexpr int64_t START_US = 1'800'000'000 * SECOND_US;
constexpr int64_t RETENTION_US = 800 * SECOND_US;

#define BYTES(literal) ((fp_bytes){(literal), sizeof(literal) - 1})
#define COMMIT(...) store_commit(store, &(struct store_batch){__VA_ARGS__}, &last_error)
#define store_test(test) cmocka_unit_test_setup_teardown(test, set_up_store, tear_down_store)

static struct store *store;
static uint64_t max_store_size;
static uint8_t payload[4 << 20];

static inline fp_status open_store(struct store **result)
{
    struct store_settings settings = {TEMP_PATH("state"), max_store_size,
                                      RETENTION_US * FP_MICROSECOND};
    return store_open(&settings, result, &last_error);
}

static inline void close_store()
{
    store_close(store);
    store = nullptr;
}

/* Returns the new run's first task id. */
static inline uint64_t reopen_store()
{
    close_store();
    assert_succeeds(open_store(&store));
    return store_get_first_task_id(store);
}

static inline int set_up_store(void **state)
{
    max_store_size = 1 << 30;
    memset(payload, 'p', sizeof payload);
    return temp_directory_create(state) || open_store(&store);
}

static inline int tear_down_store(void **state)
{
    close_store();
    return temp_directory_remove(state);
}

static inline struct store_status make_status(pb_state state)
{
    return (struct store_status){.state = state,
                                 .finished_us = pb_state_is_final(state) ? START_US : 0};
}

static inline struct store_task make_task(uint64_t task_id, pb_state state)
{
    return (struct store_task){task_id, "admin", "default", .status = make_status(state)};
}

static inline struct store_task make_keyed_task(uint64_t task_id, pb_state state, fp_bytes key)
{
    struct store_task task = make_task(task_id, state);
    task.key = key;
    return task;
}

static inline struct store_task make_result(uint64_t task_id, size_t output_len)
{
    struct store_task task = make_task(task_id, PB_STATE(SUCCEEDED));
    task.status.output.bytes = (fp_bytes){payload, output_len};
    return task;
}

static inline fp_status insert_task(struct store_task task)
{
    return COMMIT(.inserts = &task, .insert_count = 1);
}

static inline fp_status update_task(uint64_t task_id, struct store_status status)
{
    return COMMIT(.updates = &(struct store_update){task_id, .status = status}, .update_count = 1);
}

static inline void forget_task(uint64_t task_id)
{
    assert_succeeds(COMMIT(.forgotten = &task_id, .forgotten_count = 1));
}

/* Inserts `count` copies of `task` with consecutive ids. */
static inline void insert_copies(struct store_task task, size_t count)
{
    struct store_task *tasks = calloc(count, sizeof *tasks);
    assert_non_null(tasks);
    for (size_t i = 0; i < count; i++, task.id++)
        tasks[i] = task;
    assert_succeeds(COMMIT(.inserts = tasks, .insert_count = count));
    free(tasks);
}

static inline fp_status look_up_task(uint64_t task_id)
{
    struct store_task *task = nullptr;
    fp_status status = store_get_task(store, task_id, &task, &last_error);
    free(task);
    return status;
}

static inline pb_state get_task_state(uint64_t task_id)
{
    struct store_task *task = nullptr;
    assert_succeeds(store_get_task(store, task_id, &task, &last_error));
    pb_state state = task->status.state;
    free(task);
    return state;
}

/* Returns the id of the task that has `key`, or 0. */
static inline uint64_t find_task_id(fp_bytes key)
{
    struct store_task *task = nullptr;
    assert_succeeds(store_find_key(store, key, &task, &last_error));
    uint64_t task_id = task ? task->id : 0;
    free(task);
    return task_id;
}

static inline fp_status count_task(const struct store_task *, void *count, fp_error *)
{
    ++*(size_t *)count;
    return FP_OK;
}

/* Runs every step that is due, and returns the time until the next. */
static inline fp_nanos run_maintenance(int64_t now_us)
{
    fp_nanos delay = 0;
    for (int step_count = 0; delay == 0; step_count++) {
        assert_in_range(step_count, 0, 10'000);
        delay = store_run_maintenance(store, now_us);
    }
    return delay;
}

/* Runs maintenance as the server would for `duration`, and returns the time afterwards. */
static inline int64_t run_maintenance_for(int64_t now_us, fp_nanos duration)
{
    for (fp_nanos delay; (delay = run_maintenance(now_us)) <= duration; duration -= delay)
        now_us += delay / FP_MICROSECOND;
    return now_us + duration / FP_MICROSECOND;
}

static inline int copy_first_column(void *value, int, char **columns, char **)
{
    *(int64_t *)value = columns[0] ? strtoll(columns[0], nullptr, 10) : 0;
    return 0;
}

/* Closes the store and runs `sql` on its database. Returns the first column of the last row. */
static inline int64_t execute_sql(const char *sql)
{
    sqlite3 *connection;
    int64_t value = 0;
    close_store();
    assert_int_equal(sqlite3_open(TEMP_PATH("state/store.db"), &connection), SQLITE_OK);
    assert_int_equal(sqlite3_exec(connection, sql, copy_first_column, &value, nullptr), SQLITE_OK);
    sqlite3_close(connection);
    return value;
}

struct file_contents {
    char *data;
    size_t len;
};

/* The caller frees `data`. */
static inline struct file_contents read_temp_file(const char *name)
{
    struct file_contents contents = {};
    assert_succeeds(
        file_read(TEMP_PATH(name), 256 << 20, &contents.data, &contents.len, &last_error));
    return contents;
}

static inline void replace_temp_file(const char *name, struct file_contents contents)
{
    assert_succeeds(file_replace(TEMP_PATH(name), contents.data, contents.len, &last_error));
}

#endif
