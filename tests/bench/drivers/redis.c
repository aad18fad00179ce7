/* A reliable queue on Redis, with each result kept under its task's own key.
 *
 * A worker moves a task from `tasks` to `running`. Then it stores the result, takes the task off
 * `running` and puts its id on `done`. The client pops ids and reads their results.
 *
 * Both sides pipeline `window` tasks at a time. The plain modes send each task's commands by
 * themselves, as a queue library does. The bulk modes merge a batch into one command wherever
 * Redis has a form with many keys, which the caller has to arrange. */
#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* A command under construction, which is sent once for each task or once for the batch. */
typedef struct session {
    const bench_options *options;
    redisContext *redis;
    bool bulk;
    long unread; /* Replies requested but not yet read. */
    int argument_count;
    const char **argument;
    size_t *argument_size;
} session;

static session open_client(const bench_options *options, bool bulk)
{
    size_t max_arguments = 2 * (size_t)options->window + 2;
    session self = {.options = options,
                    .redis = redisConnect("127.0.0.1", options->port),
                    .bulk = bulk,
                    .argument = bench_allocate(max_arguments, sizeof(char *)),
                    .argument_size = bench_allocate(max_arguments, sizeof(size_t))};
    if (self.redis == nullptr || self.redis->err != 0)
        bench_fail("cannot connect to Redis");
    return self;
}

static void add_argument(session *self, const char *argument, size_t size)
{
    self->argument[self->argument_count] = argument;
    self->argument_size[self->argument_count++] = size;
}

static void add_text(session *self, const char *text)
{
    add_argument(self, text, strlen(text));
}

static void end_command(session *self)
{
    redisAppendCommandArgv(self->redis, self->argument_count, self->argument, self->argument_size);
    self->argument_count = 0;
    self->unread++;
}

static void send_command(session *self, const char *const *argv)
{
    while (*argv != nullptr)
        add_text(self, *argv++);
    end_command(self);
}
#define SEND(self, ...) send_command(self, (const char *[]){__VA_ARGS__, nullptr})

enum {
    WITH_ID = 1,
    WITH_BODY = 2
};

/* Sends `verb`, `key` unless it is nullptr, and the chosen parts of each task. */
static void send_for_each(session *self, const char *verb, const char *key, int parts,
                          char *const *tasks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (self->argument_count == 0) {
            add_text(self, verb);
            if (key != nullptr)
                add_text(self, key);
        }
        if (parts & WITH_ID)
            add_argument(self, tasks[i], BENCH_ID_SIZE);
        if (parts & WITH_BODY)
            add_argument(self, tasks[i], self->options->size);
        if (!self->bulk || i + 1 == count)
            end_command(self);
    }
}

static redisReply *read_reply(session *self)
{
    redisReply *reply;
    if (redisGetReply(self->redis, (void **)&reply) != REDIS_OK)
        bench_fail("Redis: %s", self->redis->errstr);
    if (reply->type == REDIS_REPLY_ERROR)
        bench_fail("Redis: %s", reply->str);
    self->unread--;
    return reply;
}

static void skip_replies(session *self, long keep)
{
    while (self->unread > keep)
        freeReplyObject(read_reply(self));
}

static void serve(const bench_options *options, bool bulk)
{
    session self = open_client(options, bulk);
    char **tasks = bench_allocate((size_t)options->window, sizeof *tasks);
    bench_signal_ready();
    for (;;) {
        SEND(&self, "BLMOVE", "tasks", "running", "LEFT", "RIGHT", "0");
        for (long i = 1; i < options->window; i++)
            SEND(&self, "LMOVE", "tasks", "running", "LEFT", "RIGHT");
        skip_replies(&self, options->window);

        size_t count = 0;
        while (self.unread > 0) {
            redisReply *reply = read_reply(&self);
            if (reply->type == REDIS_REPLY_STRING) {
                tasks[count++] = reply->str;
                reply->str = nullptr;
            }
            freeReplyObject(reply);
        }

        send_for_each(&self, bulk ? "MSET" : "SET", nullptr, WITH_ID | WITH_BODY, tasks, count);
        send_for_each(&self, "RPUSH", "done", WITH_ID, tasks, count);
        if (bulk)
            SEND(&self, "DEL", "running");
        for (size_t i = 0; i < count; i++) {
            if (!bulk)
                SEND(&self, "LREM", "running", "1", tasks[i]);
            free(tasks[i]);
        }
    }
}

/* Waits for at least one task to finish, checks the results and returns their count. */
static long collect_results(session *self, char **ids)
{
    redisAppendCommand(self->redis, "BLMPOP 30 1 done LEFT COUNT %ld", self->options->window);
    self->unread++;
    skip_replies(self, 1);
    redisReply *popped = read_reply(self);
    if (popped->type != REDIS_REPLY_ARRAY)
        bench_fail("no result came from the Redis worker");
    size_t count = popped->element[1]->elements;
    for (size_t i = 0; i < count; i++)
        ids[i] = popped->element[1]->element[i]->str;
    send_for_each(self, "MGET", nullptr, WITH_ID, ids, count);
    freeReplyObject(popped);

    while (self->unread > 0) {
        redisReply *results = read_reply(self);
        for (size_t i = 0; i < results->elements; i++)
            bench_check_result(results->element[i]->str, results->element[i]->len);
        freeReplyObject(results);
    }
    return (long)count;
}

/* Keeps two batches in flight, so that the worker never waits for the client. */
static void run_tasks(void *state, long count)
{
    session *self = state;
    size_t size = self->options->size;
    long window = self->options->window;
    char *inputs = bench_allocate((size_t)window, size);
    char **batch = bench_allocate((size_t)window, sizeof *batch);
    for (long sent = 0, finished = 0; finished < count; finished += collect_results(self, batch)) {
        while (sent < count && sent - finished <= window) {
            long i = 0;
            for (; i < window && sent < count; i++, sent++)
                batch[i] = memcpy(inputs + i * size, bench_next_input(), size);
            send_for_each(self, "RPUSH", "tasks", WITH_BODY, batch, (size_t)i);
        }
    }
    free(batch);
    free(inputs);
}

static void measure(const bench_options *options, bool bulk)
{
    session self = open_client(options, bulk);
    bench_measure_rate(run_tasks, &self);
    free(self.argument);
    free(self.argument_size);
}

static void run_worker(const bench_options *options)
{
    serve(options, false);
}

static void run_bulk_worker(const bench_options *options)
{
    serve(options, true);
}

static void run_queue(const bench_options *options)
{
    measure(options, false);
}

static void run_bulk_queue(const bench_options *options)
{
    measure(options, true);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {{"worker", run_worker},
                                       {"queue", run_queue},
                                       {"bulk-worker", run_bulk_worker},
                                       {"bulk-queue", run_bulk_queue},
                                       {0}};
    return bench_main(argc, argv, modes);
}
