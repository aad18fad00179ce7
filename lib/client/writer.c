/* fp_writer: a window of WriteInput requests. Each has an explicit offset and they are resent in
 * order, so a disconnection neither drops nor duplicates a byte. */
#include "client/request.h"
#include "client/result.h"

#include <stdlib.h>

constexpr size_t WINDOW_SIZE = 12;
constexpr size_t CHUNK_SIZE = (size_t)256 << 10;

struct fp_writer {
    fp_client *client;
    struct handle handle;
    char handle_text[HANDLE_TEXT_SIZE];
    uint64_t offset;
    struct request *window[WINDOW_SIZE];
    size_t sent_count, acknowledged_count; /* requests */
    bool is_ended;
    fp_error first_error;
};

fp_status fp_writer_open(fp_client *client, const char *text, fp_writer **result, fp_error *error)
{
    *result = nullptr;
    struct handle handle;
    fp_status status = handle_parse(text, &handle, error);
    if (status != FP_OK)
        return status;
    fp_writer *writer = *result = malloc(sizeof *writer);
    if (!writer)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *writer = (fp_writer){.client = client, .handle = handle};
    handle_format(handle.store_id, handle.task_id, writer->handle_text);
    return FP_OK;
}

/* Consumes the replies that have arrived, and waits until at most `max_pending` are outstanding. */
static fp_status collect_replies(fp_writer *writer, size_t max_pending, fp_nanos deadline,
                                 fp_error *error)
{
    while (writer->first_error.status == FP_OK && writer->acknowledged_count < writer->sent_count) {
        struct request *oldest = writer->window[writer->acknowledged_count % WINDOW_SIZE];
        if (!fp_future_done(request_get_future(oldest))) {
            if (writer->sent_count - writer->acknowledged_count <= max_pending)
                break;
            fp_status status = request_wait(oldest, fp_remaining(deadline), nullptr, error);
            if (!fp_future_done(request_get_future(oldest)))
                return status;
        }
        if (request_wait(oldest, 0, nullptr, &writer->first_error) != FP_OK)
            error_append_handle(&writer->first_error, writer->handle_text);
        request_free(oldest);
        writer->acknowledged_count++;
    }
    if (writer->first_error.status != FP_OK)
        return fp_error_set(error, writer->first_error.status, "%s", writer->first_error.message);
    return FP_OK;
}

static fp_status send_chunk(fp_writer *writer, fp_bytes chunk, bool end, fp_nanos deadline,
                            fp_error *error)
{
    fp_status status = collect_replies(writer, WINDOW_SIZE - 1, deadline, error);
    if (status != FP_OK)
        return status;
    pb_write_input_request write = PB(WRITE_INPUT_REQUEST__INIT);
    write.handle = writer->handle_text;
    write.offset = writer->offset;
    write.data = pb_from_bytes(chunk);
    write.end = end;
    pb_call call = PB(CALL__INIT);
    call.method_case = PB(CALL__METHOD_WRITE_INPUT);
    call.write_input = &write;
    status = request_start(writer->client, writer->handle.store_id, &call,
                           &writer->window[writer->sent_count % WINDOW_SIZE], error);
    if (status == FP_OK) {
        writer->sent_count++;
        writer->offset += chunk.len;
        writer->is_ended = end;
    }
    return status;
}

fp_status fp_writer_write(fp_writer *writer, fp_bytes data, fp_nanos timeout, size_t *written,
                          fp_error *error)
{
    fp_nanos deadline = fp_deadline(timeout);
    size_t sent_bytes = 0;
    fp_status status =
        writer->is_ended ? fp_error_set(error, FP_ESTATE, "fp_writer_end has already closed stdin")
                         : FP_OK;
    while (status == FP_OK && sent_bytes < data.len) {
        size_t len = data.len - sent_bytes < CHUNK_SIZE ? data.len - sent_bytes : CHUNK_SIZE;
        fp_bytes chunk = {(const uint8_t *)data.data + sent_bytes, len};
        status = send_chunk(writer, chunk, false, deadline, error);
        sent_bytes += status == FP_OK ? len : 0;
    }
    if (written)
        *written = sent_bytes;
    return status;
}

fp_status fp_writer_end(fp_writer *writer, fp_nanos timeout, fp_error *error)
{
    fp_nanos deadline = fp_deadline(timeout);
    fp_status status =
        writer->is_ended ? FP_OK : send_chunk(writer, (fp_bytes){}, true, deadline, error);
    return status == FP_OK ? collect_replies(writer, 0, deadline, error) : status;
}

void fp_writer_free(fp_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = writer->acknowledged_count; i < writer->sent_count; i++)
        request_free(writer->window[i % WINDOW_SIZE]);
    free(writer);
}
