/* A pipe from a supervised program into one stream of a task's output. Not thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_CAPTURE_H
#define FARPOOL_EXECUTION_PROCESS_CAPTURE_H

#include "execution/output.h"
#include "execution/process/supervisor.h"

struct capture {
    enum stream stream;
    int pipe_fd; /* the server's end, non-blocking; -1 before capture_open */
    bool is_enlarged;
};

/* Returns the program's end, for the caller to close, or -1 with errno set. */
int capture_open(struct capture *capture, enum stream stream);

/* Makes one non-blocking read from the pipe. Stops the program if `output` rejects the bytes, and
 * discards them if `output` is nullptr. */
void capture_read(struct capture *capture, struct supervisor *supervisor, struct output *output);

/* Reads all the bytes that are in the pipe at the time of the call. */
void capture_drain(struct capture *capture, struct supervisor *supervisor, struct output *output);

#endif
