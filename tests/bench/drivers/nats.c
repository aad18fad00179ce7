/* NATS request/reply, and a JetStream work queue whose results return over plain NATS. */
#include <nats/nats.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "driver.h"

static constexpr int TIMEOUT_MS = 30000;
static constexpr int FETCH_BATCH = 1000;

typedef struct client {
    const bench_options *options;
    natsConnection *connection;
    jsCtx *jetstream; /* nullptr for request/reply. */
    pthread_mutex_t lock;
    pthread_cond_t progress;
    long received_count, expected_count;
} client;

static void require_success(natsStatus status)
{
    if (status != NATS_OK)
        bench_fail("NATS: %s (%s)", natsStatus_GetText(status), nats_GetLastError(nullptr));
}

/* A window of one writes at once, for latency. Otherwise the library batches its writes. */
static natsConnection *open_client(const bench_options *options)
{
    char url[64];
    snprintf(url, sizeof url, "nats://127.0.0.1:%d", options->port);
    natsOptions *settings;
    natsConnection *connection;
    require_success(natsOptions_Create(&settings));
    require_success(natsOptions_SetURL(settings, url));
    require_success(natsOptions_SetSendAsap(settings, options->window == 1));
    require_success(natsOptions_SetMaxPendingMsgs(settings, 1 << 20));
    require_success(natsConnection_Connect(&connection, settings));
    natsOptions_Destroy(settings);
    return connection;
}

static void echo(natsConnection *connection, const char *subject, natsMsg *task)
{
    require_success(natsConnection_Publish(connection, subject, natsMsg_GetData(task),
                                           natsMsg_GetDataLength(task)));
}

static void on_task(natsConnection *connection, natsSubscription *, natsMsg *task, void *)
{
    echo(connection, natsMsg_GetReply(task), task);
    natsMsg_Destroy(task);
}

static void run_worker(const bench_options *options)
{
    natsConnection *connection = open_client(options);
    natsSubscription *tasks;
    require_success(
        natsConnection_QueueSubscribe(&tasks, connection, "tasks", "workers", on_task, nullptr));
    require_success(natsConnection_Flush(connection));
    bench_signal_ready();
    pause();
}

static void run_jetstream_worker(const bench_options *options)
{
    natsConnection *connection = open_client(options);
    jsCtx *jetstream;
    require_success(natsConnection_JetStream(&jetstream, connection, nullptr));

    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.Name = "TASKS";
    stream.Subjects = (const char *[]){"tasks"};
    stream.SubjectsLen = 1;
    stream.Storage = js_FileStorage;
    require_success(js_AddStream(nullptr, jetstream, &stream, nullptr, nullptr));

    jsSubOptions consumer;
    jsSubOptions_Init(&consumer);
    consumer.Config.MaxAckPending = 1 << 20;
    natsSubscription *tasks;
    require_success(
        js_PullSubscribe(&tasks, jetstream, "tasks", "workers", nullptr, &consumer, nullptr));
    bench_signal_ready();

    for (;;) {
        natsMsgList batch;
        natsStatus status = natsSubscription_Fetch(&batch, tasks, FETCH_BATCH, TIMEOUT_MS, nullptr);
        if (status == NATS_TIMEOUT)
            continue;
        require_success(status);
        for (int i = 0; i < batch.Count; i++) {
            echo(connection, "results", batch.Msgs[i]);
            require_success(natsMsg_Ack(batch.Msgs[i], nullptr));
        }
        natsMsgList_Destroy(&batch);
    }
}

static void on_result(natsConnection *, natsSubscription *, natsMsg *result, void *state)
{
    client *self = state;
    bench_check_result(natsMsg_GetData(result), (size_t)natsMsg_GetDataLength(result));
    natsMsg_Destroy(result);
    pthread_mutex_lock(&self->lock);
    if (++self->received_count == self->expected_count)
        pthread_cond_signal(&self->progress);
    pthread_mutex_unlock(&self->lock);
}

static void wait_for_results(client *self, long count)
{
    pthread_mutex_lock(&self->lock);
    self->expected_count = count;
    while (self->received_count < count)
        pthread_cond_wait(&self->progress, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void send_many(void *state, long count)
{
    client *self = state;
    int size = (int)self->options->size;
    long window = self->options->window, step = window / 4 + 1;
    self->received_count = 0;
    for (long sent = 0; sent < count; sent++) {
        if (sent % step == 0)
            wait_for_results(self, sent + step - window);
        if (self->jetstream != nullptr)
            require_success(
                js_PublishAsync(self->jetstream, "tasks", bench_next_input(), size, nullptr));
        else
            require_success(natsConnection_PublishRequest(self->connection, "tasks", "results",
                                                          bench_next_input(), size));
    }
    wait_for_results(self, count);
}

static void send_one(void *state, long)
{
    client *self = state;
    natsMsg *result;
    require_success(natsConnection_Request(&result, self->connection, "tasks", bench_next_input(),
                                           (int)self->options->size, TIMEOUT_MS));
    bench_check_result(natsMsg_GetData(result), (size_t)natsMsg_GetDataLength(result));
    natsMsg_Destroy(result);
}

static void run_round_trip(const bench_options *options)
{
    client self = {.options = options, .connection = open_client(options)};
    bench_measure_latency(send_one, &self);
}

static void stream_tasks(const bench_options *options, bool stored)
{
    client self = {.options = options,
                   .connection = open_client(options),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .progress = PTHREAD_COND_INITIALIZER};
    if (stored)
        require_success(natsConnection_JetStream(&self.jetstream, self.connection, nullptr));
    natsSubscription *results;
    require_success(
        natsConnection_Subscribe(&results, self.connection, "results", on_result, &self));
    bench_measure_rate(send_many, &self);
}

static void run_pipelined(const bench_options *options)
{
    stream_tasks(options, false);
}

static void run_jetstream(const bench_options *options)
{
    stream_tasks(options, true);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {
        {"worker", run_worker},       {"round-trip", run_round_trip},
        {"pipelined", run_pipelined}, {"jetstream-worker", run_jetstream_worker},
        {"jetstream", run_jetstream}, {0},
    };
    return bench_main(argc, argv, modes);
}
