#include "execution/worker/worker_framing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_LENGTH_DIGITS = 18;

static fp_bytes consume_bytes(fp_bytes *input, size_t len)
{
    fp_bytes front = {input->data, len};
    if (len > 0)
        *input = (fp_bytes){(const char *)input->data + len, input->len - len};
    return front;
}

/* Accepts the padding that `wc -c` adds on some systems, and CRLF. */
static bool parse_header(struct message_reader *reader)
{
    char *word = reader->header;
    word[reader->header_len] = '\0';
    char *word_end = word + strcspn(word, " \n");
    char *digits = word_end + strspn(word_end, " ");
    size_t count = strspn(digits, "0123456789");
    char *end = digits + count + strspn(digits + count, " \r");
    if (word_end == word || count == 0 || count > MAX_LENGTH_DIGITS || *end != '\n')
        return false;
    reader->remaining = strtoull(digits, nullptr, 10);
    *word_end = '\0';
    return true;
}

enum message_read_result message_reader_read(struct message_reader *reader, fp_bytes *input,
                                             struct message_chunk *chunk)
{
    if (input->len == 0)
        return MESSAGE_NEEDS_INPUT;
    while (!reader->in_body) {
        if (reader->header_len == sizeof reader->header - 1)
            return MESSAGE_MALFORMED;
        if (input->len == 0)
            return MESSAGE_NEEDS_INPUT;
        char next = *(const char *)consume_bytes(input, 1).data;
        reader->header[reader->header_len++] = next;
        reader->in_body = next == '\n';
        if (reader->in_body && !parse_header(reader))
            return MESSAGE_MALFORMED;
    }
    size_t len = input->len < reader->remaining ? input->len : reader->remaining;
    reader->remaining -= len;
    *chunk =
        (struct message_chunk){reader->header, consume_bytes(input, len), reader->remaining == 0};
    if (chunk->is_last) {
        reader->in_body = false;
        reader->header_len = 0;
    }
    return MESSAGE_CHUNK;
}

size_t message_format_header(const char *word, size_t body_len, char header[MESSAGE_HEADER_SIZE])
{
    return (size_t)snprintf(header, MESSAGE_HEADER_SIZE, "%s %zu\n", word, body_len);
}
