/* The framing of the worker protocol: "WORD LENGTH\n", then that many bytes. No I/O, no allocation
 * and not thread-safe. docs/functions.md specifies it. */
#ifndef FARPOOL_EXECUTION_WORKER_WORKER_FRAMING_H
#define FARPOOL_EXECUTION_WORKER_WORKER_FRAMING_H

#include <farpool/status.h>

constexpr int WORKER_SOCKET_FD = 3;
constexpr size_t MESSAGE_HEADER_SIZE = 96; /* a name, a space, a length, the newline and a NUL */

/* Zero-initialize it. */
struct message_reader {
    char header[MESSAGE_HEADER_SIZE];
    size_t header_len;
    bool in_body;
    uint64_t remaining;
};

/* A part of one message's body. Every message has at least one, which may be empty. */
struct message_chunk {
    const char *word; /* valid until the next read */
    fp_bytes bytes;
    bool is_last;
};

enum message_read_result : uint8_t {
    MESSAGE_CHUNK,
    MESSAGE_NEEDS_INPUT, /* all of `input` was consumed */
    MESSAGE_MALFORMED,   /* the first header_len bytes of `header` are invalid; stop reading */
};

/* Consumes bytes from the start of `input`. */
enum message_read_result message_reader_read(struct message_reader *reader, fp_bytes *input,
                                             struct message_chunk *chunk);

/* `word` is a valid name. Returns the header's length. */
size_t message_format_header(const char *word, size_t body_len, char header[MESSAGE_HEADER_SIZE]);

#endif
