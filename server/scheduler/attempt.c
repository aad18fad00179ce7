#include "scheduler/attempt.h"

#include "text/quantity.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct store_stream get_stored_stream(const struct output *output, enum stream stream)
{
    if (output_is_spooled(output, stream))
        return (struct store_stream){.spooled_length = output_get_length(output, stream)};
    return (struct store_stream){.bytes = output_get_bytes(output, stream)};
}

/* The message replaces the function's own, so that it is freed with the attempt. */
static const char *describe_timeout(struct attempt *attempt, fp_nanos timeout)
{
    char duration[QUANTITY_TEXT_SIZE], *message;
    if (asprintf(&message, "ran past its timeout of %s", duration_format(timeout, duration)) < 0)
        return "ran past its timeout";
    free(attempt->run.outcome.message);
    return attempt->run.outcome.message = message;
}

void attempt_finish(struct attempt *attempt, pb_reason stop_reason, fp_nanos timeout)
{
    assert(!attempt->is_finished);
    const struct run_outcome *outcome = &attempt->run.outcome;
    struct store_status *status = &attempt->status;
    attempt->is_finished = true;
    status->finished_us = attempt->returned_us;
    status->cpu_us = outcome->cpu_us;
    status->peak_memory_bytes = outcome->peak_memory_bytes;
    status->output = get_stored_stream(&attempt->output, STREAM_OUTPUT);
    status->log = get_stored_stream(&attempt->output, STREAM_LOG);
    if (stop_reason == PB_REASON(TIMEOUT)) {
        status->result_state = PB_STATE(TIMED_OUT);
        status->reason = stop_reason;
        status->message = describe_timeout(attempt, timeout);
    } else if (stop_reason == PB_REASON(ERROR)) {
        status->result_state = PB_STATE(FAILED);
        status->reason = stop_reason;
    } else if (stop_reason == PB_REASON(NONE)) {
        status->result_state = outcome->reason ? PB_STATE(FAILED) : PB_STATE(SUCCEEDED);
        status->reason = outcome->reason;
        status->message = outcome->message;
        status->exit_code = outcome->exit_code;
        status->signal = outcome->signal;
    }
    if (status->result_state == PB_STATE(FAILED) && !status->message)
        status->message = "the server is out of memory";
}

static const void *copy_and_advance(char **cursor, const void *data, size_t length)
{
    const void *copy = length ? memcpy(*cursor, data, length) : nullptr;
    *cursor += length;
    return copy;
}

struct attempt *attempt_restore(const struct store_status *status)
{
    size_t message_size = strlen(status->message) + 1;
    fp_bytes output = status->output.bytes, log = status->log.bytes;
    struct attempt *attempt = malloc(sizeof *attempt + message_size + output.len + log.len);
    if (!attempt)
        return nullptr;
    *attempt = (struct attempt){.reference_count = 1, .is_finished = true, .status = *status};
    output_init(&attempt->output, nullptr, (struct spool_key){});
    char *cursor = attempt->restored_data;
    attempt->status.message = copy_and_advance(&cursor, status->message, message_size);
    attempt->status.output.bytes.data = copy_and_advance(&cursor, output.data, output.len);
    attempt->status.log.bytes.data = copy_and_advance(&cursor, log.data, log.len);
    return attempt;
}

void attempt_release_reservation(struct attempt *attempt)
{
    if (attempt->reserved_bytes)
        attempt->owner->reserved_bytes -= attempt->reserved_bytes;
    attempt->reserved_bytes = 0;
}

struct attempt *attempt_retain(struct attempt *attempt)
{
    if (attempt)
        attempt->reference_count++;
    return attempt;
}

static void free_attempt(struct attempt *attempt)
{
    output_fini(&attempt->output);
    free(attempt->run.outcome.message);
    free(attempt);
}

static fp_status delete_files_and_free(void *arg, fp_token *, void **)
{
    struct attempt *attempt = arg;
    spool_remove(attempt->spool, attempt->output.key);
    free_attempt(attempt);
    return FP_OK;
}

void attempt_release(struct attempt *attempt)
{
    assert(event_lock_is_held());
    if (!attempt || --attempt->reference_count > 0)
        return;
    attempt_release_reservation(attempt);
    bool owns_files = attempt->spool &&
                      (attempt->status.output.spooled_length || attempt->status.log.spooled_length);
    /* If the job is refused, the files remain until the store is next opened. */
    if (!owns_files ||
        fp_pool_execute(attempt->runtime->io_pool,
                        &(fp_job){.run = delete_files_and_free, .arg = attempt}) != FP_OK)
        free_attempt(attempt);
}
