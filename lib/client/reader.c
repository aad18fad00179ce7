/* fp_reader. Each request has explicit offsets, so a resend is idempotent. */
#include "client/request.h"
#include "client/result.h"

#include <stdlib.h>

struct fp_reader {
    fp_client *client;
    struct handle handle;
    char handle_text[HANDLE_TEXT_SIZE];
    pb_read_output_request position;
    struct request *prefetch;
    struct request *current; /* owns the chunk last returned to the caller */
    fp_result final_result;
    bool is_finished;
};

fp_status fp_reader_open(fp_client *client, const char *text, bool follow, fp_reader **result,
                         fp_error *error)
{
    *result = nullptr;
    struct handle handle;
    fp_status status = handle_parse(text, &handle, error);
    if (status != FP_OK)
        return status;
    fp_reader *reader = *result = malloc(sizeof *reader);
    if (!reader)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *reader =
        (fp_reader){.client = client, .handle = handle, .position = PB(READ_OUTPUT_REQUEST__INIT)};
    reader->position.handle = handle_format(handle.store_id, handle.task_id, reader->handle_text);
    reader->position.follow = follow;
    return FP_OK;
}

static fp_status request_next_chunk(fp_reader *reader, fp_error *error)
{
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_READ_OUTPUT);
    call.read_output = &reader->position;
    return request_start(reader->client, reader->handle.store_id, &call, &reader->prefetch, error);
}

static void advance_position(fp_reader *reader, const pb_output_chunk *received, fp_chunk *chunk)
{
    pb_read_output_request *position = &reader->position;
    *chunk = (fp_chunk){.output = pb_to_bytes(received->output), .log = pb_to_bytes(received->log)};
    if (received->generation != position->generation) {
        chunk->restarted = position->output_offset > 0 || position->log_offset > 0;
        position->generation = received->generation;
        position->output_offset = position->log_offset = 0;
    }
    position->output_offset += received->output.len;
    position->log_offset += received->log.len;
    if (received->ended) {
        reader->final_result = result_from_info(received->ended);
        chunk->ended = &reader->final_result;
    }
    chunk->last = reader->is_finished = received->ended || (!position->follow && !received->more);
}

fp_status fp_reader_next(fp_reader *reader, fp_nanos timeout, fp_chunk *chunk, fp_error *error)
{
    if (reader->is_finished)
        return fp_error_set(error, FP_ESTATE, "the reader has already returned its last chunk");
    request_free(reader->current);
    reader->current = nullptr;
    fp_status status = reader->prefetch ? FP_OK : request_next_chunk(reader, error);
    if (status != FP_OK)
        return status;

    bool was_done = fp_future_done(request_get_future(reader->prefetch));
    const pb_reply *reply;
    status = request_wait(reader->prefetch, timeout, &reply, error);
    if (status == FP_OK || was_done ||
        (status != FP_ETIMEDOUT && status != FP_EINTERRUPTED && status != FP_EDEADLOCK)) {
        reader->current = reader->prefetch;
        reader->prefetch = nullptr;
    }
    if (status != FP_OK) {
        error_append_handle(error, reader->handle_text);
        return status;
    }
    advance_position(reader, reply->chunk, chunk);
    if (!chunk->last)
        request_next_chunk(reader, nullptr); /* the next call reports a failure */
    return FP_OK;
}

void fp_reader_free(fp_reader *reader)
{
    if (!reader)
        return;
    request_free(reader->prefetch);
    request_free(reader->current);
    free(reader);
}

static fp_status visit_chunks(fp_client *client, const char *handle, bool follow,
                              bool (*visit)(const fp_chunk *chunk, void *arg), void *arg,
                              fp_error *error)
{
    fp_reader *reader;
    fp_chunk chunk = {};
    fp_status status = fp_reader_open(client, handle, follow, &reader, error);
    for (bool should_continue = reader != nullptr; should_continue && !chunk.last;) {
        status = fp_reader_next(reader, FP_FOREVER, &chunk, error);
        should_continue = status == FP_OK && visit(&chunk, arg);
    }
    fp_reader_free(reader);
    return status;
}

fp_status fp_client_follow(fp_client *client, const char *handle,
                           bool (*visit)(const fp_chunk *chunk, void *arg), void *arg,
                           fp_error *error)
{
    return visit_chunks(client, handle, true, visit, arg, error);
}

fp_status fp_client_read_output(fp_client *client, const char *handle,
                                bool (*visit)(const fp_chunk *chunk, void *arg), void *arg,
                                fp_error *error)
{
    return visit_chunks(client, handle, false, visit, arg, error);
}
