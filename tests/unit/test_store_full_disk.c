/* The store on a small tmpfs, mounted in a private mount namespace. */
#include "store_fixture.h"

#include "execution/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

constexpr size_t RESULT_SIZE = 60'000;

static bool has_mount_namespace;

[[gnu::format(printf, 2, 3)]] static bool write_proc_file(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    return fclose(file) == 0;
}

static bool enter_mount_namespace()
{
    unsigned uid = getuid(), gid = getgid();
    bool has_entered =
        unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                                      write_proc_file("/proc/self/setgroups", "deny") &&
                                      write_proc_file("/proc/self/uid_map", "0 %u 1", uid) &&
                                      write_proc_file("/proc/self/gid_map", "0 %u 1", gid));
    return has_entered && mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

/* Moves the test to a file system of `size`, or skips it if the system permits no mount. */
static void use_small_disk(const char *size)
{
    if (!has_mount_namespace)
        skip();
    close_store();
    assert_int_equal(mount("tmpfs", temp_directory, "tmpfs", 0, size), 0);
    reopen_store();
}

static int tear_down_disk(void **state)
{
    close_store();
    umount2(temp_directory, MNT_DETACH);
    return temp_directory_remove(state);
}

/* Inserts results until the store refuses one, and returns its id. */
static uint64_t fill_with_results(uint64_t task_id, size_t result_size)
{
    while (insert_task(make_result(task_id, result_size)) == FP_OK)
        task_id++;
    assert_contains(last_error.message, "the disk is full");
    return task_id;
}

/* Consumes all free space, as a task's output or another program would. */
static void fill_with_file()
{
    int fd = open(TEMP_PATH("filler"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    while (write(fd, payload, sizeof payload) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
    close(fd);
}

static fp_status forget_range(uint64_t first_id, uint64_t end_id)
{
    uint64_t *task_ids = calloc(end_id - first_id, sizeof *task_ids);
    assert_non_null(task_ids);
    for (uint64_t task_id = first_id; task_id < end_id; task_id++)
        task_ids[task_id - first_id] = task_id;
    fp_status status = COMMIT(.forgotten = task_ids, .forgotten_count = end_id - first_id);
    free(task_ids);
    return status;
}

static void test_store_that_filled_its_disk_resumes_after_forget(void **)
{
    use_small_disk("size=32m");
    uint64_t first_id = 1;
    for (int round = 0; round < 3; round++) {
        uint64_t end_id = fill_with_results(first_id, RESULT_SIZE);
        assert_in_range((end_id - first_id) * RESULT_SIZE, 24 << 20, 32 << 20);
        run_maintenance(START_US + round * SECOND_US);
        assert_refused(store_check_writable(store, &last_error), FP_EFULL, "the disk is full");
        fill_with_file();
        assert_succeeds(forget_range(first_id, end_id));
        run_maintenance(START_US + round * SECOND_US);
        assert_succeeds(store_check_writable(store, &last_error));
        first_id = end_id;
    }
}

static void test_store_opens_on_a_disk_that_filled_while_it_was_closed(void **)
{
    use_small_disk("size=12m");
    uint64_t task_id = store_get_first_task_id(store);
    assert_succeeds(insert_task(make_result(task_id, RESULT_SIZE)));
    for (int restart = 0; restart < 3; restart++) {
        close_store();
        fill_with_file();
        assert_succeeds(open_store(&store));
    }
    assert_succeeds(forget_range(task_id, task_id + 1));
}

static void test_moderate_output_is_kept_when_the_spool_has_no_space(void **)
{
    constexpr size_t LENGTH = 200'000;
    use_small_disk("size=12m");
    uint64_t task_id = store_get_first_task_id(store);
    assert_succeeds(insert_task(make_task(task_id, PB_STATE(RUNNING))));
    struct spool *spool;
    assert_succeeds(spool_open(store_get_spool_directory(store), &spool, &last_error));
    fill_with_file();

    struct output output;
    struct output_policy policy = {.spool = spool, .limit = UINT64_MAX};
    output_init(&output, &policy, (struct spool_key){task_id, 1});
    assert_true(output_append(&output, STREAM_OUTPUT, payload, LENGTH));
    assert_succeeds(output_finish(&output, &last_error));
    struct store_update update = {.id = task_id, .status = make_status(PB_STATE(SUCCEEDED))};
    update.status.output.bytes = output_get_bytes(&output, STREAM_OUTPUT);
    assert_int_equal(update.status.output.bytes.len, LENGTH);
    assert_succeeds(COMMIT(.updates = &update, .update_count = 1));
    output_fini(&output);
    spool_close(spool);
}

static void test_forget_that_is_larger_than_the_reserve_succeeds(void **)
{
    use_small_disk("size=8m");
    uint64_t end_id = fill_with_results(1, 900);
    fill_with_file();
    uint64_t *task_ids = calloc(end_id, sizeof *task_ids);
    assert_non_null(task_ids);
    size_t count = 0;
    for (uint64_t task_id = 1; task_id < end_id; task_id++) {
        if (task_id % 8)
            task_ids[count++] = task_id;
    }
    assert_succeeds(COMMIT(.forgotten = task_ids, .forgotten_count = count));
    free(task_ids);
    run_maintenance(START_US);
    assert_succeeds(store_check_writable(store, &last_error));
    assert_succeeds(look_up_task(8));
}

static void test_store_reopens_on_a_full_disk_and_resumes_after_expiry(void **)
{
    use_small_disk("size=16m");
    fill_with_results(1, RESULT_SIZE);
    fill_with_file();
    uint64_t task_id = reopen_store();
    assert_succeeds(look_up_task(1));
    run_maintenance_for(START_US + 2 * RETENTION_US, 2 * FP_SECOND);
    assert_succeeds(store_check_writable(store, &last_error));
    assert_succeeds(insert_task(make_result(task_id, RESULT_SIZE)));
}

static void test_results_are_committed_while_another_file_fills_the_disk(void **)
{
    use_small_disk("size=32m");
    insert_copies(make_task(1, PB_STATE(RUNNING)), 200);
    for (uint64_t task_id = 1; task_id <= 200; task_id++) {
        fill_with_file();
        assert_succeeds(update_task(task_id, make_result(task_id, 1000).status));
        run_maintenance(START_US);
    }
    assert_refused(insert_task(make_task(201, PB_STATE(QUEUED))), FP_EIO, "the disk is full");
    assert_true(store_is_full(store));

    assert_int_equal(unlink(TEMP_PATH("filler")), 0);
    run_maintenance(START_US + SECOND_US);
    assert_succeeds(insert_task(make_task(202, PB_STATE(QUEUED))));
}

static void test_forget_works_after_results_exhaust_their_reserve(void **)
{
    use_small_disk("size=32m");
    insert_copies(make_task(1, PB_STATE(RUNNING)), 1000);
    struct store_update update = {1, .status = make_result(1, RESULT_SIZE).status};
    while (COMMIT(.updates = &update, .update_count = 1) == FP_OK)
        update.id++;
    assert_contains(last_error.message, "the disk is full");
    fill_with_file();

    const uint64_t forgotten[] = {1, 2, 3, 4, 5};
    assert_succeeds(COMMIT(.updates = &update, .update_count = 1, .forgotten = forgotten,
                           .forgotten_count = 5));
    assert_int_equal(get_task_state(update.id), PB_STATE(SUCCEEDED));
}

int main()
{
    has_mount_namespace = enter_mount_namespace();
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up_store, tear_down_disk)
    const struct CMUnitTest tests[] = {
        TEST(test_store_that_filled_its_disk_resumes_after_forget),
        TEST(test_store_opens_on_a_disk_that_filled_while_it_was_closed),
        TEST(test_moderate_output_is_kept_when_the_spool_has_no_space),
        TEST(test_forget_that_is_larger_than_the_reserve_succeeds),
        TEST(test_store_reopens_on_a_full_disk_and_resumes_after_expiry),
        TEST(test_results_are_committed_while_another_file_fills_the_disk),
        TEST(test_forget_works_after_results_exhaust_their_reserve),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
