/* map: one invoked task for each line of stdin.
 *
 * The main thread owns all state. The library's threads only push completed items to `completions`
 * and wake it. An item is in `pending`, in input order, from when its line is read until its result
 * is printed. The send window bounds the items in flight, and MAX_PENDING_BYTES and
 * MAX_REORDERED_COUNT bound the finished items that wait for an earlier one. */
#include "base/container_of.h"
#include "base/inbox.h"
#include "commands/commands.h"
#include "io/diagnostics.h"
#include "io/events.h"
#include "io/line_reader.h"
#include "io/output_writer.h"
#include "io/task_exit.h"
#include "template/task_template.h"
#include "text/escape.h"
#include "view/progress_bar.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

static constexpr size_t MAX_PENDING_BYTES = 64 << 20;
static constexpr size_t MAX_REORDERED_COUNT = 32768;
static constexpr size_t MAX_KEPT_CAPACITY = 1024; /* of a free item's buffer */
static constexpr size_t READ_AHEAD = 4 << 20;     /* to estimate the total for the progress bar */
static constexpr fp_nanos MAX_BATCH_DELAY = FP_MILLISECOND; /* of a result, for batching */
static constexpr size_t CACHE_LINE = 64;

/* Aligned, so that the library's threads share no cache line with the main thread's state. */
struct completion_queue {
    alignas(CACHE_LINE) struct inbox inbox;
    atomic_size_t push_count;
    atomic_size_t wake_threshold; /* the value of `push_count` that wakes the main thread */
};

struct map_item {
    struct map_item *prev, *next; /* in `pending`; `next` also links `free_items` */
    struct inbox_link completion_link;
    struct completion_queue *completions;
    fp_future *future; /* nullptr if the task was not sent */
    uint64_t line_number;
    uint64_t sequence_number; /* like `line_number`, but without blank lines */
    struct buffer text;
    size_t bytes; /* its part of `pending_bytes` */
    uint32_t resend_count;
    bool is_finished;
};

struct map_job {
    struct completion_queue completions;
    fp_client *client;
    fp_task_limits limits;
    struct task_template template;
    fp_window *window; /* nullptr with --jobs */
    size_t window_size;
    struct line_reader reader;
    struct output_writer output;
    struct progress_bar progress;

    struct map_item *pending;
    struct map_item *free_items;
    size_t pending_bytes;
    size_t in_flight_count; /* unfinished items in `pending` */
    size_t reordered_count; /* finished items in `pending` */
    size_t collected_count; /* items ever taken from `completions` */
    uint64_t started_count;
    uint64_t retired_count;
    uint64_t failed_count;

    fp_status stop_cause; /* unless it is FP_OK, no more items are started */
    bool is_disconnected; /* a connection was lost, and no server has responded since */
    bool is_cancelling;
    bool is_unordered;
};

static void push_completion(fp_future *, void *context)
{
    struct map_item *item = context;
    struct completion_queue *completions = item->completions;
    inbox_push(&completions->inbox, &item->completion_link);
    if (++completions->push_count >= completions->wake_threshold)
        events_wake();
}

/* Orders a message on stderr after the output so far. */
static void prepare_message(struct map_job *job)
{
    progress_bar_hide(&job->progress);
    output_writer_flush(&job->output);
}

static void stop_starting(struct map_job *job, fp_status cause, const char *message)
{
    if (job->stop_cause != FP_OK)
        return;
    job->stop_cause = cause;
    prepare_message(job);
    print_error("%s", message);
}

/* Whether `status` is independent of the item, so that every other item would fail with it too. */
static bool is_permanent_error(fp_status status)
{
    return status == FP_EINVAL || status == FP_ENOTFOUND || status == FP_EEXPIRED ||
           status == FP_EDENIED || status == FP_EUNAUTHENTICATED || status == FP_ESHUTDOWN ||
           status == FP_EPROTOCOL;
}

static fp_bytes get_item_text(const struct map_item *item)
{
    return (fp_bytes){item->text.data, item->text.len};
}

static void report_failure(struct map_job *job, const struct map_item *item, fp_status status,
                           const fp_result *result)
{
    job->failed_count++;
    /* If no item has succeeded, the error is in the task and not in a line. */
    if (is_permanent_error(status) && job->failed_count > job->retired_count) {
        stop_starting(job, status, result->message);
        return;
    }
    char escaped[48];
    char subject[128];
    snprintf(subject, sizeof subject, "%s %" PRIu64 " (%s)",
             job->reader.null_separated ? "item" : "line", item->line_number,
             escape_bytes(item->text.data, item->text.len, escaped, sizeof escaped));
    prepare_message(job);
    task_report_failure(subject, result);
    if (is_permanent_error(status))
        stop_starting(job, status,
                      "starting no more items, since they would fail with the same error");
}

static void print_result(struct map_job *job, const struct map_item *item)
{
    void *value;
    fp_status status = fp_future_get(item->future, 0, &value);
    const fp_result *result = value;
    if (job->progress.is_visible &&
        (result->log.len > 0 || output_writer_is_terminal(&job->output)))
        progress_bar_hide(&job->progress);
    output_writer_write(&job->output, result->output);
    bool ends_line = status == FP_OK && !job->template.task.argv;
    if (ends_line && (result->output.len == 0 || job->output.is_mid_line))
        output_writer_write(&job->output, (fp_bytes){"\n", 1});
    else
        output_writer_end_task(&job->output);
    output_writer_write_stderr(&job->output, result->log);
    if (status != FP_OK)
        report_failure(job, item, status, result);
}

static void retire_item(struct map_job *job, struct map_item *item)
{
    if (item->future && !job->is_cancelling && !events_get_signal())
        print_result(job, item);
    assert(item->is_finished);
    job->retired_count++;
    job->reordered_count--;
    job->pending_bytes -= item->bytes;
    fp_future_release(item->future);
    if (item->text.capacity > MAX_KEPT_CAPACITY)
        buffer_fini(&item->text);
    DL_DELETE(job->pending, item);
    LL_PREPEND(job->free_items, item);
}

static void finish_item(struct map_job *job, struct map_item *item)
{
    assert(!item->is_finished && job->in_flight_count > 0);
    item->is_finished = true;
    job->in_flight_count--;
    job->reordered_count++;
    if (job->is_unordered)
        retire_item(job, item);
    while (job->pending && job->pending->is_finished)
        retire_item(job, job->pending);
}

static void fail_item(struct map_job *job, struct map_item *item, fp_status status,
                      const char *message)
{
    item->future = nullptr;
    report_failure(job, item, status, &(fp_result){.message = message});
    finish_item(job, item);
}

static void invoke_item(struct map_job *job, struct map_item *item)
{
    fp_error error;
    if (task_template_expand(&job->template, get_item_text(item), item->sequence_number, &error) !=
        FP_OK)
        fail_item(job, item, FP_EFAILED, error.message);
    else if (fp_client_invoke_limited(job->client, &job->template.task, &job->limits, &item->future,
                                      &error) == FP_OK)
        check_memory(fp_future_on_done(item->future, push_completion, item) == FP_OK);
    else
        fail_item(job, item, error.status, error.message);
}

static void start_item(struct map_job *job, const struct line *line)
{
    struct map_item *item = job->free_items;
    if (item)
        job->free_items = item->next;
    else
        item = check_allocation(calloc(1, sizeof *item));
    *item = (struct map_item){.completions = &job->completions,
                              .line_number = line->number,
                              .sequence_number = ++job->started_count,
                              .text = item->text,
                              .bytes = line->text.len};
    item->text.len = 0;
    check_memory(buffer_append(&item->text, line->text.data, line->text.len));
    DL_APPEND(job->pending, item);
    job->pending_bytes += item->bytes;
    job->in_flight_count++;
    if (line->error)
        fail_item(job, item, FP_EFAILED, line->error);
    else
        invoke_item(job, item);
}

/* Waits for a server, up to the reconnect limit. Otherwise each remaining item would wait that long
 * in turn. While this blocks no server is connected, so a signal has no task to cancel. */
static void wait_for_reconnection(struct map_job *job)
{
    output_writer_flush(&job->output);
    fp_error error;
    events_set_signals_fatal(true);
    fp_status status = events_get_signal() ? FP_OK : fp_client_wait_for_server(job->client, &error);
    events_set_signals_fatal(false);
    job->is_disconnected = false;
    if (status != FP_OK)
        stop_starting(job, status, error.message);
}

static bool can_start(const struct map_job *job)
{
    return job->stop_cause == FP_OK && !job->is_cancelling && !events_get_signal() &&
           !job->output.error;
}

static bool has_capacity(const struct map_job *job)
{
    return job->in_flight_count < job->window_size && job->pending_bytes < MAX_PENDING_BYTES &&
           job->reordered_count < MAX_REORDERED_COUNT;
}

/* Starts items up to the window size. Returns whether it needs more input. */
static bool start_items(struct map_job *job)
{
    if (job->is_disconnected && can_start(job) && line_reader_has_more(&job->reader))
        wait_for_reconnection(job);
    for (struct line line; can_start(job) && has_capacity(job); start_item(job, &line))
        if (!line_reader_next(&job->reader, &line))
            return true;
    return false;
}

/* Applies --retries to a task whose connection was lost; the server retries other failures. */
static bool try_resend(struct map_job *job, struct map_item *item)
{
    if (fp_future_failure(item->future) != FP_EUNAVAILABLE)
        return false;
    job->is_disconnected = true;
    if (item->resend_count >= job->template.task.retries || !can_start(job))
        return false;
    item->resend_count++;
    fp_future_release(item->future);
    invoke_item(job, item);
    return true;
}

/* Returns the number of completions processed. */
static size_t collect_completions(struct map_job *job)
{
    size_t task_count = 0;
    size_t bytes = 0;
    for (struct inbox_link *link = inbox_take_all(&job->completions.inbox); link; task_count++) {
        struct map_item *item = CONTAINER_OF(link, struct map_item, completion_link);
        link = link->next;
        if (try_resend(job, item))
            continue;
        const fp_result *result = fp_remote_result(item->future);
        size_t size = result->output.len + result->log.len;
        item->bytes += size;
        job->pending_bytes += size;
        bytes += size;
        finish_item(job, item);
    }
    job->collected_count += task_count;
    if (job->window)
        job->window_size = fp_window_update(job->window, task_count, bytes);
    return task_count;
}

/* Cancels the newest first, so that no queued task starts on a thread that a cancellation freed. */
static void cancel_all(struct map_job *job)
{
    job->is_cancelling = true;
    for (struct map_item *item = job->pending ? job->pending->prev : nullptr; item;
         item = item == job->pending ? nullptr : item->prev)
        if (!item->is_finished)
            fp_future_cancel(item->future, true);
}

static void show_progress(struct map_job *job)
{
    if (!job->progress.is_enabled || fp_now() < job->progress.next_draw_time)
        return;
    uint64_t remaining_count = 0;
    uint64_t finished_count = job->retired_count + job->reordered_count;
    bool is_total_known = line_reader_estimate_remaining(&job->reader, &remaining_count);
    progress_bar_update(&job->progress, finished_count, job->failed_count,
                        is_total_known ? finished_count + job->in_flight_count + remaining_count
                                       : 0);
}

/* If `is_streaming`, sleeps until a quarter of the items in flight have completed, because one
 * wake-up for each would cost more than a short task. */
static void wait_and_read(struct map_job *job, bool needs_input, bool is_streaming)
{
    struct line_reader *reader = &job->reader;
    needs_input |= reader->counts_lines && reader->buffer.len - reader->read_position < READ_AHEAD;
    needs_input &= !reader->at_eof && can_start(job);
    size_t batch_size = is_streaming ? MAX(job->in_flight_count / 4, 1) : 1;
    fp_nanos deadline =
        batch_size > 1 ? fp_deadline(MAX_BATCH_DELAY) : job->progress.next_draw_time;
    job->completions.wake_threshold = job->collected_count + batch_size;
    if (job->completions.push_count >= job->collected_count + batch_size)
        deadline = 0;

    bool is_readable = false;
    if (deadline != 0 || needs_input) {
        output_writer_flush(&job->output);
        show_progress(job);
        is_readable = job->output.error == 0 || job->is_cancelling
                          ? events_wait(needs_input, deadline)
                          : false;
    }
    job->completions.wake_threshold = SIZE_MAX;
    fp_error error;
    if (is_readable && line_reader_fill(reader, &error) != FP_OK)
        stop_starting(job, error.status, error.message);
}

static void run_items(struct map_job *job)
{
    for (;;) {
        bool is_streaming = collect_completions(job) > 0;
        bool needs_input = start_items(job);
        if ((events_get_signal() || job->output.error) && !job->is_cancelling)
            cancel_all(job);
        if (job->in_flight_count == 0 && (!can_start(job) || !line_reader_has_more(&job->reader)))
            return;
        wait_and_read(job, needs_input, is_streaming);
    }
}

static int finish_job(struct map_job *job)
{
    progress_bar_hide(&job->progress);
    int exit_code = output_writer_close(&job->output, 0);
    if (exit_code != 0)
        return exit_code;
    if (events_get_signal())
        return EXIT_CANCELLED;
    if (job->stop_cause != FP_OK && job->retired_count > job->failed_count)
        return report_error("stopped early; no line after line %" PRIu64 " was run",
                            job->reader.line_number);
    if (job->stop_cause != FP_OK)
        return EXIT_CLIENT_ERROR;
    if (job->failed_count == 0)
        return 0;
    print_error("%" PRIu64 " of %" PRIu64 " items failed", job->failed_count, job->retired_count);
    return EXIT_ITEMS_FAILED;
}

static fp_status init_template(struct task_template *template, const struct options *options,
                               fp_error *error)
{
    fp_task pattern = options->task;
    pattern.wait_for_room = true;
    return task_template_init(template, &pattern, options->values[OPTION_PLACEHOLDER],
                              options->values[OPTION_COLSEP], error);
}

int command_map_validate(const struct arguments *arguments)
{
    const fp_task *task = &arguments->options.task;
    if (task->input.len == 1 && *(const char *)task->input.data == '-')
        return report_error("map always reads its items from stdin; omit the INPUT '-'");
    struct task_template template;
    fp_error error;
    fp_status status = init_template(&template, &arguments->options, &error);
    task_template_fini(&template);
    return report_status(status, &error);
}

int command_map(fp_client *client, struct arguments *arguments)
{
    struct map_job job = {
        .completions.wake_threshold = SIZE_MAX,
        .client = client,
        .is_unordered = HAS_OPTION(arguments, UNORDERED),
        .limits = arguments->options.limits,
        .window_size = (size_t)arguments->options.jobs,
        .reader = {.null_separated = HAS_OPTION(arguments, NULL),
                   .max_length = fp_client_get_max_payload(client),
                   .limit_name = "the server's --max-payload"},
    };
    fp_error error;
    fp_status status = init_template(&job.template, &arguments->options, &error);
    if (status == FP_OK && !HAS_OPTION(arguments, JOBS))
        status = fp_window_open(client, &(fp_window_options){.pool = arguments->options.task.pool},
                                &job.window, &error);
    if (status == FP_OK)
        status = events_init(&error);
    if (status != FP_OK) {
        fp_window_free(job.window);
        task_template_fini(&job.template);
        return report_error("%s", error.message);
    }
    bool is_interactive = isatty(STDIN_FILENO);
    if (is_interactive)
        print_error("reading items from the terminal; end with Ctrl-D");
    progress_bar_init(&job.progress, !HAS_OPTION(arguments, NO_PROGRESS) && !is_interactive);
    job.reader.counts_lines = job.progress.is_enabled;

    run_items(&job);

    int exit_code = finish_job(&job);
    fp_client_close(client); /* the last callback may still be using `completions` */
    for (struct map_item *item = job.free_items, *next; item; item = next) {
        next = item->next;
        buffer_fini(&item->text);
        free(item);
    }
    fp_window_free(job.window);
    task_template_fini(&job.template);
    line_reader_fini(&job.reader);
    return exit_code;
}
