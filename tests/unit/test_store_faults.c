/* The store on a slow or failing disk, after crashes, and when its files are removed. */
#include "store_fixture.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic enum {
    SYNC_SUCCEEDS,
    SYNC_FAILS,
    SYNC_BLOCKS,
} sync_mode;
static sem_t sync_started, sync_released;

/* Interposes the C library's function, for SQLite. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] int fdatasync(int fd)
{
    if (sync_mode == SYNC_FAILS) {
        errno = EIO;
        return -1;
    }
    if (sync_mode == SYNC_BLOCKS) {
        sync_mode = SYNC_SUCCEEDS;
        sem_post(&sync_started);
        sem_wait(&sync_released);
    }
    return (int)syscall(SYS_fdatasync, fd);
}

/* Reopens the files as SIGKILL would leave them, less `lost_size` bytes at the end of the WAL. */
static uint64_t simulate_crash(size_t lost_size)
{
    struct file_contents database = read_temp_file("state/store.db");
    struct file_contents wal = read_temp_file("state/store.db-wal");
    close_store();
    wal.len -= lost_size < wal.len ? lost_size : wal.len;
    replace_temp_file("state/store.db", database);
    replace_temp_file("state/store.db-wal", wal);
    free(database.data);
    free(wal.data);
    return reopen_store();
}

static void *commit_second_task(void *status)
{
    struct store_task task = make_keyed_task(2, PB_STATE(QUEUED), BYTES("#2"));
    struct store_update update = {1, .status = make_status(PB_STATE(SUCCEEDED))};
    *(fp_status *)status =
        store_commit(store, &(struct store_batch){&task, 1, &update, .update_count = 1}, nullptr);
    return nullptr;
}

static void test_reads_neither_wait_for_a_sync_nor_see_its_commit(void **)
{
    pthread_t writer;
    fp_status status = FP_EIO;
    assert_succeeds(insert_task(make_keyed_task(1, PB_STATE(QUEUED), BYTES("#1"))));
    sync_mode = SYNC_BLOCKS;
    assert_int_equal(pthread_create(&writer, nullptr, commit_second_task, &status), 0);
    sem_wait(&sync_started);
    assert_int_equal(get_task_state(1), PB_STATE(QUEUED));
    assert_int_equal(look_up_task(2), FP_ENOTFOUND);
    assert_int_equal(find_task_id(BYTES("#2")), 0);
    sem_post(&sync_released);
    pthread_join(writer, nullptr);

    assert_int_equal(status, FP_OK);
    assert_int_equal(get_task_state(1), PB_STATE(SUCCEEDED));
    assert_int_equal(find_task_id(BYTES("#2")), 2);
}

static void test_task_refused_for_a_failed_sync_is_absent_after_a_crash(void **)
{
    assert_succeeds(insert_task(make_keyed_task(1, PB_STATE(QUEUED), BYTES("#1"))));
    sync_mode = SYNC_FAILS;
    fp_status status = insert_task(make_keyed_task(2, PB_STATE(QUEUED), BYTES("#2")));
    sync_mode = SYNC_SUCCEEDS;
    assert_refused(status, FP_EIO, "Input/output error");
    simulate_crash(0);
    assert_false(store_has_lost_commits(store));
    assert_succeeds(look_up_task(1));
    assert_int_equal(find_task_id(BYTES("#2")), 0);
}

/* 0 removes the limit. */
static void limit_file_size(rlim_t size)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = size ? size : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void test_failed_write_changes_nothing_and_the_store_resumes(void **)
{
    struct store_task finished = make_task(1, PB_STATE(SUCCEEDED));
    struct store_task large = make_keyed_task(2, PB_STATE(QUEUED), BYTES("#2"));
    finished.status.output.spooled_length = 1'000'000;
    large.input = (fp_bytes){payload, sizeof payload};
    temp_file_write("state/spool/1.0.out", "");
    assert_succeeds(insert_task(finished));
    uint64_t size = store_get_size(store);
    struct store_batch batch = {&large, 1, .forgotten = &finished.id, .forgotten_count = 1};

    limit_file_size(200'000);
    fp_status status = store_commit(store, &batch, &last_error);
    fp_nanos delay = run_maintenance(START_US);
    limit_file_size(0);
    assert_refused(status, FP_EIO, "File too large");
    assert_int_equal(delay, FP_SECOND);
    assert_refused(store_check_writable(store, &last_error), FP_EFULL, "File too large");
    assert_succeeds(look_up_task(1));
    assert_int_equal(look_up_task(2), FP_ENOTFOUND);
    assert_int_equal(find_task_id(large.key), 0);
    assert_int_equal(store_get_size(store), size);
    assert_int_equal(temp_file_get_size("state/spool/1.0.out"), 0);

    assert_true(run_maintenance(START_US + SECOND_US) > 100 * FP_SECOND);
    assert_false(store_is_failing(store));
    assert_succeeds(store_commit(store, &batch, &last_error));
    assert_int_equal(find_task_id(large.key), 2);
    assert_int_equal(temp_file_get_size("state/spool/1.0.out"), -1);
}

static void test_lost_insert_is_detected_and_its_id_is_not_reissued(void **)
{
    for (uint64_t task_id = 1; task_id <= 3; task_id++)
        assert_succeeds(insert_task(make_task(task_id, PB_STATE(QUEUED))));
    assert_true(simulate_crash(100) > 3);
    assert_true(store_has_lost_commits(store));
    assert_succeeds(look_up_task(2));
    assert_refused(look_up_task(3), FP_ENOTFOUND, "no record of issuing it");
}

static void test_lost_update_is_reported_until_the_next_commit(void **)
{
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    assert_succeeds(update_task(1, make_status(PB_STATE(SUCCEEDED))));
    simulate_crash(100);
    assert_int_equal(get_task_state(1), PB_STATE(QUEUED));
    assert_true(store_has_lost_commits(store));
    simulate_crash(0);
    assert_true(store_has_lost_commits(store));
    assert_succeeds(update_task(1, make_status(PB_STATE(LOST))));
    simulate_crash(0);
    assert_false(store_has_lost_commits(store));
}

static void test_store_id_survives_the_loss_of_the_wal(void **)
{
    char store_id[32];
    snprintf(store_id, sizeof store_id, "%s", store_get_id(store));
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    simulate_crash(SIZE_MAX);
    assert_string_equal(store_get_id(store), store_id);
}

static void test_moved_database_stops_admission_until_it_is_back(void **)
{
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    assert_int_equal(rename(TEMP_PATH("state/store.db"), TEMP_PATH("moved")), 0);
    assert_refused(insert_task(make_task(2, PB_STATE(QUEUED))), FP_EIO, "store.db was deleted");
    run_maintenance(START_US);
    assert_refused(store_check_writable(store, &last_error), FP_EFULL, "store.db was deleted");
    assert_succeeds(update_task(1, make_status(PB_STATE(SUCCEEDED))));

    assert_int_equal(rename(TEMP_PATH("moved"), TEMP_PATH("state/store.db")), 0);
    run_maintenance(START_US + SECOND_US);
    assert_succeeds(store_check_writable(store, &last_error));
    assert_succeeds(insert_task(make_task(3, PB_STATE(QUEUED))));
    simulate_crash(0);
    assert_int_equal(get_task_state(1), PB_STATE(SUCCEEDED));
}

static void test_unlinked_wal_stops_admission_and_loses_no_commit(void **)
{
    assert_succeeds(insert_task(make_task(1, PB_STATE(QUEUED))));
    assert_int_equal(unlink(TEMP_PATH("state/store.db-wal")), 0);
    assert_refused(insert_task(make_task(2, PB_STATE(QUEUED))), FP_EIO, "store.db-wal was deleted");
    reopen_store();
    assert_succeeds(look_up_task(1));
}

static void test_replaced_database_stops_admission_and_is_not_modified(void **)
{
    assert_succeeds(insert_task(make_task(1, PB_STATE(SUCCEEDED))));
    close_store();
    struct file_contents backup = read_temp_file("state/store.db");
    uint64_t task_id = reopen_store();
    assert_succeeds(insert_task(make_task(task_id, PB_STATE(QUEUED))));
    replace_temp_file("state/store.db", backup);
    free(backup.data);
    assert_refused(insert_task(make_task(task_id + 1, PB_STATE(QUEUED))), FP_EIO, "was replaced");
    reopen_store();
    assert_true(store_has_lost_commits(store));
    assert_succeeds(look_up_task(1));
    assert_int_equal(look_up_task(task_id), FP_ENOTFOUND);
}

int main()
{
    signal(SIGXFSZ, SIG_IGN);
    sem_init(&sync_started, 0, 0);
    sem_init(&sync_released, 0, 0);
    const struct CMUnitTest tests[] = {
        store_test(test_reads_neither_wait_for_a_sync_nor_see_its_commit),
        store_test(test_task_refused_for_a_failed_sync_is_absent_after_a_crash),
        store_test(test_failed_write_changes_nothing_and_the_store_resumes),
        store_test(test_lost_insert_is_detected_and_its_id_is_not_reissued),
        store_test(test_lost_update_is_reported_until_the_next_commit),
        store_test(test_store_id_survives_the_loss_of_the_wal),
        store_test(test_moved_database_stops_admission_until_it_is_back),
        store_test(test_unlinked_wal_stops_admission_and_loses_no_commit),
        store_test(test_replaced_database_stops_admission_and_is_not_modified),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
