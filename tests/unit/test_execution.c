/* The registry's checks, built-in functions and commands, without a server. */
#include "base/container_of.h"
#include "config/config.h"
#include "execution/function_registry.h"
#include "execution/run.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define TEXT(literal) ((ProtobufCBinaryData){sizeof(literal) - 1, (uint8_t *)(literal)})
#define LIST(...) ((ProtobufCBinaryData[]){__VA_ARGS__})
#define COUNT(...) (sizeof LIST(__VA_ARGS__) / sizeof(ProtobufCBinaryData))
#define COMMAND(...) (&(pb_command){.n_argv = COUNT(__VA_ARGS__), .argv = LIST(__VA_ARGS__)})
#define ENV(...) (&(pb_options){.n_env = COUNT(__VA_ARGS__), .env = LIST(__VA_ARGS__)})

struct stopped_run {
    struct output output;
    fp_token *token;
};

struct run_result {
    pb_reason reason;
    char text[256]; /* the output, or the message of a failure */
};

static char directory[] = "/tmp/fp-runner-XXXXXX";
static struct registry *registry;

static int set_up(void **)
{
    static const char *pythons[] = {"python3"};
    static struct config config = {
        .pythons = pythons, .python_count = 1, .worker_keep_alive = 60 * FP_SECOND};
    config.state_dir = mkdtemp(directory);
    return registry_new(&config, &registry, nullptr);
}

static int tear_down(void **)
{
    registry_free(registry);
    return chdir(directory) || unlink("children.lock") || rmdir(directory);
}

static fp_status validate_task(pb_task task, pb_role role)
{
    const struct function *function;
    return registry_validate_task(registry, &task, role, &function, nullptr);
}

static struct run_result execute_run(struct run *run)
{
    static const struct output_policy policy = {.limit = 1 << 20, .advice = ""};
    struct output output;
    output_init(&output, &policy, (struct spool_key){});
    run->output = &output;
    run_execute(registry, run);
    struct run_result result = {.reason = run->outcome.reason};
    fp_bytes bytes = output_get_bytes(&output, STREAM_OUTPUT);
    if (run->outcome.message)
        snprintf(result.text, sizeof result.text, "%s", run->outcome.message);
    else if (bytes.len > 0)
        snprintf(result.text, sizeof result.text, "%.*s", (int)bytes.len, (char *)bytes.data);
    free(run->outcome.message);
    output_fini(&output);
    run->output = nullptr;
    return result;
}

static void assert_run_result(struct run *run, pb_reason reason, const char *text)
{
    struct run_result result = execute_run(run);
    if (reason == PB_REASON(NONE) || !strstr(result.text, text))
        assert_string_equal(result.text, text);
    assert_int_equal(result.reason, reason);
}

static void assert_call_result(const char *name, const char *input, pb_reason reason,
                               const char *text)
{
    struct run run = {.function = registry_find(registry, name), .input = {input, strlen(input)}};
    assert_run_result(&run, reason, text);
}

static void the_role_restricts_what_may_run(void **)
{
    pb_task echo = {.function = "echo"}, python = {.function = "python"};
    pb_task command = {.function = "", .command = COMMAND(TEXT("true"))};
    assert_int_equal(validate_task(echo, PB_ROLE(VIEWER)), FP_EDENIED);
    assert_int_equal(validate_task(echo, PB_ROLE(CALLER)), FP_OK);
    assert_int_equal(validate_task(python, PB_ROLE(CALLER)), FP_EDENIED);
    assert_int_equal(validate_task(python, PB_ROLE(ADMIN)), FP_OK);
    assert_int_equal(validate_task(command, PB_ROLE(CALLER)), FP_EDENIED);
    assert_int_equal(validate_task(command, PB_ROLE(ADMIN)), FP_OK);
}

static void malformed_tasks_are_refused(void **)
{
    pb_command *valid = COMMAND(TEXT("true"));
    const pb_task tasks[] = {
        {.function = ""},
        {.function = "echo", .command = valid},
        {.function = "echo", .options = ENV(TEXT("A=b"))},
        {.command = &(pb_command){.n_argv = 0}},
        {.command = COMMAND(TEXT(""))},
        {.command = COMMAND(TEXT("true"), TEXT("a\0b"))},
        {.command = valid, .options = ENV(TEXT("A"))},
        {.command = valid, .options = ENV(TEXT(""))},
        {.command = valid, .options = ENV(TEXT("=b"))},
        {.command = valid, .options = ENV(TEXT("A=\0"))},
        {.command = valid, .options = &(pb_options){.cwd = TEXT("/\0")}},
    };
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++)
        assert_int_equal(validate_task(tasks[i], PB_ROLE(ADMIN)), FP_EINVAL);
    assert_int_equal(validate_task((pb_task){.function = "nope"}, PB_ROLE(ADMIN)), FP_ENOTFOUND);
}

/* Checks `true` with `count` more arguments of one length, and runs it if asked. */
static fp_status try_arguments(size_t count, size_t len, bool run)
{
    uint8_t *text = memset(malloc(len), 'x', len);
    pb_command command = {.n_argv = count + 1, .argv = calloc(count + 1, sizeof *command.argv)};
    command.argv[0] = TEXT("true");
    for (size_t i = 1; i <= count; i++)
        command.argv[i] = (ProtobufCBinaryData){len, text};
    fp_status status = validate_task((pb_task){.command = &command}, PB_ROLE(ADMIN));
    if (run)
        assert_run_result(&(struct run){.command = &command}, PB_REASON(NONE), "");
    free(command.argv);
    free(text);
    return status;
}

static void arguments_run_at_their_limits_and_are_refused_past_them(void **)
{
    assert_int_equal(try_arguments(8, COMMAND_MAX_STRING_BYTES, true), FP_OK);
    assert_int_equal(try_arguments(1, COMMAND_MAX_STRING_BYTES + 1, false), FP_ELIMIT);
    assert_int_equal(try_arguments(COMMAND_MAX_STRINGS - 1, 1, true), FP_OK);
    assert_int_equal(try_arguments(COMMAND_MAX_STRINGS, 1, false), FP_ELIMIT);
    assert_int_equal(try_arguments(COMMAND_MAX_BYTES / 1024 - 1, 1023, false), FP_OK);
    assert_int_equal(try_arguments(COMMAND_MAX_BYTES / 1024, 1023, false), FP_ELIMIT);
}

static void builtins_compute_and_explain_bad_input(void **)
{
    assert_call_result("echo", "", PB_REASON(NONE), "");
    assert_call_result("sleep", "1", PB_REASON(NONE), "");
    assert_call_result("sum", "0", PB_REASON(NONE), "0");
    assert_call_result("sum", " 100\r\n", PB_REASON(NONE), "5050");
    assert_call_result("sum", "1000003", PB_REASON(NONE), "500003500006");
    assert_call_result("sum", "-1", PB_REASON(ERROR), "sum takes");
    assert_call_result("sleep", "soon", PB_REASON(ERROR), "sleep takes milliseconds");
}

static void the_last_variable_overrides_and_the_tasks_path_is_searched(void **)
{
    pb_options *options =
        ENV(TEXT("A=1"), TEXT("PATH=/nowhere"), TEXT("AB=2"), TEXT("A=3"), TEXT("A1=4"));
    pb_command *printenv = COMMAND(TEXT("/usr/bin/printenv"), TEXT("A"), TEXT("AB"), TEXT("PATH"));
    assert_run_result(&(struct run){.command = printenv, .options = options}, PB_REASON(NONE),
                      "3\n2\n/nowhere\n");
    assert_run_result(&(struct run){.command = COMMAND(TEXT("true")), .options = options},
                      PB_REASON(ERROR), "not found");
    assert_run_result(&(struct run){.command = COMMAND(TEXT("true"))}, PB_REASON(NONE), "");
}

static void fire_token(struct output *output)
{
    fp_token_fire(CONTAINER_OF(output, struct stopped_run, output)->token, FP_REASON_REQUESTED);
}

/* Runs `script`, and fires the token at its first output. */
static bool is_finished_before_stop(ProtobufCBinaryData script)
{
    static const struct output_policy policy = {
        .limit = 100, .advice = "", .on_append = fire_token};
    struct stopped_run stopped = {.token = fp_token_new()};
    output_init(&stopped.output, &policy, (struct spool_key){});
    output_watch(&stopped.output);
    struct run run = {.command = COMMAND(TEXT("sh"), TEXT("-c"), script),
                      .token = stopped.token,
                      .output = &stopped.output};
    run_execute(registry, &run);
    assert_int_equal(run.outcome.reason, PB_REASON(NONE));
    output_fini(&stopped.output);
    fp_token_free(stopped.token);
    return run.outcome.finished_before_stop;
}

static void exit_code_0_after_sigterm_is_not_a_real_result(void **)
{
    assert_true(is_finished_before_stop(TEXT("true")));
    assert_false(is_finished_before_stop(TEXT("trap 'exit 0' TERM; echo; while :; do :; done")));
}

static int count_descriptors(void)
{
    DIR *list = opendir("/proc/self/fd");
    int count = 0;
    while (list && readdir(list))
        count++;
    if (list)
        closedir(list);
    return count;
}

static void *fire_after_random_delay(void *token)
{
    usleep((useconds_t)(fp_now() / FP_MICROSECOND % 3000));
    fp_token_fire(token, FP_REASON_REQUESTED);
    return nullptr;
}

static void a_token_stops_a_run_at_any_time_and_no_descriptor_leaks(void **)
{
    pb_command *quick = COMMAND(TEXT("true")), *slow = COMMAND(TEXT("sleep"), TEXT("999"));
    assert_run_result(&(struct run){.command = quick}, PB_REASON(NONE), "");
    int descriptors = count_descriptors();
    for (int i = 0; i < 45; i++) {
        struct run runs[] = {
            {.command = slow, .input = {"unread", 6}},
            {.function = registry_find(registry, "sum"), .input = {"99999999999999", 14}},
            {.function = registry_find(registry, "sleep"), .input = {"999999", 6}},
        };
        struct run *run = &runs[i % 3];
        run->token = fp_token_new();
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, nullptr, fire_after_random_delay, run->token), 0);
        assert_int_not_equal(execute_run(run).reason, PB_REASON(NONE));
        pthread_join(thread, nullptr);
        fp_token_free(run->token);
        assert_run_result(&(struct run){.command = quick}, PB_REASON(NONE), "");
    }
    assert_int_equal(count_descriptors(), descriptors);
}

int main(int argc, char **argv)
{
    execution_run_entry_point(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_role_restricts_what_may_run),
        cmocka_unit_test(malformed_tasks_are_refused),
        cmocka_unit_test(arguments_run_at_their_limits_and_are_refused_past_them),
        cmocka_unit_test(builtins_compute_and_explain_bad_input),
        cmocka_unit_test(the_last_variable_overrides_and_the_tasks_path_is_searched),
        cmocka_unit_test(exit_code_0_after_sigterm_is_not_a_real_result),
        cmocka_unit_test(a_token_stops_a_run_at_any_time_and_no_descriptor_leaks),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
