/* status, cancel and forget: one request for each handle. */
#include "commands/commands.h"
#include "commands/handle_loop.h"
#include "text/escape.h"
#include "view/json.h"
#include "view/task_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Prints NAME="TEXT", escaped and truncated. Programs use --json. */
static void print_quoted(const char *name, const void *data, size_t length)
{
    char escaped[2 * TASK_TEXT_SIZE];
    printf(" %s=\"", name);
    for (const char *c = escape_bytes(data, length, escaped, sizeof escaped); *c; c++) {
        if (*c == '"')
            putchar_unlocked('\\');
        putchar_unlocked(*c);
    }
    putchar_unlocked('"');
}

static void print_status_line(const fp_task_details *details, bool has_output)
{
    const fp_task_info *task = &details->info;
    const fp_result *result = &task->result;
    bool is_final = result->state >= FP_TASK_SUCCEEDED;
    char text[TASK_TEXT_SIZE];
    printf("%s %s", ESCAPED(result->handle), fp_task_state_name(result->state));
    if (result->reason != FP_TASK_REASON_NONE)
        printf(" %sreason=%s", is_final ? "" : "last_", fp_task_reason_name(result->reason));
    if (*task->pool)
        printf(" pool=%s", ESCAPED(task->pool));
    printf(" attempts=%" PRIu32, result->attempts);
    if (*task_format_run_time(result, text))
        printf(" time=%s", text);
    if (details->peak_memory_bytes > 0)
        printf(" cpu=%s peak_memory=%.1fMiB",
               duration_format_short(
                   (fp_nanos)MIN(details->cpu_us, (uint64_t)DURATION_MAX / FP_MICROSECOND) *
                       FP_MICROSECOND,
                   text),
               (double)details->peak_memory_bytes / (1 << 20));
    if (result->state == FP_TASK_SCHEDULED && task->due_us != 0)
        printf(" due_in=%s", duration_format_short(MAX(0, get_time_until(task->due_us)), text));
    if (task->progress > 0 && !is_final)
        printf(" progress=%.0f%%", 100 * task->progress);
    if (task->runs > 0)
        printf(" runs=%" PRIu64 " failures=%" PRIu64, task->runs, task->failures);
    if (*task_describe(task, text))
        print_quoted("task", text, strlen(text));
    if (has_output)
        print_quoted("output", result->output.data, result->output.len);
    if (*result->message)
        print_quoted("message", result->message, strlen(result->message));
    putchar('\n');
}

static void print_status_json(const fp_task_details *task, bool has_output)
{
    json_t *object = json_from_task(task);
    if (has_output)
        json_set_bytes(object, "output", task->info.result.output);
    json_print(object);
}

/* A periodic task cannot be awaited, so it is polled again for the output of its latest run. */
static void print_status(fp_client *client, const fp_task_details *task,
                         void (*print)(const fp_task_details *task, bool has_output))
{
    fp_pipeline *pipeline = nullptr;
    const fp_task_details *latest;
    if (task->info.runs > 0 &&
        fp_pipeline_open(client, FP_PIPELINE_POLL_OUTPUT, &task->info.result.handle, 1, FP_FOREVER,
                         &pipeline, nullptr) == FP_OK &&
        fp_pipeline_next(pipeline, &latest, nullptr) == FP_OK)
        print(latest, latest->info.result.omitted_bytes == 0);
    else
        print(task, false);
    fp_pipeline_free(pipeline);
}

static void print_status_as_text(fp_client *client, const fp_task_details *task)
{
    print_status(client, task, print_status_line);
}

static void print_status_as_json(fp_client *client, const fp_task_details *task)
{
    print_status(client, task, print_status_json);
}

int command_status(fp_client *client, struct arguments *arguments)
{
    return handle_loop_run(client, FP_PIPELINE_POLL, &arguments->handles.strings,
                           HAS_OPTION(arguments, JSON) ? print_status_as_json
                                                       : print_status_as_text);
}

static void print_state_as_text(fp_client *, const fp_task_details *task)
{
    printf("%s %s\n", ESCAPED(task->info.result.handle),
           fp_task_state_name(task->info.result.state));
}

static void print_state_as_json(fp_client *, const fp_task_details *task)
{
    json_print(json_from_task(task));
}

int command_cancel(fp_client *client, struct arguments *arguments)
{
    fp_pipeline_operation operation =
        HAS_OPTION(arguments, NO_INTERRUPT) ? FP_PIPELINE_CANCEL_NO_INTERRUPT : FP_PIPELINE_CANCEL;
    return handle_loop_run(client, operation, &arguments->handles.strings,
                           HAS_OPTION(arguments, JSON) ? print_state_as_json : print_state_as_text);
}

int command_forget(fp_client *client, struct arguments *arguments)
{
    return handle_loop_run(client, FP_PIPELINE_FORGET, &arguments->handles.strings, nullptr);
}
