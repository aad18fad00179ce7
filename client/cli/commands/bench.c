/* bench: the latency and throughput of the servers, measured through the public client API. */
#include "base/buffer.h"
#include "commands/commands.h"
#include "commands/handle_loop.h"
#include "io/diagnostics.h"
#include "io/events.h"
#include "text/quantity.h"
#include "view/json.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static constexpr size_t MAX_WINDOW = 4096;
static constexpr size_t MAX_WINDOW_BYTES = 8 << 20;
static constexpr size_t MAX_STORED_BYTES = 64 << 20; /* avoids evicting other clients' results */
static constexpr size_t STORED_OVERHEAD = 128;       /* approximate bytes per task */

typedef fp_status start_fn(fp_client *client, const fp_task *task, fp_future **future,
                           fp_error *error);

struct bench {
    fp_client *client;
    fp_task task;
    fp_nanos duration;
    struct handle_list handles; /* of the stored tasks */
    fp_error error;             /* the first error */
};

static bool can_continue(const struct bench *bench)
{
    return bench->error.status == FP_OK && !events_get_signal();
}

static fp_future *start_task(struct bench *bench, start_fn *start)
{
    fp_future *future;
    return start(bench->client, &bench->task, &future, &bench->error) == FP_OK ? future : nullptr;
}

static void finish_task(struct bench *bench, fp_future *future)
{
    void *value;
    fp_status status = fp_future_get(future, FP_FOREVER, &value);
    const fp_result *result = value;
    fp_bytes input = bench->task.input;
    if (can_continue(bench) && status != FP_OK)
        fp_error_set(&bench->error, status, "%s", result->message);
    else if (can_continue(bench) && (result->output.len != input.len ||
                                     memcmp(result->output.data, input.data, input.len) != 0))
        fp_error_set(&bench->error, FP_EFAILED, "the result of echo differs from its input");

    if (*result->handle)
        check_memory(handle_list_append(&bench->handles, result->handle, nullptr) == FP_OK);
    fp_future_release(future);
}

static int compare_nanos(const void *left, const void *right)
{
    fp_nanos a = *(const fp_nanos *)left;
    fp_nanos b = *(const fp_nanos *)right;
    return (a > b) - (a < b);
}

static void measure_round_trips(struct bench *bench, fp_nanos *median, fp_nanos *p99)
{
    struct buffer samples = {};
    fp_nanos now = fp_now();
    fp_nanos end = now + bench->duration;
    do {
        fp_future *future = start_task(bench, fp_client_invoke);
        if (future)
            finish_task(bench, future);
        fp_nanos elapsed = fp_now() - now;
        now += elapsed;
        check_memory(buffer_append(&samples, &elapsed, sizeof elapsed));
    } while (now < end && can_continue(bench));

    fp_nanos *times = (fp_nanos *)samples.data;
    size_t count = samples.len / sizeof *times;
    qsort(times, count, sizeof *times, compare_nanos);
    *median = times[count / 2];
    *p99 = times[count * 99 / 100];
    buffer_fini(&samples);
}

static double measure_throughput(struct bench *bench, start_fn *start, size_t max_count)
{
    size_t window_size = MIN(MAX_WINDOW, MAX_WINDOW_BYTES / (bench->task.input.len + 1) + 2);
    fp_future **window = check_allocation(calloc(window_size, sizeof(fp_future *)));
    fp_nanos start_time = fp_now();
    size_t started_count = 0;
    size_t finished_count = 0;
    do {
        bool has_time_left = started_count == 0 || fp_now() - start_time < bench->duration;
        while (has_time_left && can_continue(bench) &&
               started_count < MIN(finished_count + window_size, max_count) &&
               (window[started_count % window_size] = start_task(bench, start)))
            started_count++;
        for (size_t batch_end = MIN(started_count, finished_count + window_size / 8 + 1);
             finished_count < batch_end; finished_count++)
            finish_task(bench, window[finished_count % window_size]);
    } while (finished_count < started_count);
    free(window);
    return (double)finished_count * FP_SECOND / (double)(fp_now() - start_time);
}

static int forget_stored_tasks(struct bench *bench)
{
    handle_list_finish(&bench->handles);
    return handle_loop_run(bench->client, FP_PIPELINE_FORGET, &bench->handles.strings, nullptr);
}

static int run_measurements(struct bench *bench, bool as_json)
{
    fp_nanos median;
    fp_nanos p99;
    size_t max_stored_count = MAX_STORED_BYTES / (2 * bench->task.input.len + STORED_OVERHEAD) + 1;
    measure_round_trips(bench, &median, &p99);
    double invoke_rate = measure_throughput(bench, fp_client_invoke, SIZE_MAX);
    double submit_rate = measure_throughput(bench, fp_client_submit, max_stored_count);
    if (events_get_signal())
        return EXIT_SIGNAL_BASE + events_get_signal();
    if (!can_continue(bench))
        return report_error("%s", bench->error.message);

    char text[2][QUANTITY_TEXT_SIZE];
    if (as_json) {
        json_print(check_allocation(json_pack(
            "{sIsfsfsIsI}", "size", (json_int_t)bench->task.input.len, "round_trip_us",
            (double)median / FP_MICROSECOND, "round_trip_p99_us", (double)p99 / FP_MICROSECOND,
            "invoke_per_s", (json_int_t)invoke_rate, "submit_per_s", (json_int_t)submit_rate)));
    } else {
        printf("round trip, one at a time  %s median, %s p99\n",
               duration_format_short(median, text[0]), duration_format_short(p99, text[1]));
        printf("invoke, pipelined          %s/s\n", count_format_short(invoke_rate, text[0]));
        printf("submit to result, durable  %s/s\n", count_format_short(submit_rate, text[0]));
    }
    fflush(stdout);
    return 0;
}

int command_bench(fp_client *client, struct arguments *arguments)
{
    const struct options *options = &arguments->options;
    size_t max_payload = fp_client_get_max_payload(client);
    char text[QUANTITY_TEXT_SIZE];
    if (options->size > max_payload)
        return report_error("--size %s exceeds the server's --max-payload (%s)",
                            options->values[OPTION_SIZE], size_format(max_payload, text));

    fp_error error;
    if (events_init(&error) != FP_OK)
        return report_error("%s", error.message);

    void *input = check_allocation(malloc(options->size + 1));
    randombytes_buf(input, options->size);
    struct bench bench = {
        .client = client,
        .task = {.function = "echo",
                 .input = {input, options->size},
                 .pool = options->task.pool,
                 .wait_for_room = true},
        .duration = options->duration,
    };
    int exit_code = run_measurements(&bench, HAS_OPTION(arguments, JSON));
    if (bench.error.status != FP_EUNAVAILABLE)
        keep_first_failure(&exit_code, forget_stored_tasks(&bench));
    handle_list_fini(&bench.handles);
    free(input);
    return exit_code;
}
