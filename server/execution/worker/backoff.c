#include "execution/worker/backoff.h"

#include "execution/function.h"
#include "log/log.h"
#include "text/escape.h"

#include <string.h>

constexpr fp_nanos INITIAL_DELAY = 100 * FP_MILLISECOND;
constexpr fp_nanos MAX_DELAY = 5 * FP_SECOND;

static void fail_run(struct run *run, const struct start_failure *failure)
{
    run_fail(run, PB_REASON(ERROR), "the worker of '%s' cannot start: %s", run->function->name,
             failure->cause.message);
}

bool backoff_reject_run(struct backoff *backoff, struct run *run)
{
    struct start_failure failure;
    pthread_mutex_lock(&backoff->lock);
    bool is_delayed = backoff->delay > 0 && fp_now() < backoff->retry_time;
    if (is_delayed)
        failure = backoff->last;
    pthread_mutex_unlock(&backoff->lock);
    if (is_delayed && output_append(run->output, STREAM_LOG, failure.log, failure.log_len))
        fail_run(run, &failure);
    return is_delayed;
}

static fp_bytes get_last_line(const char *text, size_t len)
{
    while (len > 0 && (text[len - 1] == '\n' || text[len - 1] == '\r'))
        len--;
    const char *newline = memrchr(text, '\n', len);
    const char *start = newline ? newline + 1 : text;
    return (fp_bytes){start, len - (size_t)(start - text)};
}

void backoff_record_failure(struct backoff *backoff, struct run *run, const char *program,
                            const char *exit_description)
{
    struct start_failure failure;
    uint64_t log_length = output_get_length(run->output, STREAM_LOG);
    failure.log_len = log_length < sizeof failure.log ? log_length : sizeof failure.log;
    if (output_read(run->output, STREAM_LOG, log_length - failure.log_len, failure.log,
                    failure.log_len, nullptr))
        failure.log_len = 0;
    fp_bytes line = get_last_line(failure.log, failure.log_len);
    char text[256];
    fp_error_set(&failure.cause, FP_EFAILED, "'%s' %s%s%s", ESCAPED(program), exit_description,
                 line.len ? ": " : "", escape_bytes(line.data, line.len, text, sizeof text));
    fail_run(run, &failure);
    log_warn("a worker cannot start", LOG_TEXT("function", run->function->name),
             LOG_TEXT("error", failure.cause.message));

    pthread_mutex_lock(&backoff->lock);
    /* Concurrent failures double the delay only once. */
    if (backoff->delay == 0 || fp_now() >= backoff->retry_time) {
        fp_nanos doubled = backoff->delay ? 2 * backoff->delay : INITIAL_DELAY;
        backoff->delay = doubled < MAX_DELAY ? doubled : MAX_DELAY;
        backoff->retry_time = fp_deadline(backoff->delay);
    }
    backoff->last = failure;
    pthread_mutex_unlock(&backoff->lock);
}

void backoff_reset(struct backoff *backoff)
{
    pthread_mutex_lock(&backoff->lock);
    backoff->delay = 0;
    pthread_mutex_unlock(&backoff->lock);
}
