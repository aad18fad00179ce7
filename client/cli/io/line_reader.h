/* Splits stdin into lines, buffering only what has not been consumed. Not thread-safe. */
#ifndef FARPOOL_CLI_LINE_READER_H
#define FARPOOL_CLI_LINE_READER_H

#include "base/buffer.h"

/* Initialize the first four members and zero the rest. */
struct line_reader {
    bool null_separated;    /* lines end with a NUL and are not normalized */
    bool counts_lines;      /* enables line_reader_estimate_remaining */
    size_t max_length;      /* of one line */
    const char *limit_name; /* names `max_length` in an error message */

    struct buffer buffer;
    size_t read_position;  /* of the first unconsumed line */
    size_t scanned_length; /* bytes after `read_position` that contain no separator */
    uint64_t line_number;  /* of the last line consumed, counting blank lines */
    uint64_t byte_count;
    uint64_t separator_count; /* only if `counts_lines` */
    bool at_eof;
};

struct line {
    fp_bytes text; /* valid until the next line_reader_fill */
    uint64_t number;
    const char *error; /* why the line is invalid, or nullptr */
};

/* Consumes the next complete line in the buffer, if any. Unless `null_separated`, strips a BOM and
 * trailing CRs, and skips blank lines. */
bool line_reader_next(struct line_reader *reader, struct line *line);

/* Reads stdin once, blocking if it is empty. An error also sets `at_eof`. */
[[nodiscard]] fp_status line_reader_fill(struct line_reader *reader, fp_error *error);

/* False once all of stdin has been consumed. */
static inline bool line_reader_has_more(const struct line_reader *reader)
{
    return !reader->at_eof || reader->read_position < reader->buffer.len;
}

/* Estimates the number of unconsumed lines. Returns false if the input's size is unknown, as for an
 * open pipe. */
bool line_reader_estimate_remaining(const struct line_reader *reader, uint64_t *remaining);

void line_reader_fini(struct line_reader *reader);

#endif
