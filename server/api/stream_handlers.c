#include "api/stream_handlers.h"

#include "api/task_call.h"
#include "api/task_info.h"
#include "base/container_of.h"

#include <sys/param.h>

constexpr size_t MAX_CHUNK_LENGTH = 512 << 10; /* for each stream */
constexpr size_t MAX_CONGESTED_CHUNK_LENGTH = 4096;
constexpr unsigned MAX_READ_RESTARTS = 8;

/* ReadOutput */

struct read_call {
    struct task_call base;
    struct output_cursor cursor;
    bool follows;
    unsigned restarts_left;
};

static task_call_handler read_or_wait;

static size_t get_max_chunk_length(const struct session *session)
{
    return session_is_congested(session) ? MAX_CONGESTED_CHUNK_LENGTH : MAX_CHUNK_LENGTH;
}

/* The connection may have become congested during the read. */
static ProtobufCBinaryData limit_stream(const struct session *session, fp_bytes bytes,
                                        protobuf_c_boolean *has_more)
{
    size_t max_length = get_max_chunk_length(session);
    *has_more |= bytes.len > max_length;
    bytes.len = MIN(bytes.len, max_length);
    return pb_from_bytes(bytes);
}

static void reply_with_chunk(void *arg, const struct output_chunk *chunk, const fp_error *error)
{
    struct read_call *read = arg;
    struct call *call = &read->base.call;
    /* A newer attempt's commit deletes the spool file of an unresolved task. */
    if (error && error->status == FP_ENOTFOUND && read->restarts_left-- > 0) {
        task_call_find(&read->base, read_or_wait);
        return;
    }
    if (error) {
        call_fail(call, error);
        return;
    }
    pb_output_chunk message = PB(OUTPUT_CHUNK__INIT);
    message.generation = chunk->generation;
    message.more = chunk->has_more;
    message.output = limit_stream(call->session, chunk->streams[STREAM_OUTPUT], &message.more);
    message.log = limit_stream(call->session, chunk->streams[STREAM_LOG], &message.more);
    struct task_info info;
    if (!message.more && pb_state_is_final(chunk->record->status.state)) {
        task_info_init(&info, call->session->service, nullptr, chunk->record);
        info.result.omitted_bytes = 0;
        message.ended = &info.message;
        session_record_result(call->session, chunk->record->id);
    }
    CALL_REPLY_WITH(call, CHUNK, chunk, &message);
}

static void handle_output_notification(struct task_observer *observer, struct task *task,
                                       enum task_notification notification, const fp_error *)
{
    if (notification != TASK_NOTIFY_OUTPUT && notification != TASK_NOTIFY_RESOLVED)
        return;
    struct store_task record;
    scheduler_get_record(task, &record);
    read_or_wait(CONTAINER_OF(observer, struct task_call, observer), task, &record);
}

static void read_or_wait(struct task_call *call, struct task *task, const struct store_task *record)
{
    struct read_call *read = (struct read_call *)call;
    struct session *session = call->call.session;
    if (record->is_deleted) {
        call_fail_format(&call->call, FP_EEXPIRED,
                         "the task's output has expired: it was fetched, and then evicted when the "
                         "store reached the server's --max-store");
        return;
    }
    if (read->follows && !pb_state_is_final(record->status.state)) {
        scheduler_attach_stdin(task, session->submitter);
        if (!output_reader_poll(task, record, &read->cursor)) {
            call->observer.notify = handle_output_notification;
            if (!call->observer.task)
                task_observer_add(&call->observer, task);
            return;
        }
    }
    task_observer_remove(&call->observer);
    if (!call_charge_memory(&call->call,
                            record->status.output.bytes.len + record->status.log.bytes.len))
        return;
    struct output_read parameters = {
        .task = task,
        .record = record,
        .cursor = read->cursor,
        .max_length = get_max_chunk_length(session),
        .callback = reply_with_chunk,
        .arg = read,
    };
    fp_error error;
    if (output_reader_start(session->service->spool, session->io_queue, &parameters,
                            &call->call.io_job, &error) != FP_OK)
        call_fail(&call->call, &error);
}

void handle_read_output(struct call *call, const pb_call *request)
{
    const pb_read_output_request *parameters = request->read_output;
    struct read_call *read = task_call_retain(call, sizeof *read, parameters->handle);
    if (!read)
        return;
    read->cursor = (struct output_cursor){
        parameters->generation,
        {[STREAM_OUTPUT] = parameters->output_offset, [STREAM_LOG] = parameters->log_offset}};
    read->follows = parameters->follow;
    read->restarts_left = MAX_READ_RESTARTS;
    task_call_find(&read->base, read_or_wait);
}

/* WriteInput. Its reply is delayed until the command has the bytes, which is the backpressure. */

struct write_call {
    struct task_call base;
    const pb_write_input_request *request; /* only until the handler returns */
    uint64_t end_offset;
};

static void refuse_write(struct call *call)
{
    call_fail_format(call, FP_ESTATE, "the task takes no more input");
}

static void reply_if_consumed(struct write_call *write, const struct task *task)
{
    fp_status status = scheduler_check_stdin(task, write->end_offset);
    if (status == FP_OK)
        call_succeed(&write->base.call);
    else if (status == FP_ESTATE)
        refuse_write(&write->base.call);
}

static void handle_stdin_notification(struct task_observer *observer, struct task *task,
                                      enum task_notification notification, const fp_error *)
{
    if (notification == TASK_NOTIFY_STDIN || notification == TASK_NOTIFY_RESOLVED)
        reply_if_consumed(CONTAINER_OF(observer, struct write_call, base.observer), task);
}

/* With a task, this runs inside the handler. */
static void write_to_found_task(struct task_call *call, struct task *task,
                                const struct store_task *)
{
    struct write_call *write = (struct write_call *)call;
    if (!task || !scheduler_attach_stdin(task, call->call.session->submitter)) {
        refuse_write(&call->call);
        return;
    }
    const pb_write_input_request *request = write->request;
    fp_error error;
    fp_status status = scheduler_write_stdin(task, request->offset, pb_to_bytes(request->data),
                                             request->end, &error);
    if (status == FP_EFULL) {
        call_fail_with_retry(&call->call, &error);
    } else if (status != FP_OK) {
        call_fail(&call->call, &error);
    } else {
        write->end_offset = request->offset + request->data.len;
        call->observer.notify = handle_stdin_notification;
        task_observer_add(&call->observer, task);
        reply_if_consumed(write, task);
    }
}

static void close_stdout_of_found_task(struct task_call *call, struct task *task,
                                       const struct store_task *)
{
    if (task && scheduler_close_stdout(task))
        call_succeed(&call->call);
    else
        call_fail_format(&call->call, FP_ESTATE, "the task is not running");
}

void handle_write_input(struct call *call, const pb_call *request)
{
    struct write_call *write = task_call_retain(call, sizeof *write, request->write_input->handle);
    if (!write)
        return;
    write->request = request->write_input;
    task_call_find(&write->base, request->write_input->close_stdout ? close_stdout_of_found_task
                                                                    : write_to_found_task);
}
