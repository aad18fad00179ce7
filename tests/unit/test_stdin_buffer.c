#include "execution/process/descriptor.h"
#include "execution/stdin_buffer.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmocka.h>

struct fixture {
    struct stdin_buffer *stdin_buffer;
    struct stdin_buffer_state reported;
    int pipe[2];
};

static void record_state(void *fixture, struct stdin_buffer_state state)
{
    ((struct fixture *)fixture)->reported = state;
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    fixture->stdin_buffer = stdin_buffer_new(record_state, fixture);
    return !descriptor_open_pipe(fixture->pipe, 1);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    stdin_buffer_free(fixture->stdin_buffer);
    descriptor_close(&fixture->pipe[0]);
    descriptor_close(&fixture->pipe[1]);
    free(fixture);
    return 0;
}

static fp_status append_text(struct fixture *fixture, uint64_t offset, const char *text,
                             bool is_last)
{
    return stdin_buffer_append(fixture->stdin_buffer, offset, (fp_bytes){text, strlen(text)},
                               is_last, nullptr);
}

static void resends_and_overlaps_write_each_byte_once(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(append_text(fixture, 0, "abc", false), FP_OK);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_EMPTY);
    assert_int_equal(append_text(fixture, 0, "ab", false), FP_OK);
    assert_int_equal(append_text(fixture, 1, "bcde", true), FP_OK);
    assert_int_equal(append_text(fixture, 1, "bcde", true), FP_OK);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_DONE);
    char text[16] = "";
    assert_int_equal(read(fixture->pipe[0], text, sizeof text), 5);
    assert_string_equal(text, "abcde");
    assert_int_equal(fixture->reported.consumed_bytes, 5);
}

static void gaps_and_bytes_past_the_end_are_refused(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(append_text(fixture, 1, "b", false), FP_EINVAL);
    assert_int_equal(append_text(fixture, UINT64_MAX, "b", false), FP_EINVAL);
    assert_int_equal(append_text(fixture, 0, "ab", false), FP_OK);
    assert_int_equal(append_text(fixture, 0, "a", true), FP_EINVAL);
    assert_int_equal(append_text(fixture, 2, "", true), FP_OK);
    assert_int_equal(append_text(fixture, 2, "c", false), FP_EINVAL);
}

static void unconsumed_bytes_are_bounded(void **state)
{
    struct fixture *fixture = *state;
    void *max_input = calloc(1, STDIN_BUFFER_MAX_BYTES);
    assert_int_equal(stdin_buffer_append(fixture->stdin_buffer, 0,
                                         (fp_bytes){max_input, STDIN_BUFFER_MAX_BYTES}, false,
                                         nullptr),
                     FP_OK);
    free(max_input);
    assert_int_equal(stdin_buffer_get_state(fixture->stdin_buffer).buffered_bytes,
                     STDIN_BUFFER_MAX_BYTES);
    assert_int_equal(append_text(fixture, STDIN_BUFFER_MAX_BYTES, "x", false), FP_ELIMIT);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_BLOCKED);
    assert_int_equal(append_text(fixture, STDIN_BUFFER_MAX_BYTES, "x", false), FP_OK);
}

static void an_append_signals_the_eventfd(void **state)
{
    struct fixture *fixture = *state;
    int event_fd = eventfd(0, EFD_NONBLOCK);
    stdin_buffer_set_eventfd(fixture->stdin_buffer, event_fd);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_EMPTY);
    assert_int_equal(append_text(fixture, 0, "", true), FP_OK);
    assert_int_equal(eventfd_read(event_fd, &(eventfd_t){}), 0);
    stdin_buffer_set_eventfd(fixture->stdin_buffer, -1);
    close(event_fd);
}

static void a_broken_pipe_closes_the_buffer(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(append_text(fixture, 0, "a", false), FP_OK);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_EMPTY);
    descriptor_close(&fixture->pipe[0]);
    assert_int_equal(append_text(fixture, 1, "b", false), FP_OK);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_DONE);
    assert_true(fixture->reported.closed);
    assert_int_equal(append_text(fixture, 1, "b", false), FP_ESTATE);
    assert_int_equal(append_text(fixture, 0, "a", false), FP_OK);
}

static void unconsumed_input_is_kept_for_a_retry(void **state)
{
    struct fixture *fixture = *state;
    descriptor_close(&fixture->pipe[0]);
    assert_int_equal(append_text(fixture, 0, "abc", true), FP_OK);
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_DONE);
    descriptor_close(&fixture->pipe[1]);
    assert_true(descriptor_open_pipe(fixture->pipe, 1));
    assert_int_equal(stdin_buffer_write_to_pipe(fixture->stdin_buffer, fixture->pipe[1]),
                     STDIN_DONE);
    assert_int_equal(stdin_buffer_get_state(fixture->stdin_buffer).consumed_bytes, 3);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(resends_and_overlaps_write_each_byte_once),
        TEST(gaps_and_bytes_past_the_end_are_refused),
        TEST(unconsumed_bytes_are_bounded),
        TEST(an_append_signals_the_eventfd),
        TEST(a_broken_pipe_closes_the_buffer),
        TEST(unconsumed_input_is_kept_for_a_retry),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
