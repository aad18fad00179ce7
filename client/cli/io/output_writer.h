/* Copies tasks' bytes to stdout and stderr unchanged. Not thread-safe.
 *
 * It avoids stdio, which loses data on a non-blocking descriptor and does not keep errno. */
#ifndef FARPOOL_CLI_OUTPUT_WRITER_H
#define FARPOOL_CLI_OUTPUT_WRITER_H

#include "base/buffer.h"

/* Zero-initialized, it is ready for use. */
struct output_writer {
    struct buffer pending;
    int error;        /* an errno value; once it is set, stdout data is discarded */
    bool is_mid_line; /* the last byte for stdout was not a newline */
    bool has_checked_terminal;
    bool is_terminal;
};

/* Writes to stdout. Small writes are buffered until output_writer_flush. */
void output_writer_write(struct output_writer *writer, fp_bytes bytes);

/* Flushes stdout, and then writes to stderr. */
void output_writer_write_stderr(struct output_writer *writer, fp_bytes bytes);

/* Blocks until all data is written, a write fails or a signal is caught. Call it before waiting. */
void output_writer_flush(struct output_writer *writer);

bool output_writer_is_terminal(struct output_writer *writer);

/* If stdout is a terminal, terminates an incomplete line. */
void output_writer_end_task(struct output_writer *writer);

/* Flushes and frees. Returns `exit_code`, or the exit code for a failed write, which it reports.
 * EPIPE is silent and gives 141, as SIGPIPE does. */
int output_writer_close(struct output_writer *writer, int exit_code);

#endif
