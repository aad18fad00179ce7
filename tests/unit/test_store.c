/* The store on a healthy disk. */
#include "store_fixture.h"

#include "text/handle.h"

#include <unistd.h>

static void assert_bytes_equal(fp_bytes actual, fp_bytes expected)
{
    assert_int_equal(actual.len, expected.len);
    assert_memory_equal(actual.data, expected.data, expected.len);
}

static void test_every_member_survives_a_restart(void **)
{
    const struct store_task expected = {
        .id = 7,
        .owner = "o'wner",
        .pool = "pool",
        .key = BYTES("=k\0ey"),
        .request_key = BYTES("#id"),
        .digest = BYTES("digest"),
        .spec = BYTES("\0spec"),
        .input = BYTES("input"),
        .submitted_us = 11,
        .status = {.state = PB_STATE(SCHEDULED),
                   .result_state = PB_STATE(FAILED),
                   .reason = PB_REASON(SIGNAL),
                   .may_have_started = true,
                   .consumed_stdin = true,
                   .stdin_ended = true,
                   .exit_code = -1,
                   .signal = 9,
                   .attempts = UINT32_MAX,
                   .runs = UINT64_MAX,
                   .failures = 3,
                   .started_us = 12,
                   .finished_us = 13,
                   .due_us = -14,
                   .cpu_us = 15,
                   .peak_memory_bytes = 16,
                   .generation = 5,
                   .message = "message",
                   .output.bytes = BYTES("out\0put"),
                   .log.spooled_length = 1 << 20},
    };
    char store_id[STORE_ID_SIZE];
    snprintf(store_id, sizeof store_id, "%s", store_get_id(store));
    assert_int_equal(strspn(store_id, STORE_ID_ALPHABET), 6);
    assert_in_range(store_id[0], 'a', 'z');
    assert_succeeds(insert_task(expected));
    reopen_store();
    assert_string_equal(store_get_id(store), store_id);
    assert_false(store_has_lost_commits(store));
    assert_int_equal(temp_file_get_mode("state/store.db"), 0600);

    struct store_task *actual = nullptr;
    assert_succeeds(store_get_task(store, 7, &actual, &last_error));
#define ASSERT_MEMBER_EQUAL(member) assert_int_equal(actual->member, expected.member)
    ASSERT_MEMBER_EQUAL(id);
    ASSERT_MEMBER_EQUAL(submitted_us);
    ASSERT_MEMBER_EQUAL(is_deleted);
    ASSERT_MEMBER_EQUAL(status.state);
    ASSERT_MEMBER_EQUAL(status.result_state);
    ASSERT_MEMBER_EQUAL(status.reason);
    ASSERT_MEMBER_EQUAL(status.may_have_started);
    ASSERT_MEMBER_EQUAL(status.consumed_stdin);
    ASSERT_MEMBER_EQUAL(status.stdin_ended);
    ASSERT_MEMBER_EQUAL(status.exit_code);
    ASSERT_MEMBER_EQUAL(status.signal);
    ASSERT_MEMBER_EQUAL(status.attempts);
    ASSERT_MEMBER_EQUAL(status.runs);
    ASSERT_MEMBER_EQUAL(status.failures);
    ASSERT_MEMBER_EQUAL(status.started_us);
    ASSERT_MEMBER_EQUAL(status.finished_us);
    ASSERT_MEMBER_EQUAL(status.due_us);
    ASSERT_MEMBER_EQUAL(status.cpu_us);
    ASSERT_MEMBER_EQUAL(status.peak_memory_bytes);
    ASSERT_MEMBER_EQUAL(status.generation);
    ASSERT_MEMBER_EQUAL(status.log.spooled_length);
    assert_string_equal(actual->owner, expected.owner);
    assert_string_equal(actual->pool, expected.pool);
    assert_string_equal(actual->status.message, expected.status.message);
    assert_bytes_equal(actual->key, expected.key);
    assert_bytes_equal(actual->request_key, expected.request_key);
    assert_bytes_equal(actual->digest, expected.digest);
    assert_bytes_equal(actual->spec, expected.spec);
    assert_bytes_equal(actual->input, expected.input);
    assert_bytes_equal(actual->status.output.bytes, expected.status.output.bytes);
    free(actual);
}

static void test_unknown_and_forgotten_ids_have_different_errors(void **)
{
    assert_int_equal(store_get_first_task_id(store), 1);
    assert_succeeds(insert_task(make_task(1, PB_STATE(SUCCEEDED))));
    forget_task(1);
    assert_refused(look_up_task(2), FP_ENOTFOUND, "never issued");
    assert_refused(look_up_task(UINT64_MAX), FP_ENOTFOUND, "never issued");
    uint64_t first_id = reopen_store();
    assert_refused(look_up_task(1), FP_EEXPIRED, "was forgotten");
    assert_refused(look_up_task(first_id), FP_ENOTFOUND, "never issued");
}

static void test_restored_copy_reissues_no_id(void **)
{
    assert_succeeds(insert_task(make_task(1, PB_STATE(SUCCEEDED))));
    close_store();
    struct file_contents backup = read_temp_file("state/store.db");
    uint64_t issued_ids[8];
    for (size_t i = 0; i < 8; i++) {
        close_store();
        replace_temp_file("state/store.db", backup);
        assert_int_equal(unlink(TEMP_PATH("state/lock")), 0);
        issued_ids[i] = reopen_store();
        assert_in_range(issued_ids[i], 3, 2'000'000'000'000);
        assert_succeeds(insert_task(make_task(issued_ids[i], PB_STATE(SUCCEEDED))));
        assert_succeeds(look_up_task(1));
        assert_refused(look_up_task(2), FP_ENOTFOUND, "restored from a copy");
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_refused(look_up_task(issued_ids[earlier]), FP_ENOTFOUND, "unknown handle");
    }
    free(backup.data);
}

static void test_ids_increase_when_the_clock_is_set_back(void **)
{
    execute_sql("UPDATE store SET id_epoch_us = id_epoch_us - 100000000000000");
    uint64_t first_id = reopen_store();
    assert_true(first_id > 100'000'000'000'000);
    assert_succeeds(insert_task(make_task(first_id, PB_STATE(QUEUED))));
    execute_sql("UPDATE store SET id_epoch_us = id_epoch_us + 200000000000000");
    assert_true(reopen_store() > first_id);
}

static void test_large_input_is_loaded_separately_and_dropped_at_the_end(void **)
{
    static char loaded[sizeof payload];
    struct store_task task = make_task(1, PB_STATE(QUEUED)), *stored = nullptr;
    task.input = (fp_bytes){payload, sizeof payload};
    assert_succeeds(insert_task(task));
    assert_succeeds(update_task(1, make_status(PB_STATE(RUNNING))));
    assert_succeeds(store_get_task(store, 1, &stored, &last_error));
    assert_true(stored->input.len == sizeof payload && !stored->input.data);
    free(stored);
    assert_succeeds(store_load_input(store, 1, loaded, sizeof loaded, &last_error));
    assert_memory_equal(loaded, payload, sizeof payload);
    assert_in_range(store_get_size(store), sizeof payload, 2 * sizeof payload);

    assert_succeeds(update_task(1, make_status(PB_STATE(SUCCEEDED))));
    assert_in_range(store_get_size(store), 1, 100'000);
}

static fp_status format_pool(const struct store_pool *pool, void *text, fp_error *)
{
    size_t len = strlen(text);
    snprintf((char *)text + len, 64 - len, "%s:%s:%d ", pool->spec.name, pool->spec.reject,
             pool->was_terminated);
    return FP_OK;
}

static void test_pools_are_recovered_in_order_of_creation(void **)
{
    struct store_pool pools[3];
    char *names[] = {"z", "m", "a"};
    for (size_t i = 0; i < 3; i++) {
        pools[i] = (struct store_pool){.spec = PB(POOL_SPEC__INIT)};
        pools[i].spec.name = names[i];
    }
    assert_succeeds(COMMIT(.pools = pools, .pool_count = 3));
    pools[0].spec.reject = "block";
    pools[0].was_terminated = true;
    assert_succeeds(COMMIT(.deleted_pools = (const char *[]){"m"}, .deleted_pool_count = 1,
                           .pools = pools, .pool_count = 1));
    reopen_store();
    char text[64] = "";
    assert_succeeds(store_recover_pools(store, format_pool, text, &last_error));
    assert_string_equal(text, "z:block:1 a::0 ");
}

static void test_one_lookup_proves_higher_request_ids_absent_unless_one_is_stored(void **)
{
    fp_bytes low_key = {"#a\x01\x09", 4}, high_key = {"#a\x20\x05", 4},
             next_key = {"#a\x20\x06", 4};
    assert_int_equal(find_task_id(low_key), 0);
    assert_true(store_is_key_absent(store, high_key));
    assert_succeeds(insert_task(make_keyed_task(1, PB_STATE(SUCCEEDED), high_key)));
    assert_false(store_is_key_absent(store, high_key));
    assert_true(store_is_key_absent(store, next_key));

    for (int pass = 0; pass < 2; pass++) { /* in the second, the key has only a tombstone */
        reopen_store();
        assert_int_equal(find_task_id(low_key), 0);
        assert_int_equal(find_task_id(high_key), 1);
        forget_task(1);
    }
}

static void test_listing_does_bounded_work_and_skips_blocks_by_state(void **)
{
    insert_copies(make_task(1, PB_STATE(SUCCEEDED)), 20'000);
    assert_succeeds(insert_task(make_task(20'001, PB_STATE(FAILED))));
    uint64_t cursor = 0;
    size_t count = 0;
    struct store_filter filter = {.owner = "nobody", .limit = 100};
    assert_succeeds(store_list_tasks(store, &filter, &cursor, count_task, &count, &last_error));
    assert_in_range(cursor, 1, 5000);
    assert_int_equal(count, 0);

    cursor = 0;
    filter = (struct store_filter){.state = PB_STATE(FAILED), .limit = 100};
    assert_succeeds(store_list_tasks(store, &filter, &cursor, count_task, &count, &last_error));
    assert_true(count == 1 && cursor == 0);
    cursor = UINT64_MAX;
    assert_succeeds(store_list_tasks(store, &filter, &cursor, count_task, &count, &last_error));
    assert_true(count == 1 && cursor == 0);
}

static void test_only_finished_tasks_expire(void **)
{
    assert_int_equal(run_maintenance(START_US), FP_FOREVER);
    insert_copies(make_task(1, PB_STATE(SUCCEEDED)), 5000);
    insert_copies(make_task(5001, PB_STATE(QUEUED)), 2);
    struct store_status later = make_status(PB_STATE(LOST));
    later.finished_us += RETENTION_US / 2;
    assert_succeeds(update_task(5002, later));
    reopen_store();

    int64_t due_us = START_US + run_maintenance(START_US) / FP_MICROSECOND;
    assert_in_range(due_us, START_US + RETENTION_US, START_US + RETENTION_US + 60 * SECOND_US);
    run_maintenance(START_US + RETENTION_US - 1);
    assert_succeeds(look_up_task(1));
    run_maintenance(due_us);
    assert_refused(look_up_task(1), FP_EEXPIRED, "--retention");
    assert_refused(look_up_task(5000), FP_EEXPIRED, "--retention");
    assert_succeeds(look_up_task(5002));
    assert_int_equal(run_maintenance(due_us + RETENTION_US), FP_FOREVER);
    assert_int_equal(look_up_task(5002), FP_EEXPIRED);
    assert_succeeds(look_up_task(5001));
}

static void mark_fetched(uint64_t first_id, size_t count)
{
    uint64_t *task_ids = calloc(count, sizeof *task_ids);
    assert_non_null(task_ids);
    for (size_t i = 0; i < count; i++)
        task_ids[i] = first_id + i;
    assert_succeeds(COMMIT(.fetched = task_ids, .fetched_count = count));
    free(task_ids);
}

static void test_only_fetched_results_are_evicted_oldest_first(void **)
{
    max_store_size = 2 << 20;
    uint64_t first_id = reopen_store();
    insert_copies(make_result(first_id, 880), 1100);
    mark_fetched(first_id + 100, 1000);
    run_maintenance(START_US);
    assert_succeeds(look_up_task(first_id + 100));

    insert_copies(make_result(first_id + 1100, 880), 1100);
    assert_succeeds(store_check_writable(store, &last_error));
    run_maintenance(START_US);
    assert_in_range(store_get_size(store), max_store_size * 3 / 4, max_store_size - 1);
    assert_refused(look_up_task(first_id + 100), FP_EEXPIRED,
                   "evicted when the store reached 2MiB");
    assert_succeeds(look_up_task(first_id + 1099));

    insert_copies(make_result(first_id + 2200, 880), 1100);
    run_maintenance(START_US);
    assert_refused(store_check_writable(store, &last_error), FP_EFULL, "full at 2MiB");
    assert_int_equal(look_up_task(first_id + 1099), FP_EEXPIRED);
    assert_succeeds(look_up_task(first_id + 99));
    assert_succeeds(look_up_task(first_id + 1100));
    reopen_store();
    assert_true(store_is_full(store));
    run_maintenance(START_US + 2 * RETENTION_US);
    assert_false(store_is_full(store));
}

static void test_idempotency_key_survives_eviction_until_forget_or_expiry(void **)
{
    max_store_size = 1 << 20;
    uint64_t first_id = reopen_store();
    struct store_task tasks[] = {make_result(first_id, 600'000),
                                 make_result(first_id + 1, 600'000)};
    tasks[0].key = BYTES("ann=a#1");
    tasks[0].digest = BYTES("digest");
    tasks[1].key = BYTES("ann=b");
    assert_succeeds(COMMIT(.inserts = tasks, .insert_count = 2));
    mark_fetched(first_id, 2);
    run_maintenance(START_US);
    reopen_store();
    assert_in_range(store_get_size(store), 1, 100'000);
    assert_int_equal(get_task_state(first_id), PB_STATE(SUCCEEDED));

    struct store_task *evicted = nullptr;
    assert_succeeds(store_find_key(store, tasks[0].key, &evicted, &last_error));
    assert_true(evicted && evicted->id == first_id && evicted->is_deleted);
    assert_int_equal(evicted->status.evicted_length,
                     tasks[0].status.output.bytes.len + tasks[0].status.output.spooled_length);
    assert_bytes_equal(evicted->digest, tasks[0].digest);
    free(evicted);

    forget_task(first_id);
    assert_int_equal(find_task_id(tasks[0].key), 0);
    assert_refused(look_up_task(first_id), FP_EEXPIRED, "forgotten");
    assert_int_equal(find_task_id(tasks[1].key), first_id + 1);
    run_maintenance(START_US + 2 * RETENTION_US);
    assert_int_equal(find_task_id(tasks[1].key), 0);
}

static void test_request_id_outlasts_every_deletion_by_the_window(void **)
{
    max_store_size = 1 << 20;
    uint64_t first_id = reopen_store();
    const fp_bytes request_keys[] = {BYTES("#expired"), BYTES("#forgotten"), BYTES("#=evicted"),
                                     BYTES("#keyed")};
    struct store_task tasks[4];
    for (size_t i = 0; i < 4; i++) {
        tasks[i] = make_result(first_id + i, i == 2 ? 2 << 20 : 0);
        tasks[i].key = request_keys[i];
    }
    tasks[3].request_key = tasks[3].key;
    tasks[3].key = BYTES("=key");
    assert_succeeds(COMMIT(.inserts = tasks, .insert_count = 4));
    assert_int_equal(find_task_id(request_keys[3]), first_id + 3);
    forget_task(first_id + 1);
    forget_task(first_id + 3);
    assert_int_equal(find_task_id(tasks[3].key), 0);
    mark_fetched(first_id + 2, 1);
    run_maintenance(START_US);
    int64_t now_us = START_US + 2 * RETENTION_US;
    run_maintenance(now_us);

    /* Downtime does not count. */
    reopen_store();
    now_us = run_maintenance_for(now_us + 1000 * RETENTION_US, STORE_REQUEST_ID_WINDOW - FP_SECOND);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(look_up_task(first_id + i), FP_EEXPIRED);
        assert_int_equal(find_task_id(request_keys[i]), first_id + i);
    }
    assert_int_equal(run_maintenance(run_maintenance_for(now_us, 300 * FP_SECOND)), FP_FOREVER);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(find_task_id(request_keys[i]), 0);
}

static void test_deleted_request_ids_of_one_client_take_little_space(void **)
{
    constexpr size_t TASK_COUNT = 100'000;
    static struct store_task tasks[TASK_COUNT];
    static uint8_t keys[TASK_COUNT][17];
    uint64_t empty_size = store_get_size(store);
    for (size_t i = 0; i < TASK_COUNT; i++) {
        memset(keys[i], '#', sizeof keys[i]);
        for (size_t byte = 0; byte < 4; byte++)
            keys[i][16 - byte] = (uint8_t)(i >> 8 * byte);
        tasks[i] = make_keyed_task(i + 1, PB_STATE(SUCCEEDED), (fp_bytes){keys[i], sizeof keys[i]});
    }
    assert_succeeds(COMMIT(.inserts = tasks, .insert_count = TASK_COUNT));
    run_maintenance(START_US + 2 * RETENTION_US);
    assert_int_equal(look_up_task(TASK_COUNT), FP_EEXPIRED);
    assert_int_equal(find_task_id(tasks[54'321].key), 54'322);
    assert_in_range(store_get_size(store) - empty_size, 0, 3 * TASK_COUNT / 2);
}

static void test_forget_returns_disk_space(void **)
{
    assert_succeeds(insert_task(make_result(1, sizeof payload)));
    insert_copies(make_task(2, PB_STATE(QUEUED)), 1000);
    assert_succeeds(look_up_task(1));
    forget_task(1);
    forget_task(2);
    run_maintenance(START_US);
    assert_in_range(temp_file_get_size("state/store.db") + temp_file_get_size("state/store.db-wal"),
                    1, 1 << 20);
    assert_succeeds(look_up_task(2));
}

static void test_wal_stays_short_under_constant_reads(void **)
{
    for (uint64_t task_id = 1; task_id <= 40; task_id++) {
        assert_succeeds(insert_task(make_result(task_id, 1 << 20)));
        assert_succeeds(look_up_task(1));
    }
    assert_in_range(temp_file_get_size("state/store.db-wal"), 1, 12 << 20);
}

static void update_with_spooled_output(pb_state state, uint64_t generation)
{
    struct store_status status = make_status(state);
    status.generation = generation;
    status.output.spooled_length = 1'000'000;
    status.log.spooled_length = 5;
    assert_succeeds(update_task(1, status));
}

static void test_spool_files_are_counted_and_deleted_by_generation(void **)
{
    assert_string_equal(store_get_spool_directory(store), TEMP_PATH("state/spool"));
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    uint64_t database_size = store_get_size(store);
    temp_file_write("state/spool/1.1.out", "");
    temp_file_write("state/spool/1.2.out", "");
    temp_file_write("state/spool/1.2.log", "");
    update_with_spooled_output(PB_STATE(SCHEDULED), 1);
    update_with_spooled_output(PB_STATE(RUNNING), 1);
    assert_int_equal(temp_file_get_size("state/spool/1.1.out"), 0);
    update_with_spooled_output(PB_STATE(SUCCEEDED), 2);
    assert_int_equal(temp_file_get_size("state/spool/1.1.out"), -1);

    temp_file_write("state/spool/1.3.out", "orphan");
    temp_file_write("state/spool/9.1.log", "orphan");
    reopen_store();
    assert_int_equal(store_get_size(store), database_size + 1'000'005);
    assert_int_equal(temp_file_get_size("state/spool/1.3.out"), -1);
    assert_int_equal(temp_file_get_size("state/spool/9.1.log"), -1);
    assert_int_equal(temp_file_get_size("state/spool/1.2.log"), 0);
    forget_task(1);
    assert_int_equal(store_get_size(store), database_size);
    assert_int_equal(rmdir(TEMP_PATH("state/spool")), 0);
}

static void test_locked_newer_and_foreign_stores_are_refused(void **)
{
    struct store *second = nullptr;
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    assert_refused(open_store(&second), FP_ESTATE, "in use by another farpoold");
    execute_sql("PRAGMA user_version = 3");
    assert_refused(open_store(&store), FP_ESTATE, "newer farpoold (schema version 3");
    execute_sql("PRAGMA user_version = 2");
    reopen_store();
    assert_succeeds(look_up_task(1));
    execute_sql("PRAGMA application_id = 0");
    assert_refused(open_store(&store), FP_ESTATE, "not a farpool store");
}

int main()
{
    const struct CMUnitTest tests[] = {
        store_test(test_every_member_survives_a_restart),
        store_test(test_unknown_and_forgotten_ids_have_different_errors),
        store_test(test_restored_copy_reissues_no_id),
        store_test(test_ids_increase_when_the_clock_is_set_back),
        store_test(test_large_input_is_loaded_separately_and_dropped_at_the_end),
        store_test(test_pools_are_recovered_in_order_of_creation),
        store_test(test_one_lookup_proves_higher_request_ids_absent_unless_one_is_stored),
        store_test(test_listing_does_bounded_work_and_skips_blocks_by_state),
        store_test(test_only_finished_tasks_expire),
        store_test(test_only_fetched_results_are_evicted_oldest_first),
        store_test(test_idempotency_key_survives_eviction_until_forget_or_expiry),
        store_test(test_request_id_outlasts_every_deletion_by_the_window),
        store_test(test_deleted_request_ids_of_one_client_take_little_space),
        store_test(test_forget_returns_disk_space),
        store_test(test_wal_stays_short_under_constant_reads),
        store_test(test_spool_files_are_counted_and_deleted_by_generation),
        store_test(test_locked_newer_and_foreign_stores_are_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
