#include "log/log_queue.h"

#include "base/buffer.h"

#include <farpool/executor.h>

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr size_t MAX_PENDING_BYTES = 1 << 20; /* the writer holds at most as much again */
constexpr fp_nanos FLUSH_TIMEOUT = 500 * FP_MILLISECOND;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t not_empty, drained;
    struct buffer pending;
    uint64_t dropped_count; /* of lines that would follow `pending` */
    log_drop_formatter *format_drop_report;
    bool has_writer;
    bool is_writing;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
           .pending = {}};

/* One write for each line, which is atomic with respect to other writers of the same pipe. */
static void write_lines(const char *text, size_t len)
{
    for (const char *end = text + len; text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        assert(newline);
        ssize_t written = write(STDERR_FILENO, text, (size_t)(newline + 1 - text));
        if (written >= 0)
            text += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static bool is_empty(void)
{
    return queue.pending.len == 0 && queue.dropped_count == 0;
}

/* Requires the lock, and releases it during the writes. */
static void write_batch(void)
{
    struct buffer batch = queue.pending;
    uint64_t dropped_count = queue.dropped_count;
    log_drop_formatter *format_drop_report = queue.format_drop_report;
    queue.pending = (struct buffer){};
    queue.dropped_count = 0;
    queue.is_writing = true;
    pthread_mutex_unlock(&queue.lock);

    if (batch.len > 0)
        write_lines((const char *)batch.data, batch.len);
    buffer_fini(&batch);
    char *report = dropped_count ? format_drop_report(dropped_count) : nullptr;
    if (report)
        write_lines(report, strlen(report));
    free(report);

    pthread_mutex_lock(&queue.lock);
    queue.is_writing = false;
}

[[noreturn]] static void *run_writer(void *)
{
    pthread_setname_np(pthread_self(), "log");
    pthread_mutex_lock(&queue.lock);
    for (;;) {
        while (!is_empty())
            write_batch();
        pthread_cond_broadcast(&queue.drained);
        pthread_cond_wait(&queue.not_empty, &queue.lock);
    }
}

static void start_writer(void)
{
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    pthread_t thread;
    if (pthread_create(&thread, nullptr, run_writer, nullptr) == 0) {
        pthread_detach(thread);
        queue.has_writer = true;
        atexit(log_queue_flush);
    }
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
}

void log_queue_push(const char *line, log_drop_formatter *format_drop_report)
{
    size_t len = strlen(line);
    pthread_mutex_lock(&queue.lock);
    if (!queue.has_writer)
        start_writer();
    bool has_writer = queue.has_writer;
    queue.format_drop_report = format_drop_report;
    if (has_writer && (queue.dropped_count > 0 || queue.pending.len + len > MAX_PENDING_BYTES ||
                       !buffer_append(&queue.pending, line, len)))
        queue.dropped_count++;
    pthread_cond_signal(&queue.not_empty);
    pthread_mutex_unlock(&queue.lock);
    /* At the process limit, this line is the error that explains why start-up failed. */
    if (!has_writer)
        write_lines(line, len);
}

void log_queue_flush(void)
{
    fp_nanos deadline = fp_deadline(FLUSH_TIMEOUT);
    struct timespec until = {deadline / FP_SECOND, deadline % FP_SECOND};
    pthread_mutex_lock(&queue.lock);
    int result = 0;
    while (result == 0 && (queue.is_writing || !is_empty()))
        result = pthread_cond_clockwait(&queue.drained, &queue.lock, CLOCK_MONOTONIC, &until);
    pthread_mutex_unlock(&queue.lock);
}
