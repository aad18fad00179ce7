/* Migration from schema version 1. tests/compatibility opens stores that the release wrote. */
#include "store_fixture.h"

/* Reverts the schema, and adds 5000 succeeded tasks in the record format of version 1. */
static void write_version_1_store()
{
    execute_sql("PRAGMA user_version = 1;"
                "DROP TABLE id_gaps; DROP TABLE tombstones; DROP TABLE deletions;"
                "DROP TABLE owner_blocks;"
                "CREATE INDEX blocks_fetched ON blocks (block) WHERE fetched;"
                "INSERT INTO blocks VALUES (1, 0, -1, 1, 32, 1800000000000000);"
                "ALTER TABLE inputs DROP checksum;"
                "ALTER TABLE pools DROP checksum; ALTER TABLE pools DROP was_terminated;"
                "ALTER TABLE store DROP commit_count; ALTER TABLE store DROP id_epoch_us;"
                "WITH ids (id) AS (VALUES (1) UNION ALL SELECT id + 1 FROM ids WHERE id < 5000)"
                "  INSERT INTO tasks SELECT id, x'', x'0102610002700000000000',"
                "  CAST(x'0505' || zeroblob(16) || x'e807' || zeroblob(1000 + 1) AS BLOB) FROM ids;"
                "UPDATE store SET last_number = 5000; VACUUM");
}

static void test_migration_keeps_the_tasks_and_does_not_rewrite_them(void **)
{
    write_version_1_store();
    assert_true(reopen_store() > 5000);
    assert_in_range(temp_file_get_size("state/store.db-wal"), 0, 100'000);
    assert_false(store_has_lost_commits(store));
    struct store_task *task = nullptr;
    assert_succeeds(store_get_task(store, 5000, &task, &last_error));
    assert_string_equal(task->owner, "a");
    assert_string_equal(task->pool, "p");
    assert_int_equal(task->status.state, PB_STATE(SUCCEEDED));
    assert_int_equal(task->status.output.bytes.len, 1000);
    free(task);
    assert_int_equal(execute_sql("PRAGMA user_version"), 2);
}

static void test_migration_indexes_the_owners_of_old_tasks(void **)
{
    write_version_1_store();
    reopen_store();
    assert_int_equal(store_get_owner_size(store, "a"), 64 * (STORE_TASK_OVERHEAD + 1000));
    max_store_size = 50'000;
    reopen_store();
    run_maintenance(START_US);
    assert_int_equal(look_up_task(64), FP_EEXPIRED);
    assert_succeeds(look_up_task(65));
}

static void test_failed_migration_changes_nothing(void **)
{
    write_version_1_store();
    execute_sql("CREATE TABLE deletions (conflict)"); /* fails the script's last statement */
    struct file_contents before = read_temp_file("state/store.db");
    assert_refused(open_store(&store), FP_EIO, "already exists");
    struct file_contents after = read_temp_file("state/store.db");
    assert_int_equal(after.len, before.len);
    assert_memory_equal(after.data, before.data, before.len);
    free(before.data);
    free(after.data);

    execute_sql("DROP TABLE deletions");
    reopen_store();
    assert_succeeds(look_up_task(1));
}

int main()
{
    const struct CMUnitTest tests[] = {
        store_test(test_migration_keeps_the_tasks_and_does_not_rewrite_them),
        store_test(test_migration_indexes_the_owners_of_old_tasks),
        store_test(test_failed_migration_changes_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
