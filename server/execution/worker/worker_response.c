#include "execution/worker/worker_response.h"

#include "execution/function.h"
#include "text/escape.h"

#include <stdlib.h>
#include <string.h>

static enum response_state report_protocol_error(struct worker_response *response,
                                                 const char *description, fp_bytes excerpt)
{
    char text[128];
    run_fail(response->run, PB_REASON(ERROR), "the worker of '%s' violated the protocol: %s: '%s'",
             response->run->function->name, description,
             escape_bytes(excerpt.data, excerpt.len, text, sizeof text));
    return RESPONSE_INVALID;
}

/* Returns the bytes that did not fit. */
static fp_bytes append_text(struct worker_response *response, fp_bytes bytes)
{
    size_t capacity = RESPONSE_TEXT_BYTES - response->text_len;
    size_t len = bytes.len < capacity ? bytes.len : capacity;
    memcpy(response->text + response->text_len, bytes.data, len);
    response->text_len += len;
    response->text[response->text_len] = '\0';
    return (fp_bytes){(const char *)bytes.data + len, bytes.len - len};
}

static bool log_error_text(struct worker_response *response, fp_bytes remaining)
{
    struct output *output = response->run->output;
    if (!response->is_text_logged &&
        !output_append(output, STREAM_LOG, response->text, response->text_len))
        return false;
    response->is_text_logged = true;
    return output_append(output, STREAM_LOG, remaining.data, remaining.len);
}

static enum response_state parse_error(struct worker_response *response, struct message_chunk chunk)
{
    fp_bytes remaining = append_text(response, chunk.bytes);
    if (remaining.len > 0 && !log_error_text(response, remaining))
        return RESPONSE_INVALID;
    if (!chunk.is_last)
        return RESPONSE_PARTIAL;
    size_t line_len = strcspn(response->text, "\r\n");
    bool more_lines = line_len + strspn(response->text + line_len, "\r\n") < response->text_len;
    if (more_lines && !log_error_text(response, (fp_bytes){nullptr, 0}))
        return RESPONSE_INVALID;
    response->text[line_len] = '\0';
    run_fail(response->run, PB_REASON(ERROR), "%s",
             line_len ? response->text : "the function failed");
    return RESPONSE_COMPLETE;
}

static enum response_state parse_progress(struct worker_response *response,
                                          struct message_chunk chunk)
{
    bool fits = append_text(response, chunk.bytes).len == 0;
    if (fits && !chunk.is_last)
        return RESPONSE_PARTIAL;
    char *end;
    double fraction = strtod(response->text, &end);
    if (!fits || end == response->text ||
        end + strspn(end, " \r\n") < response->text + response->text_len)
        return report_protocol_error(response, "progress is not a number",
                                     (fp_bytes){response->text, response->text_len});
    run_set_progress(response->run, fraction);
    response->text_len = 0;
    return RESPONSE_PARTIAL;
}

static enum response_state parse_chunk(struct worker_response *response, struct message_chunk chunk)
{
    bool is_ok = strcmp(chunk.word, "ok") == 0;
    if (is_ok || strcmp(chunk.word, "output") == 0) {
        if (!output_append(response->run->output, STREAM_OUTPUT, chunk.bytes.data, chunk.bytes.len))
            return RESPONSE_INVALID;
        return is_ok && chunk.is_last ? RESPONSE_COMPLETE : RESPONSE_PARTIAL;
    }
    bool is_fatal = strcmp(chunk.word, "fatal") == 0;
    if (is_fatal || strcmp(chunk.word, "error") == 0) {
        response->run->outcome.is_permanent = is_fatal;
        return parse_error(response, chunk);
    }
    if (strcmp(chunk.word, "progress") == 0)
        return parse_progress(response, chunk);
    if (strcmp(chunk.word, "context") == 0) {
        response->requests_context |= chunk.is_last;
        return RESPONSE_PARTIAL;
    }
    if (strcmp(chunk.word, "release") == 0) {
        response->is_released = true;
        return RESPONSE_PARTIAL;
    }
    return report_protocol_error(response,
                                 "a message is not ok, error, fatal, output, progress or context",
                                 (fp_bytes){chunk.word, strlen(chunk.word)});
}

enum response_state worker_response_parse(struct worker_response *response, fp_bytes bytes)
{
    enum response_state state = RESPONSE_PARTIAL;
    while (state == RESPONSE_PARTIAL) {
        struct message_chunk chunk;
        switch (message_reader_read(&response->reader, &bytes, &chunk)) {
        case MESSAGE_NEEDS_INPUT:
            return RESPONSE_PARTIAL;
        case MESSAGE_MALFORMED:
            return report_protocol_error(
                response, "a header is not WORD LENGTH",
                (fp_bytes){response->reader.header, response->reader.header_len});
        case MESSAGE_CHUNK:
            state = parse_chunk(response, chunk);
        }
    }
    if (state == RESPONSE_COMPLETE && bytes.len > 0)
        return report_protocol_error(response, "the response is longer than its LENGTH in bytes",
                                     bytes);
    return state;
}
