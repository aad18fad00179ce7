/* An attempt's output in memory and in the spool. */
#include "execution/output.h"

#include <fcntl.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

constexpr size_t DATA_SIZE = 8 * OUTPUT_MEMORY_BYTES;
constexpr struct spool_key KEY = {7, 9};

static struct output output;
static struct output_policy policy;
static struct spool *spool;
static char directory[32], output_path[64];
static sem_t appended;
static uint8_t data[DATA_SIZE], copy[DATA_SIZE];
static fp_error error;

static void post_appended(struct output *)
{
    sem_post(&appended);
}

static int set_up(void **)
{
    snprintf(directory, sizeof directory, "/tmp/fp-output-XXXXXX");
    for (size_t i = 0; i < DATA_SIZE; i++)
        data[i] = (uint8_t)(i % 251);
    memset(copy, 0, sizeof copy);
    if (!mkdtemp(directory) || spool_open(directory, &spool, nullptr))
        return 1;
    snprintf(output_path, sizeof output_path, "%s/7.9.out", directory);
    policy = (struct output_policy){spool, DATA_SIZE, "raise it", post_appended, nullptr};
    output_init(&output, &policy, KEY);
    return sem_init(&appended, 0, 0);
}

static int tear_down(void **)
{
    output_fini(&output);
    spool_remove(spool, KEY);
    spool_close(spool);
    return rmdir(directory);
}

static fp_status read_spool(enum stream stream, uint64_t offset, size_t len)
{
    return spool_read(spool, KEY, stream, output_get_length(&output, stream), offset, copy, len,
                      &error);
}

static void write_finished_output(size_t len)
{
    assert_true(output_append(&output, STREAM_OUTPUT, data, len));
    assert_int_equal(output_finish(&output, nullptr), FP_OK);
}

static void test_stream_is_spooled_one_byte_above_the_threshold(void **)
{
    assert_true(output_append(&output, STREAM_LOG, data, OUTPUT_MEMORY_BYTES));
    assert_true(output_append(&output, STREAM_LOG, data + OUTPUT_MEMORY_BYTES, 1));
    write_finished_output(OUTPUT_MEMORY_BYTES);

    assert_false(output_is_spooled(&output, STREAM_OUTPUT));
    assert_memory_equal(output_get_bytes(&output, STREAM_OUTPUT).data, data, OUTPUT_MEMORY_BYTES);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, 1), FP_ENOTFOUND);
    assert_true(output_is_spooled(&output, STREAM_LOG));
    assert_int_equal(read_spool(STREAM_LOG, 1, OUTPUT_MEMORY_BYTES), FP_OK);
    assert_memory_equal(copy, data + 1, OUTPUT_MEMORY_BYTES);
}

static void test_move_to_spool_leaves_small_streams_in_memory(void **)
{
    assert_true(output_append(&output, STREAM_LOG, data, OUTPUT_SMALL_STREAM_BYTES));
    write_finished_output(OUTPUT_SMALL_STREAM_BYTES + 1);
    assert_int_equal(output_move_to_spool(&output, nullptr), FP_OK);
    assert_false(output_is_spooled(&output, STREAM_LOG));
    assert_true(output_is_spooled(&output, STREAM_OUTPUT));
    assert_int_equal(
        output_read(&output, STREAM_OUTPUT, 1, copy, OUTPUT_SMALL_STREAM_BYTES, &error), FP_OK);
    assert_memory_equal(copy, data + 1, OUTPUT_SMALL_STREAM_BYTES);
}

static void test_limit_applies_to_both_streams_together(void **)
{
    policy.spool = nullptr;
    assert_true(output_append(&output, STREAM_OUTPUT, data, DATA_SIZE - 1));
    assert_true(output_append(&output, STREAM_LOG, "a", 1));
    assert_int_equal(output_get_bytes(&output, STREAM_OUTPUT).len, DATA_SIZE - 1);
    assert_false(output_append(&output, STREAM_LOG, "b", 1));
    assert_int_equal(output_finish(&output, &error), FP_ELIMIT);
    assert_non_null(strstr(error.message, "limit of 512KiB; raise it"));
}

static void test_failed_append_rejects_later_appends(void **)
{
    assert_int_equal(rmdir(directory), 0);
    assert_true(output_append(&output, STREAM_OUTPUT, data, 2000));
    assert_false(output_append(&output, STREAM_OUTPUT, data, OUTPUT_MEMORY_BYTES));
    assert_false(output_append(&output, STREAM_OUTPUT, "b", 1));
    assert_int_equal(output_finish(&output, nullptr), FP_EIO);
    assert_int_equal(output_move_to_spool(&output, nullptr), FP_EIO);
    assert_int_equal(output_get_bytes(&output, STREAM_OUTPUT).len, 2000);
    assert_int_equal(mkdir(directory, 0700), 0);
}

static void *append_in_chunks(void *status)
{
    for (size_t offset = 0; offset < DATA_SIZE; offset += 128) {
        if (!output_append(&output, STREAM_OUTPUT, data + offset, 128))
            break;
    }
    *(fp_status *)status = output_finish(&output, nullptr);
    return nullptr;
}

static void test_concurrent_reader_sees_every_byte(void **)
{
    pthread_t writer;
    fp_status status = FP_EIO;
    assert_int_equal(pthread_create(&writer, nullptr, append_in_chunks, &status), 0);
    for (uint64_t offset = 0, length; offset < DATA_SIZE; offset = length) {
        output_watch(&output);
        length = output_get_length(&output, STREAM_OUTPUT);
        if (length == offset)
            sem_wait(&appended);
        assert_int_equal(
            output_read(&output, STREAM_OUTPUT, offset, copy + offset, length - offset, nullptr),
            FP_OK);
    }
    pthread_join(writer, nullptr);
    assert_int_equal(status, FP_OK);
    assert_memory_equal(copy, data, DATA_SIZE);
}

static void test_any_range_verifies_after_appends_of_any_size(void **)
{
    unsigned seed = 1;
    size_t length = 0;
    for (size_t len = 1; length + len <= DATA_SIZE; len = (size_t)rand_r(&seed) % 50'000) {
        assert_true(output_append(&output, STREAM_OUTPUT, data + length, len));
        length += len;
    }
    assert_int_equal(output_finish(&output, nullptr), FP_OK);
    for (int i = 0; i < 200; i++) {
        size_t offset = (size_t)rand_r(&seed) % length;
        size_t len = i % 4 ? (size_t)rand_r(&seed) % (length - offset) : length - offset;
        assert_int_equal(read_spool(STREAM_OUTPUT, offset, len), FP_OK);
        assert_memory_equal(copy, data + offset, len);
    }
}

static void test_corrupt_block_fails_only_reads_that_overlap_it(void **)
{
    write_finished_output(DATA_SIZE - 5);
    int fd = open(output_path, O_WRONLY);
    assert_int_equal(pwrite(fd, "\xff", 1, 100'000), 1);
    close(fd);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, DATA_SIZE - 5), FP_EIO);
    assert_non_null(strstr(error.message, "checksum mismatch at offset 98304"));
    assert_int_equal(output_read(&output, STREAM_OUTPUT, 99'999, copy, 1, nullptr), FP_EIO);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, 98'304), FP_OK);
}

static void test_file_without_checksums_is_readable_unless_truncated(void **)
{
    write_finished_output(DATA_SIZE);
    assert_int_equal(truncate(output_path, DATA_SIZE), 0);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, DATA_SIZE), FP_OK);
    assert_memory_equal(copy, data, DATA_SIZE);
    assert_int_equal(truncate(output_path, DATA_SIZE - 1), 0);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, 1), FP_EIO);
    assert_non_null(strstr(error.message, "truncated"));
}

static bool has_current_generation(void *, struct spool_key key)
{
    return key.generation == KEY.generation;
}

static void test_only_orphans_are_removed(void **)
{
    struct spool_key orphan = {KEY.task_id, KEY.generation - 1};
    struct spool_writer *writer = nullptr;
    assert_int_equal(spool_writer_open(spool, orphan, STREAM_LOG, &writer), 0);
    spool_writer_close(writer);
    write_finished_output(DATA_SIZE);
    spool_remove_orphans(spool, has_current_generation, nullptr);
    assert_int_equal(read_spool(STREAM_OUTPUT, 0, 1), FP_OK);
    assert_int_equal(spool_read(spool, orphan, STREAM_LOG, 0, 0, copy, 0, nullptr), FP_ENOTFOUND);
}

int main()
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_stream_is_spooled_one_byte_above_the_threshold),
        TEST(test_move_to_spool_leaves_small_streams_in_memory),
        TEST(test_limit_applies_to_both_streams_together),
        TEST(test_failed_append_rejects_later_appends),
        TEST(test_concurrent_reader_sees_every_byte),
        TEST(test_any_range_verifies_after_appends_of_any_size),
        TEST(test_corrupt_block_fails_only_reads_that_overlap_it),
        TEST(test_file_without_checksums_is_readable_unless_truncated),
        TEST(test_only_orphans_are_removed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
