/* call and submit: starting one task. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "io/events.h"
#include "io/output_writer.h"
#include "io/stdin_reader.h"
#include "io/task_exit.h"
#include "view/json.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Replaces an INPUT of "-" with the contents of stdin, which `storage` owns. */
static fp_status load_input(fp_client *client, fp_task *task, struct buffer *storage,
                            fp_error *error)
{
    bool from_stdin = task->input.len == 1 && memcmp(task->input.data, "-", 1) == 0;
    return from_stdin ? stdin_read_task_input(client, task, storage, error) : FP_OK;
}

/* Signal handlers are installed after the input is read, so that Ctrl-C during the read is fatal.
 */
static fp_status start_task(fp_client *client, struct options *options, bool is_stored,
                            fp_future **future, fp_error *error)
{
    fp_task *task = &options->task;
    struct buffer input = {};
    fp_status status = load_input(client, task, &input, error);
    if (status == FP_OK && task->want != FP_WANT_HANDLE)
        status = events_init(error);
    if (status == FP_OK)
        status = (is_stored ? fp_client_submit_limited : fp_client_invoke_limited)(
            client, task, &options->limits, future, error);
    buffer_fini(&input);
    return status;
}

static void wake_main_thread(fp_future *, void *)
{
    events_wake();
}

static void wait_or_cancel(fp_future *future)
{
    check_memory(fp_future_on_done(future, wake_main_thread, nullptr) == FP_OK);
    while (!fp_future_done(future) && !events_get_signal())
        events_wait(false, FP_FOREVER);
    if (events_get_signal())
        fp_future_cancel(future, true);
    fp_future_get(future, FP_FOREVER, nullptr);
}

int command_call(fp_client *client, struct arguments *arguments)
{
    fp_task *task = &arguments->options.task;
    fp_future *future;
    fp_error error;
    if (start_task(client, &arguments->options, HAS_OPTION(arguments, KEY), &future, &error) !=
        FP_OK)
        return report_error("%s", error.message);
    wait_or_cancel(future);

    int exit_code;
    const fp_result *result = fp_remote_result(future);
    if (result->state != FP_TASK_UNKNOWN) {
        struct output_writer output = {};
        output_writer_write_stderr(&output, result->log);
        output_writer_write(&output, result->output);
        exit_code = output_writer_close(&output, 0);
        keep_first_failure(&exit_code,
                           task_report_exit(task->argv ? task->argv[0] : task->function, result));
    } else {
        exit_code = report_error("%s", result->message);
    }
    fp_future_release(future);
    return exit_code;
}

int command_submit(fp_client *client, struct arguments *arguments)
{
    arguments->options.task.want = FP_WANT_HANDLE;
    fp_future *future;
    fp_error error;
    if (start_task(client, &arguments->options, true, &future, &error) != FP_OK)
        return report_error("%s", error.message);
    char handle[FP_HANDLE_SIZE];
    fp_status status = fp_remote_handle(future, FP_FOREVER, handle, &error);
    fp_future_release(future);
    if (status != FP_OK)
        return report_error("%s", error.message);

    if (HAS_OPTION(arguments, JSON))
        json_print(check_allocation(json_pack("{ss}", "handle", handle)));
    else
        puts(handle);
    if (fflush(stdout) == 0)
        return 0;
    int exit_code = report_error("the task was accepted as %s, but stdout cannot be written: %s",
                                 handle, strerror(errno));
    clearerr(stdout);
    return exit_code;
}
