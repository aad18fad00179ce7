#include "execution/function.h"
#include "execution/worker/worker_response.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

struct example {
    const char *sent;
    enum response_state state;
    const char *output, *log, *message;
    float progress;
};

static void assert_stream(const struct output *output, enum stream stream, const char *expected)
{
    fp_bytes bytes = output_get_bytes(output, stream);
    assert_int_equal(bytes.len, expected ? strlen(expected) : 0);
    assert_memory_equal(bytes.data, expected, bytes.len);
}

static void check_in_strides(struct example example, size_t stride)
{
    static const struct output_policy policy = {.limit = 1000, .advice = ""};
    struct output output;
    output_init(&output, &policy, (struct spool_key){});
    struct run run = {.function = &(struct function){.name = "f"}, .output = &output};
    struct worker_response response = {.run = &run};
    enum response_state state = RESPONSE_PARTIAL;
    for (const char *cursor = example.sent; *cursor && state == RESPONSE_PARTIAL;
         cursor += strnlen(cursor, stride))
        state = worker_response_parse(&response, (fp_bytes){cursor, strnlen(cursor, stride)});

    assert_int_equal(state, example.state);
    assert_stream(&output, STREAM_OUTPUT, example.output);
    assert_stream(&output, STREAM_LOG, example.log);
    assert_true(run.progress == example.progress);
    assert_int_equal(run.outcome.reason, example.message ? PB_REASON(ERROR) : PB_REASON(NONE));
    if (example.message)
        assert_non_null(strstr(run.outcome.message, example.message));
    free(run.outcome.message);
    output_fini(&output);
}

static void check_example(struct example example)
{
    for (size_t stride = 1; stride <= strlen(example.sent); stride++)
        check_in_strides(example, stride);
}

#define CHECK(sent_, ...) check_example((struct example){.sent = (sent_), .state = __VA_ARGS__})

static void a_response_parses_the_same_at_every_split(void **)
{
    CHECK("ok 0\n", RESPONSE_COMPLETE);
    CHECK("ok      3\r\na\nb", RESPONSE_COMPLETE, .output = "a\nb");
    CHECK("output 2\nabprogress 3\n0.5output 0\nok 1\nc", RESPONSE_COMPLETE, .output = "abc",
          .progress = 0.5F);
    CHECK("progress 1\n7ok 2\na", RESPONSE_PARTIAL, .output = "a", .progress = 1);
    CHECK("progress 3\nnanok 0\n", RESPONSE_COMPLETE);
}

static void an_error_keeps_the_output_and_logs_what_its_message_omits(void **)
{
    CHECK("output 1\naerror 4\nbad\n", RESPONSE_COMPLETE, .output = "a", .message = "bad");
    CHECK("error 0\n", RESPONSE_COMPLETE, .message = "failed");
    CHECK("error 2\n\xff\x1b", RESPONSE_COMPLETE, .message = "\\xff\\x1b");
    CHECK("error 7\none\ntwo", RESPONSE_COMPLETE, .log = "one\ntwo", .message = "one");
    char sent[700];
    snprintf(sent, sizeof sent, "error 600\n%0600d", 1);
    CHECK(sent, RESPONSE_COMPLETE, .log = strchr(sent, '\n') + 1, .message = "000");
}

static void a_protocol_violation_is_quoted(void **)
{
    CHECK("hello\n", RESPONSE_INVALID, .message = "WORD LENGTH: 'hello\\n'");
    CHECK("ok -1\n", RESPONSE_INVALID, .message = "WORD LENGTH");
    CHECK("ok 18446744073709551617\nx", RESPONSE_INVALID, .message = "WORD LENGTH");
    CHECK("done 0\n", RESPONSE_INVALID, .message = "'done'");
    CHECK("progress 3\n50%", RESPONSE_INVALID, .message = "not a number: '50%'");
    char long_header[200];
    snprintf(long_header, sizeof long_header, "%0199d", 1);
    CHECK(long_header, RESPONSE_INVALID, .message = "WORD LENGTH");
    check_in_strides((struct example){"ok 1\nab", RESPONSE_INVALID, "a", .message = "longer"}, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_response_parses_the_same_at_every_split),
        cmocka_unit_test(an_error_keeps_the_output_and_logs_what_its_message_omits),
        cmocka_unit_test(a_protocol_violation_is_quoted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
