/* Reading raw bytes from stdin. */
#ifndef FARPOOL_CLI_STDIN_READER_H
#define FARPOOL_CLI_STDIN_READER_H

#include "base/buffer.h"

#include <farpool/client.h>

/* Whether stdin is the controlling terminal and another process group is in its foreground. */
bool stdin_is_background_terminal(void);

/* Replaces stdin with `path`, opened with the additional `flags`. A failure changes nothing. */
void stdin_reopen(const char *path, int flags);

/* stdin_read, but appends nothing instead of waiting if stdin is non-blocking, or is a background
 * terminal while SIGTTIN is blocked. */
[[nodiscard]] fp_status stdin_try_read(struct buffer *buffer, size_t max_length, bool *at_eof,
                                       fp_error *error);

/* Appends one read of at most `max_length` bytes to `buffer`, blocking if there are none. Sets
 * `*at_eof` at the end of input. */
[[nodiscard]] fp_status stdin_read(struct buffer *buffer, size_t max_length, bool *at_eof,
                                   fp_error *error);

/* Reads all of stdin into `storage`, which the caller frees, and points `task->input` at it. Fails
 * with FP_ELIMIT past the servers' --max-payload. */
[[nodiscard]] fp_status stdin_read_task_input(fp_client *client, fp_task *task,
                                              struct buffer *storage, fp_error *error);

#endif
