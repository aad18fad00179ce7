/* Corrupt rows, pages and files. */
#include "store_fixture.h"

#include "storage/sqlite/record.h"

#include <unistd.h>

constexpr size_t PAGE_SIZE = 4096;

static void test_every_changed_bit_of_a_record_is_detected(void **)
{
    struct store_task task = make_result(77, 20), decoded;
    task.key = BYTES("=key");
    task.spec = BYTES("spec");
    struct buffer encoded = {};
    assert_true(record_encode_submission(&encoded, &task));
    fp_bytes submission = {.len = encoded.len};
    assert_true(record_encode_status(&encoded, task.id, &task.status));
    submission.data = encoded.data;
    fp_bytes status = {encoded.data + submission.len, encoded.len - submission.len};
    for (size_t bit = 0; bit < 8 * encoded.len; bit++) {
        encoded.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(record_decode_submission(task.id, task.key, submission, &decoded) &&
                     record_decode_status(status, &decoded));
        encoded.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    assert_false(record_decode_submission(task.id + 1, task.key, submission, &decoded));
    assert_false(record_decode_submission(task.id, BYTES("=kez"), submission, &decoded));
    assert_true(record_decode_submission(task.id, task.key, submission, &decoded) &&
                record_decode_status(status, &decoded));
    buffer_fini(&encoded);
}

/* Returns how many tasks a complete listing has. */
static size_t count_listed_tasks()
{
    struct store_filter filter = {.limit = 500};
    size_t count = 0;
    uint64_t cursor = 0;
    do
        assert_succeeds(store_list_tasks(store, &filter, &cursor, count_task, &count, &last_error));
    while (cursor);
    return count;
}

static void test_corrupt_rows_affect_only_their_tasks(void **)
{
    insert_copies(make_result(1, 10), 40);
    insert_copies(make_task(41, PB_STATE(QUEUED)), 3);
    execute_sql("UPDATE tasks SET status = substr(status, 1, number - 1) WHERE number < 30;"
                "UPDATE tasks SET submission = x'00' WHERE number = 42");
    reopen_store();
    for (uint64_t task_id = 1; task_id < 30; task_id++)
        assert_refused(look_up_task(task_id), FP_EIO, "is damaged");
    assert_succeeds(look_up_task(30));
    assert_int_equal(count_listed_tasks(), 13);
    size_t count = 0;
    assert_succeeds(store_recover_tasks(store, count_task, &count, &last_error));
    assert_int_equal(count, 2);
    assert_refused(look_up_task(42), FP_EIO, "is damaged");

    run_maintenance(INT64_MAX / 2);
    assert_int_equal(execute_sql("SELECT count(*) FROM tasks"), 2);
}

static void test_task_whose_final_status_is_lost_is_not_recovered(void **)
{
    assert_succeeds(insert_task(make_keyed_task(1, PB_STATE(QUEUED), BYTES("=key"))));
    assert_succeeds(update_task(1, make_status(PB_STATE(SUCCEEDED))));
    execute_sql("DELETE FROM updates");
    reopen_store();
    size_t count = 0;
    assert_succeeds(store_recover_tasks(store, count_task, &count, &last_error));
    assert_int_equal(count, 0);
    assert_refused(look_up_task(1), FP_EIO, "is damaged");
}

static void test_corrupt_key_is_not_reported_absent(void **)
{
    assert_succeeds(insert_task(make_keyed_task(1, PB_STATE(SUCCEEDED), BYTES("=key"))));
    execute_sql("UPDATE tasks SET claim = x'00'");
    reopen_store();
    struct store_task *task;
    assert_refused(store_find_key(store, BYTES("=key"), &task, &last_error), FP_EIO, "is damaged");
    run_maintenance(START_US + 2 * RETENTION_US);
    assert_int_equal(find_task_id(BYTES("=key")), 0);
}

static void test_corrupt_input_is_not_returned(void **)
{
    struct store_task task = make_task(1, PB_STATE(QUEUED));
    task.input = (fp_bytes){payload, 5000};
    assert_succeeds(insert_task(task));
    execute_sql("UPDATE inputs SET input = zeroblob(5000)");
    reopen_store();
    char input[5000];
    assert_refused(store_load_input(store, 1, input, sizeof input, &last_error), FP_EIO, "damaged");
}

static void assert_open_is_refused(const char *expected_message)
{
    int64_t size = temp_file_get_size("state/store.db");
    assert_refused(open_store(&store), FP_EIO, expected_message);
    assert_int_equal(temp_file_get_size("state/store.db"), size);
}

static void test_missing_empty_or_unreadable_database_is_refused_unchanged(void **)
{
    assert_succeeds(insert_task(make_result(1, 500'000)));
    close_store();
    temp_file_write("state/spool/1.0.out", "output");
    assert_int_equal(truncate(TEMP_PATH("state/store.db"), 50 * PAGE_SIZE), 0);
    assert_open_is_refused("is damaged");
    temp_file_write("state/store.db", "This text is longer than the magic string of SQLite.");
    assert_open_is_refused("is damaged");
    temp_file_write("state/store.db", "");
    assert_open_is_refused("is empty, but spool/ has task output");
    assert_int_equal(unlink(TEMP_PATH("state/store.db")), 0);
    assert_open_is_refused("is missing, but spool/ has task output");
    assert_int_equal(unlink(TEMP_PATH("state/spool/1.0.out")), 0);
    assert_open_is_refused("the lock file records");
    assert_int_equal(unlink(TEMP_PATH("state/lock")), 0);
    temp_file_write("state/store.db-wal", "frames");
    assert_open_is_refused("write-ahead log exists");
    assert_int_equal(unlink(TEMP_PATH("state/store.db-wal")), 0);
    assert_int_equal(reopen_store(), 1);
}

constexpr size_t TASK_COUNT = 400;

/* Odd tasks stay unfinished. Each even task has a row in `updates`. */
static void populate_store()
{
    static struct store_task tasks[TASK_COUNT];
    static struct store_update updates[TASK_COUNT / 2];
    static char keys[TASK_COUNT][32];
    for (size_t i = 0; i < TASK_COUNT; i++) {
        size_t key_len = (size_t)snprintf(keys[i], sizeof keys[i], "=key-%zu-suffix", i + 1);
        tasks[i] = make_keyed_task(i + 1, PB_STATE(QUEUED), (fp_bytes){keys[i], key_len});
        tasks[i].input = (fp_bytes){payload, i == 0 ? 5000 : 30};
        updates[i / 2] = (struct store_update){i + 1, .status = make_result(i + 1, 60).status};
    }
    assert_succeeds(COMMIT(tasks, TASK_COUNT, updates, .update_count = TASK_COUNT / 2));
}

static fp_status check_task_is_odd(const struct store_task *task, void *, fp_error *error)
{
    return task->id % 2 ? FP_OK : fp_error_set(error, FP_EFAILED, "recovered a finished task");
}

/* Returns how many of populate_store's tasks are readable, with the right state. */
static size_t count_intact_tasks()
{
    size_t count = 0;
    for (uint64_t task_id = 1; task_id <= TASK_COUNT; task_id++) {
        struct store_task *task = nullptr;
        fp_status status = store_get_task(store, task_id, &task, nullptr);
        assert_true(status == FP_OK || status == FP_EIO);
        if (task && task->status.state != PB_STATE(LOST)) {
            assert_int_equal(task->status.state,
                             task_id % 2 ? PB_STATE(QUEUED) : PB_STATE(SUCCEEDED));
            count++;
        }
        free(task);
    }
    return count;
}

static void test_any_zeroed_page_affects_only_its_tasks(void **)
{
    populate_store();
    /* Losing these loses the schema, the store id or a whole table. */
    int64_t store_page = execute_sql("SELECT rootpage FROM sqlite_master WHERE name = 'store'");
    int64_t tasks_page = execute_sql("SELECT rootpage FROM sqlite_master WHERE name = 'tasks'");
    int64_t updates_page = execute_sql("SELECT rootpage FROM sqlite_master WHERE name = 'updates'");
    struct file_contents database = read_temp_file("state/store.db");
    for (int64_t page = 2; (size_t)page <= database.len / PAGE_SIZE; page++) {
        char original[PAGE_SIZE], *contents = database.data + (size_t)(page - 1) * PAGE_SIZE;
        memcpy(original, contents, PAGE_SIZE);
        memset(contents, 0, PAGE_SIZE);
        close_store();
        replace_temp_file("state/store.db", database);
        assert_int_equal(truncate(TEMP_PATH("state/lock"), 0), 0);
        memcpy(contents, original, PAGE_SIZE);
        if (page == store_page) {
            assert_open_is_refused("is damaged");
            continue;
        }
        uint64_t task_id = reopen_store();
        assert_succeeds(store_recover_tasks(store, check_task_is_odd, nullptr, &last_error));
        assert_succeeds(insert_task(make_keyed_task(task_id, PB_STATE(SUCCEEDED), BYTES("#new"))));
        size_t intact_count = count_intact_tasks();
        run_maintenance(RETENTION_US); /* repairs, and expires nothing */
        assert_true(count_intact_tasks() >= intact_count);
        if (page != tasks_page && page != updates_page)
            assert_in_range(count_listed_tasks(), TASK_COUNT - 100, TASK_COUNT + 1);

        run_maintenance(START_US + 2 * RETENTION_US);
        assert_int_equal(look_up_task(task_id), FP_EEXPIRED);
        assert_succeeds(store_check_writable(store, &last_error));
        assert_succeeds(insert_task(make_task(task_id + 1, PB_STATE(QUEUED))));
    }
    free(database.data);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_changed_bit_of_a_record_is_detected),
        store_test(test_corrupt_rows_affect_only_their_tasks),
        store_test(test_task_whose_final_status_is_lost_is_not_recovered),
        store_test(test_corrupt_key_is_not_reported_absent),
        store_test(test_corrupt_input_is_not_returned),
        store_test(test_missing_empty_or_unreadable_database_is_refused_unchanged),
        store_test(test_any_zeroed_page_affects_only_its_tasks),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
