#include "scheduler/output_reader.h"

#include "scheduler/task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* One attempt's output: in `running_attempt` if that is set, and otherwise where `status` says. */
struct output_source {
    const struct store_status *status;
    struct attempt *running_attempt;
};

struct read_job {
    struct io_job job;
    const struct spool *spool;
    struct attempt *running_attempt; /* retained */
    struct store_task *record;       /* a copy, whose status is the source's unless it is running */
    uint64_t offsets[STREAM_COUNT];
    uint8_t *data;
    struct output_chunk chunk;
    output_chunk_callback *callback;
    void *arg;
    fp_status status;
    fp_error error;
};

static const struct store_stream *get_stream(const struct store_status *status, enum stream stream)
{
    return stream == STREAM_OUTPUT ? &status->output : &status->log;
}

static uint64_t get_length(struct output_source source, enum stream stream)
{
    if (source.running_attempt)
        return output_get_length(&source.running_attempt->output, stream);
    const struct store_stream *stored = get_stream(source.status, stream);
    return stored->bytes.len + stored->spooled_length;
}

static uint64_t get_offset(const struct output_cursor *cursor, struct output_source source,
                           enum stream stream)
{
    return cursor->generation == source.status->generation ? cursor->offsets[stream] : 0;
}

static bool has_unread_bytes(const struct output_cursor *cursor, struct output_source source)
{
    return get_offset(cursor, source, STREAM_OUTPUT) != get_length(source, STREAM_OUTPUT) ||
           get_offset(cursor, source, STREAM_LOG) != get_length(source, STREAM_LOG);
}

/* A reader finishes the previous attempt's output before it moves to the running one. */
static struct output_source choose_source(const struct task *task, const struct store_task *record,
                                          const struct output_cursor *cursor)
{
    if (!task || !task->attempt)
        return (struct output_source){&record->status, nullptr};
    struct attempt *running = task_get_running_attempt(task);
    const struct attempt *finished = task_get_finished_attempt(task);
    if (!running || (finished && cursor->generation <= finished->status.generation &&
                     has_unread_bytes(cursor, (struct output_source){&finished->status, nullptr})))
        return (struct output_source){&finished->status, nullptr};
    return (struct output_source){&running->status, running};
}

bool output_reader_poll(struct task *task, const struct store_task *record,
                        const struct output_cursor *cursor)
{
    struct output_source source = choose_source(task, record, cursor);
    if (source.running_attempt)
        output_watch(&source.running_attempt->output);
    return has_unread_bytes(cursor, source);
}

static fp_status read_stream(struct read_job *job, enum stream stream, uint8_t *data)
{
    fp_bytes *bytes = &job->chunk.streams[stream];
    const struct store_stream *stored = get_stream(&job->record->status, stream);
    uint64_t offset = job->offsets[stream];
    bytes->data = data;
    if (bytes->len == 0)
        return FP_OK;
    if (job->running_attempt)
        return output_read(&job->running_attempt->output, stream, offset, data, bytes->len,
                           &job->error);
    if (stored->spooled_length)
        return spool_read(job->spool, (struct spool_key){job->record->id, job->chunk.generation},
                          stream, stored->spooled_length, offset, data, bytes->len, &job->error);
    bytes->data = (const uint8_t *)stored->bytes.data + offset;
    return FP_OK;
}

static void run_read_job(struct io_job *base, fp_nanos)
{
    struct read_job *job = (struct read_job *)base;
    size_t output_get_length = job->chunk.streams[STREAM_OUTPUT].len;
    job->data = malloc(output_get_length + job->chunk.streams[STREAM_LOG].len + 1);
    job->status = job->data ? read_stream(job, STREAM_OUTPUT, job->data)
                            : fp_error_set(&job->error, FP_ENOMEM, "the server is out of memory");
    if (job->status == FP_OK)
        job->status = read_stream(job, STREAM_LOG, job->data + output_get_length);
}

static void complete_read_job(struct io_job *base)
{
    struct read_job *job = (struct read_job *)base;
    if (job->status == FP_OK)
        job->callback(job->arg, &job->chunk, nullptr);
    else
        job->callback(job->arg, nullptr, &job->error);
}

static void destroy_read_job(struct io_job *base)
{
    struct read_job *job = (struct read_job *)base;
    attempt_release(job->running_attempt);
    free(job->record);
    free(job->data);
    free(job);
}

static fp_status plan_chunk(const struct output_read *read, struct output_source source,
                            struct read_job *job, fp_error *error)
{
    job->chunk.generation = source.status->generation;
    job->chunk.has_more =
        read->task && task_get_running_attempt(read->task) && !source.running_attempt;
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        uint64_t offset = job->offsets[stream] = get_offset(&read->cursor, source, stream);
        uint64_t length = get_length(source, stream);
        if (offset > length)
            return fp_error_set(error, FP_EINVAL, "offset %" PRIu64 " is past the end, at %" PRIu64,
                                offset, length);
        job->chunk.streams[stream].len = (size_t)MIN(length - offset, read->max_length);
        job->chunk.has_more |= length - offset > read->max_length;
    }
    return FP_OK;
}

fp_status output_reader_start(const struct spool *spool, struct io_queue *queue,
                              const struct output_read *read, struct io_job **slot, fp_error *error)
{
    static const struct io_job_operations operations = {run_read_job, complete_read_job,
                                                        destroy_read_job};
    struct output_source source = choose_source(read->task, read->record, &read->cursor);
    struct store_task record = *read->record;
    record.spec = record.input = (fp_bytes){};
    record.status.output = source.status->output;
    record.status.log = source.status->log;

    struct read_job *job = calloc(1, sizeof *job);
    if (!job || !(job->record = store_copy_task(&record))) {
        free(job);
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    job->spool = spool;
    job->running_attempt = attempt_retain(source.running_attempt);
    job->chunk.record = job->record;
    job->callback = read->callback;
    job->arg = read->arg;
    fp_status status = plan_chunk(read, source, job, error);
    if (status == FP_OK)
        io_queue_submit(queue, &job->job, &operations, slot);
    else
        destroy_read_job(&job->job);
    return status;
}
