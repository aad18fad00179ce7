/* farpool through the ordinary one-task calls of the C library. */
#include "driver.h"

#include <farpool/client.h>

#include <stdlib.h>

typedef fp_status start_fn(fp_client *client, const fp_task *task, fp_future **future,
                           fp_error *error);

typedef struct client_state {
    const bench_options *options;
    start_fn *start;
    fp_client **clients;
    fp_future **window;
} client_state;

static fp_future *start_task(const client_state *state, long index)
{
    const bench_options *options = state->options;
    fp_task task = {.function = options->function,
                    .input = {bench_next_input(), options->size},
                    .wait_for_room = true};
    fp_future *future;
    fp_error error;
    if (state->start(state->clients[index % options->connections], &task, &future, &error) != FP_OK)
        bench_fail("%s", error.message);
    return future;
}

static void finish_task(fp_future *future)
{
    void *value;
    fp_status status = fp_future_get(future, FP_FOREVER, &value);
    const fp_result *result = value;
    if (status != FP_OK)
        bench_fail("%s", result->message);
    bench_check_result(result->output.data, result->output.len);
    fp_future_release(future);
}

static void run_tasks(void *arg, long count)
{
    const client_state *state = arg;
    long size = count < state->options->window ? count : state->options->window;
    for (long i = 0, slot = 0; i < count + size; i++, slot = slot + 1 == size ? 0 : slot + 1) {
        if (i >= size)
            finish_task(state->window[slot]);
        if (i < count)
            state->window[slot] = start_task(state, i);
    }
}

static void measure(const bench_options *options, start_fn *start,
                    void (*timer)(bench_work *work, void *state))
{
    client_state state = {options, start, bench_allocate(options->connections, sizeof(fp_client *)),
                          bench_allocate(options->window, sizeof(fp_future *))};
    for (long i = 0; i < options->connections; i++) {
        fp_error error;
        if (fp_client_open(nullptr, &state.clients[i], &error) != FP_OK)
            bench_fail("%s", error.message);
    }
    timer(run_tasks, &state);
    for (long i = 0; i < options->connections; i++)
        fp_client_free(state.clients[i]);
    free(state.clients);
    free(state.window);
}

static void run_round_trip(const bench_options *options)
{
    measure(options, fp_client_invoke, bench_measure_latency);
}

static void run_invoke(const bench_options *options)
{
    measure(options, fp_client_invoke, bench_measure_rate);
}

static void run_submit(const bench_options *options)
{
    measure(options, fp_client_submit, bench_measure_rate);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {
        {"round-trip", run_round_trip}, {"invoke", run_invoke}, {"submit", run_submit}, {0}};
    return bench_main(argc, argv, modes);
}
