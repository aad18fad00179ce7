/* await and logs: the results and output of stored tasks. */
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "io/output_writer.h"
#include "io/task_exit.h"
#include "text/quantity.h"
#include "view/json.h"

#include <stdio.h>

static constexpr size_t MAX_JSON_OUTPUT = 64 << 20; /* jansson builds each object in memory */

struct collected_output {
    struct buffer output;
    struct buffer log;
};

static bool print_chunk(const fp_chunk *chunk, void *context)
{
    struct output_writer *writer = context;
    output_writer_write(writer, chunk->output);
    output_writer_write_stderr(writer, chunk->log);
    output_writer_flush(writer);
    return writer->error == 0;
}

static bool collect_chunk(const fp_chunk *chunk, void *context)
{
    struct collected_output *collected = context;
    check_memory(buffer_append(&collected->output, chunk->output.data, chunk->output.len) &&
                 buffer_append(&collected->log, chunk->log.data, chunk->log.len));
    return true;
}

/* Returns the exit code. */
static int read_output(fp_client *client, const char *handle, bool follow,
                       bool (*visit)(const fp_chunk *chunk, void *context), void *context)
{
    fp_error error;
    fp_status status =
        (follow ? fp_client_follow : fp_client_read_output)(client, handle, visit, context, &error);
    return status == FP_OK ? 0 : report_handle_error(handle, &error);
}

static int print_json(fp_client *client, const fp_task_details *task)
{
    json_t *object = json_from_task(task);
    fp_result result = task->info.result;
    struct collected_output collected = {};
    int exit_code = 0;
    if (result.omitted_bytes > 0 && result.omitted_bytes <= MAX_JSON_OUTPUT) {
        exit_code = read_output(client, result.handle, false, collect_chunk, &collected);
        result.output = (fp_bytes){collected.output.data, collected.output.len};
        result.log = (fp_bytes){collected.log.data, collected.log.len};
    }
    if (exit_code != 0 || result.omitted_bytes > MAX_JSON_OUTPUT) {
        json_set_integer(object, "omitted_bytes", (json_int_t)result.omitted_bytes);
    } else {
        json_set_bytes(object, "output", result.output);
        json_set_bytes(object, "log", result.log);
    }
    json_print(object);
    buffer_fini(&collected.output);
    buffer_fini(&collected.log);
    return exit_code != 0 ? exit_code : task_get_exit_code(&result);
}

static int print_result(fp_client *client, const fp_result *result, bool is_only_task,
                        struct output_writer *writer)
{
    int exit_code = 0;
    if (result->omitted_bytes > 0)
        exit_code = read_output(client, result->handle, false, print_chunk, writer);
    output_writer_write(writer, result->output);
    output_writer_write_stderr(writer, result->log);
    output_writer_end_task(writer);
    if (exit_code != 0 || result->state == FP_TASK_SUCCEEDED)
        return exit_code;
    output_writer_flush(writer);
    if (is_only_task)
        return task_report_exit(result->handle, result);
    task_report_failure(result->handle, result);
    return task_get_exit_code(result);
}

static int report_wait_timeout(fp_nanos timeout, const char *subject)
{
    char text[QUANTITY_TEXT_SIZE];
    print_error("--wait %s expired before %s finished; no task was cancelled",
                duration_format(timeout, text), subject);
    return EXIT_WAIT_TIMEOUT;
}

static int await_all(fp_client *client, const char *const *handles, size_t count, fp_nanos timeout,
                     bool is_json)
{
    fp_pipeline *pipeline;
    fp_error error;
    if (fp_pipeline_open(client, FP_PIPELINE_AWAIT, handles, count, timeout, &pipeline, &error) !=
        FP_OK)
        return report_error("%s", error.message);

    struct output_writer writer = {};
    int exit_code = 0;
    bool has_timed_out = false;
    for (size_t i = 0; i < count && !has_timed_out && writer.error == 0; i++) {
        if (!fp_pipeline_is_ready(pipeline)) {
            output_writer_flush(&writer);
            fflush(stdout);
        }
        const fp_task_details *task;
        fp_status status = fp_pipeline_next(pipeline, &task, &error);
        if (status == FP_OK) {
            keep_first_failure(&exit_code, is_json ? print_json(client, task)
                                                   : print_result(client, &task->info.result,
                                                                  count == 1, &writer));
            continue;
        }
        output_writer_flush(&writer);
        has_timed_out = status == FP_ETIMEDOUT && timeout != FP_FOREVER;
        keep_first_failure(&exit_code, has_timed_out ? report_wait_timeout(timeout, handles[i])
                                                     : report_handle_error(handles[i], &error));
    }
    fp_pipeline_free(pipeline);
    return output_writer_close(&writer, exit_code);
}

int command_await(fp_client *client, struct arguments *arguments)
{
    const struct string_list *handles = &arguments->handles.strings;
    fp_nanos timeout = arguments->options.wait_timeout;
    bool is_json = HAS_OPTION(arguments, JSON);
    if (!HAS_OPTION(arguments, ANY))
        return await_all(client, handles->items, handles->count, timeout, is_json);

    if (handles->count == 0)
        return report_error("--any needs at least one handle, and stdin had none");
    size_t index;
    fp_error error;
    fp_status status =
        fp_client_await_any(client, handles->items, handles->count, timeout, &index, &error);
    if (status == FP_ETIMEDOUT)
        return report_wait_timeout(timeout, "any task");
    if (status != FP_OK)
        return report_error("%s", error.message);
    return await_all(client, &handles->items[index], 1, FP_FOREVER, is_json);
}

int command_logs(fp_client *client, struct arguments *arguments)
{
    struct output_writer writer = {};
    int exit_code = read_output(client, arguments->handles.strings.items[0],
                                HAS_OPTION(arguments, FOLLOW), print_chunk, &writer);
    return output_writer_close(&writer, exit_code);
}
