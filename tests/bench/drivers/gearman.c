/* Gearman foreground jobs, through libgearman. */
#include <libgearman/gearman.h>
#include <string.h>

#include "driver.h"

typedef struct client {
    const bench_options *options;
    gearman_client_st *gearman;
    char *inputs; /* The library borrows each task's input until the task has run. */
} client;

static void require_success(gearman_return_t status)
{
    if (gearman_failed(status))
        bench_fail("Gearman: %s", gearman_strerror(status));
}

/* The library frees the result. */
static void *echo(gearman_job_st *job, void *, size_t *size, gearman_return_t *status)
{
    *status = GEARMAN_SUCCESS;
    return gearman_job_take_workload(job, size);
}

static void run_worker(const bench_options *options)
{
    gearman_worker_st *gearman = gearman_worker_create(nullptr);
    require_success(gearman_worker_add_server(gearman, "127.0.0.1", (in_port_t)options->port));
    require_success(gearman_worker_add_function(gearman, "echo", 0, echo, nullptr));
    bench_signal_ready();
    for (;;)
        require_success(gearman_worker_work(gearman));
}

static gearman_return_t on_result(gearman_task_st *task)
{
    bench_check_result(gearman_task_data(task), gearman_task_data_size(task));
    return GEARMAN_SUCCESS;
}

static void run_batches(void *state, long count)
{
    client *self = state;
    size_t size = self->options->size;
    while (count > 0) {
        for (long i = 0; i < self->options->window && count > 0; i++, count--) {
            char *input = memcpy(self->inputs + i * size, bench_next_input(), size);
            gearman_return_t status;
            gearman_client_add_task(self->gearman, nullptr, nullptr, "echo", nullptr, input, size,
                                    &status);
            require_success(status);
        }
        require_success(gearman_client_run_tasks(self->gearman));
    }
}

static client open_client(const bench_options *options)
{
    client self = {options, gearman_client_create(nullptr),
                   bench_allocate((size_t)options->window, options->size)};
    require_success(gearman_client_add_server(self.gearman, "127.0.0.1", (in_port_t)options->port));
    gearman_client_add_options(self.gearman, GEARMAN_CLIENT_FREE_TASKS);
    gearman_client_remove_options(self.gearman, GEARMAN_CLIENT_GENERATE_UNIQUE);
    gearman_client_set_complete_fn(self.gearman, on_result);
    return self;
}

static void run_round_trip(const bench_options *options)
{
    client self = open_client(options);
    bench_measure_latency(run_batches, &self);
}

static void run_pipelined(const bench_options *options)
{
    client self = open_client(options);
    bench_measure_rate(run_batches, &self);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {
        {"worker", run_worker}, {"round-trip", run_round_trip}, {"pipelined", run_pipelined}, {0}};
    return bench_main(argc, argv, modes);
}
