#include "temp_directory.h"

#include "log/log.h"

#include <assert.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <unistd.h>

constexpr int THREAD_COUNT = 4;
constexpr int LINES_PER_THREAD = 200;

static int saved_stderr;

static void redirect_stderr(enum log_level level, enum log_format format)
{
    log_configure(level, format);
    saved_stderr = dup(STDERR_FILENO);
    int file = open(TEMP_PATH("log"), O_WRONLY | O_CREAT, 0600);
    assert(file >= 0);
    assert_int_equal(dup2(file, STDERR_FILENO), STDERR_FILENO);
    close(file);
}

static char *restore_stderr_and_read(void)
{
    log_flush();
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    return temp_file_read("log");
}

static void a_value_cannot_forge_a_field_or_a_line(void **)
{
    redirect_stderr(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    log_debug("hidden");
    log_warn("resized", LOG_TEXT("pool", "io"), LOG_NUMBER("max", -4), LOG_TEXT("none", ""),
             LOG_TEXT("by", "x\" role=admin\nforged"));
    char *text = restore_stderr_and_read();
    assert_string_equal(
        strchr(text, 'Z'),
        "Z warn  resized pool=io max=-4 none=\"\" by=\"x\\\" role=admin\\\\nforged\"\n");
    free(text);
}

static void json_is_valid_for_any_bytes(void **)
{
    redirect_stderr(LOG_LEVEL_DEBUG, LOG_FORMAT_JSON);
    log_debug("seen", LOG_TEXT("text", "a\"\n\xc3\xa9"), LOG_TEXT("broken", "\xff"),
              LOG_NUMBER("n", 7));
    char *text = restore_stderr_and_read();
    json_t *event = json_loads(text, 0, nullptr);
    const char *level = "", *message = "", *value = "", *broken = "", *time = "";
    int n = 0;
    assert_int_equal(json_unpack(event, "{ss ss ss ss ss si !}", "time", &time, "level", &level,
                                 "message", &message, "text", &value, "broken", &broken, "n", &n),
                     0);
    assert_int_equal(strlen(time), strlen("2027-01-04T22:44:13.000Z"));
    assert_string_equal(level, "debug");
    assert_string_equal(message, "seen");
    assert_string_equal(value, "a\"\n\xc3\xa9");
    assert_string_equal(broken, "\\xff");
    assert_int_equal(n, 7);
    json_decref(event);
    free(text);
}

static void *log_lines(void *arg)
{
    for (int i = 0; i < LINES_PER_THREAD; i++)
        log_info("event", LOG_TEXT("a", "b"), LOG_NUMBER("c", 1));
    return arg;
}

static void concurrent_lines_are_not_interleaved(void **)
{
    pthread_t threads[THREAD_COUNT];
    redirect_stderr(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, log_lines, nullptr), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], nullptr);
    char *text = restore_stderr_and_read(), *remaining = nullptr;
    int count = 0;
    for (char *line = strtok_r(text, "\n", &remaining); line;
         line = strtok_r(nullptr, "\n", &remaining), count++)
        assert_string_equal(strchr(line, 'Z'), "Z info  event a=b c=1");
    assert_int_equal(count, THREAD_COUNT * LINES_PER_THREAD);
    free(text);
}

static void a_blocked_stderr_blocks_no_caller_and_every_line_is_written_or_counted(void **)
{
    constexpr long LINE_COUNT = 100'000;
    int pipe_fds[2];
    assert_int_equal(pipe(pipe_fds), 0);
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_TEXT);
    saved_stderr = dup(STDERR_FILENO);
    dup2(pipe_fds[1], STDERR_FILENO);
    for (long i = 0; i < LINE_COUNT; i++)
        log_info("event", LOG_NUMBER("index", i));
    log_flush(); /* times out */

    FILE *reader = fdopen(pipe_fds[0], "r");
    long next_index = 0, dropped_count = 0;
    bool is_ordered = true;
    for (char line[256]; next_index < LINE_COUNT && fgets(line, sizeof line, reader);) {
        long value = strtol(strchr(line, '=') + 1, nullptr, 10);
        bool is_report = strstr(line, "dropped log lines");
        is_ordered &= is_report || value == next_index;
        dropped_count += is_report ? value : 0;
        next_index += is_report ? value : 1;
    }
    log_flush();
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    close(pipe_fds[1]);
    fclose(reader);
    assert_true(is_ordered);
    assert_int_equal(next_index, LINE_COUNT);
    assert_in_range(dropped_count, 1, LINE_COUNT - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blocked_stderr_blocks_no_caller_and_every_line_is_written_or_counted),
        temp_directory_test(a_value_cannot_forge_a_field_or_a_line),
        temp_directory_test(json_is_valid_for_any_bytes),
        temp_directory_test(concurrent_lines_are_not_interleaved),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
