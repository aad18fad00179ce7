/* Parses a worker's response into a task's output, progress and outcome. The bytes are untrusted,
 * and memory use is constant. Not thread-safe. */
#ifndef FARPOOL_EXECUTION_WORKER_WORKER_RESPONSE_H
#define FARPOOL_EXECUTION_WORKER_WORKER_RESPONSE_H

#include "execution/run.h"
#include "execution/worker/worker_framing.h"

constexpr size_t RESPONSE_TEXT_BYTES = 500;

/* Zero-initialize it, and set `run`. */
struct worker_response {
    struct run *run;
    struct message_reader reader;
    char text[RESPONSE_TEXT_BYTES + 1]; /* the start of an error or progress body */
    size_t text_len;
    bool is_text_logged;   /* the error was too long, and goes to the log as well */
    bool requests_context; /* the worker sent `context`; cleared by whoever replies */
    bool is_released;      /* the worker sent `release` */
};

enum response_state : uint8_t {
    RESPONSE_PARTIAL,
    RESPONSE_COMPLETE,
    RESPONSE_INVALID, /* the task has failed, and the worker must be terminated */
};

/* Must not be called again after a result other than RESPONSE_PARTIAL. */
enum response_state worker_response_parse(struct worker_response *response, fp_bytes bytes);

#endif
