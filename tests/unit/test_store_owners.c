/* The store's size for each owner, and whose results it evicts. */
#include "store_fixture.h"

#include "base/array.h"

constexpr size_t RESULT_SIZE = 32 << 10;
constexpr uint64_t STORED_RESULT_SIZE = STORE_TASK_OVERHEAD + RESULT_SIZE;

static uint64_t next_id;

static void reopen_with_limit(uint64_t max_size)
{
    max_store_size = max_size;
    next_id = reopen_store();
}

static uint64_t add_result(const char *owner, bool is_fetched)
{
    struct store_task task = make_result(next_id++, RESULT_SIZE);
    task.owner = owner;
    assert_succeeds(COMMIT(.inserts = &task, .insert_count = 1, .fetched = &task.id,
                           .fetched_count = is_fetched));
    run_maintenance(START_US);
    return task.id;
}

static void add_results(const char *owner, bool is_fetched, size_t count)
{
    while (count-- > 0)
        add_result(owner, is_fetched);
}

static void test_size_follows_a_task_until_it_is_deleted(void **)
{
    struct store_task tasks[] = {make_task(1, PB_STATE(QUEUED)), make_result(2, 50),
                                 make_result(3, 7)};
    tasks[0].input = (fp_bytes){payload, 5000};
    tasks[0].spec = BYTES("spec");
    tasks[2].owner = "other";
    assert_succeeds(COMMIT(.inserts = tasks, .insert_count = ARRAY_LENGTH(tasks)));
    assert_int_equal(store_get_owner_size(store, "admin"), 2 * STORE_TASK_OVERHEAD + 5054);

    struct store_update update = {1, make_result(1, 300).status, "admin", 5000};
    assert_succeeds(COMMIT(.updates = &update, .update_count = 1));
    assert_int_equal(store_get_owner_size(store, "admin"), 2 * STORE_TASK_OVERHEAD + 354);
    forget_task(1);
    reopen_store();
    assert_int_equal(store_get_owner_size(store, "admin"), STORE_TASK_OVERHEAD + 50);
    assert_int_equal(store_get_owner_size(store, "other"), STORE_TASK_OVERHEAD + 7);
    assert_int_equal(store_get_owner_size(store, "unknown"), 0);

    run_maintenance(START_US + 2 * RETENTION_US);
    assert_int_equal(store_get_owner_size(store, "admin"), 0);
    assert_int_equal(store_get_owner_size(store, "other"), 0);
}

static void test_failed_commit_changes_no_size(void **)
{
    assert_succeeds(insert_task(make_result(1, 10)));
    assert_int_not_equal(insert_task(make_result(1, 1000)), FP_OK);
    assert_int_equal(store_get_owner_size(store, "admin"), STORE_TASK_OVERHEAD + 10);
}

static void test_large_owner_evicts_only_its_own_results(void **)
{
    reopen_with_limit(2 << 20);
    add_results("small", true, 10);
    uint64_t first_id = add_result("large", true);
    add_results("large", true, 150);
    assert_int_equal(look_up_task(first_id), FP_EEXPIRED);
    assert_int_equal(store_get_owner_size(store, "small"), 10 * STORED_RESULT_SIZE);
    assert_in_range(store_get_size(store), 0, max_store_size);
}

static void test_large_owner_with_nothing_to_evict_is_refused_alone(void **)
{
    reopen_with_limit(2 << 20);
    add_results("small", true, 10);
    add_results("large", false, 70);
    for (int run = 0; run < 2; run++) {
        assert_int_equal(store_get_owner_size(store, "small"), 10 * STORED_RESULT_SIZE);
        assert_int_equal(store_check_owner(store, "large", nullptr), FP_EFULL);
        assert_succeeds(store_check_owner(store, "small", &last_error));
        assert_succeeds(store_check_writable(store, &last_error));
        reopen_with_limit(max_store_size);
        run_maintenance(START_US);
    }
    /* Each new result of the small owner replaces one, however far the large one overshot. */
    add_results("small", true, 3);
    assert_int_equal(store_get_owner_size(store, "small"), 10 * STORED_RESULT_SIZE);
}

static void test_small_owner_evicts_the_largest(void **)
{
    reopen_with_limit(2 << 20);
    add_results("medium", true, 12);
    uint64_t first_id = add_result("large", true);
    add_results("large", true, 40);
    add_results("small", true, 12);
    assert_int_equal(look_up_task(first_id), FP_EEXPIRED);
    assert_int_equal(store_get_owner_size(store, "medium"), 12 * STORED_RESULT_SIZE);
    assert_int_equal(store_get_owner_size(store, "small"), 12 * STORED_RESULT_SIZE);
}

int main()
{
    const struct CMUnitTest tests[] = {
        store_test(test_size_follows_a_task_until_it_is_deleted),
        store_test(test_failed_commit_changes_no_size),
        store_test(test_large_owner_evicts_only_its_own_results),
        store_test(test_large_owner_with_nothing_to_evict_is_refused_alone),
        store_test(test_small_owner_evicts_the_largest),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
