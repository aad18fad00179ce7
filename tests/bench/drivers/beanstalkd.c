/* Tasks and results as jobs in two beanstalkd tubes. Debian has no C client for its text protocol.
 * Commands are pipelined: they are flushed only when a response is needed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"
#include "loopback.h"

typedef struct session {
    const bench_options *options;
    FILE *in, *out;
    char *job;
} session;

static session open_client(const bench_options *options, const char *put_tube,
                           const char *reserve_tube)
{
    int fd = loopback_connect(options->port);
    int output_fd = dup(fd);
    FILE *input = fdopen(fd, "r"), *output = output_fd < 0 ? nullptr : fdopen(output_fd, "w");
    if (input == nullptr || output == nullptr)
        bench_fail("cannot open streams on the socket");
    session self = {options, input, output, bench_allocate(options->size + 2, 1)};
    fprintf(self.out, "use %s\r\nwatch %s\r\n", put_tube, reserve_tube);
    return self;
}

static void put_job(session *self, const char *job)
{
    size_t size = self->options->size;
    fprintf(self->out, "put 0 0 60 %zu\r\n%.*s\r\n", size, (int)size, job);
}

/* Reads the next job into self->job, skipping the responses to earlier commands. */
static unsigned long reserve_job(session *self)
{
    fputs("reserve\r\n", self->out);
    fflush(self->out);
    char line[128];
    while (fgets(line, sizeof line, self->in) != nullptr) {
        char *keyword = strtok(line, " \r");
        if (strcmp(keyword, "RESERVED") == 0) {
            if (fread(self->job, self->options->size + 2, 1, self->in) != 1)
                break;
            return strtoul(strtok(nullptr, " "), nullptr, 10);
        }
        if (strstr("USING WATCHING INSERTED DELETED", keyword) == nullptr)
            bench_fail("beanstalkd: %s", keyword);
    }
    bench_fail("beanstalkd closed the connection");
}

static void run_worker(const bench_options *options)
{
    session self = open_client(options, "results", "tasks");
    bench_signal_ready();
    for (;;) {
        unsigned long id = reserve_job(&self);
        put_job(&self, self.job);
        fprintf(self.out, "delete %lu\r\n", id);
    }
}

static void run_tasks(void *state, long count)
{
    session *self = state;
    for (long sent = 0, finished = 0; finished < count; finished++) {
        for (; sent < count && sent - finished < self->options->window; sent++)
            put_job(self, bench_next_input());
        unsigned long id = reserve_job(self);
        bench_check_result(self->job, self->options->size);
        fprintf(self->out, "delete %lu\r\n", id);
    }
}

static void run_queue(const bench_options *options)
{
    session self = open_client(options, "tasks", "results");
    bench_measure_rate(run_tasks, &self);
}

int main(int argc, char **argv)
{
    static const bench_mode modes[] = {{"worker", run_worker}, {"queue", run_queue}, {0}};
    return bench_main(argc, argv, modes);
}
