/* The parameters and the outcome of one attempt at a task, which runs on a pool thread. */
#ifndef FARPOOL_EXECUTION_RUN_H
#define FARPOOL_EXECUTION_RUN_H

#include "execution/function.h"
#include "execution/output.h"
#include "execution/stdin_buffer.h"
#include "protocol/messages.h"

#include <farpool/executor.h>

constexpr size_t RUN_MESSAGE_SIZE = 1024; /* a longer message is truncated */

struct run_outcome {
    /* NONE on success; any other value is a failure. If the token fired, this says only how the
     * function or process terminated, and the caller chooses the final state. */
    pb_reason reason;
    int32_t exit_code; /* with EXIT_CODE; with ERROR, 126 or 127 if it could not be started */
    int32_t signal;    /* with SIGNAL */
    /* The process had exited, or the worker had responded, before the token's stop request took
     * effect, so the other members are its real result. */
    bool finished_before_stop;
    bool is_permanent; /* the function asked that its failure not be retried */
    char *message;     /* UTF-8, freed by the caller; nullptr on success or if out of memory */
    /* Of the process tree; both 0 unless the task ran in a process of its own. */
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
};

/* Zero-initialize it. All pointers are borrowed until run_execute returns. */
struct run {
    const struct function *function; /* from registry_validate_task, or nullptr for a command */
    const pb_command *command;       /* nullptr for a function */
    const pb_options *options;       /* may be nullptr */
    fp_bytes input;
    fp_token *token;                   /* fires on cancellation and on timeout */
    struct stdin_buffer *stdin_buffer; /* with live_stdin, else nullptr */
    struct output *output;

    uint64_t connection_id;  /* of the client that invoked the task; 0 for a submitted task */
    const char *store_id;    /* with task_id, the handle of a submitted task */
    uint64_t task_id;        /* 0 for an invoked task */
    uint32_t attempt_number; /* from 1 */
    const char *owner;       /* the token's name; may be nullptr */

    _Atomic float progress; /* 0 to 1; any thread may read it during the run */
    struct run_outcome outcome;
};

/* Returns the stricter of the function's sandbox and the one that the task requests. */
enum sandbox_level run_get_sandbox(const struct run *run);

/* Records a failure, unless one is already recorded. */
[[gnu::format(printf, 3, 4)]] void run_fail(struct run *run, pb_reason reason, const char *format,
                                            ...);

/* Clamps `fraction` to [0, 1]; NaN becomes 0. */
void run_set_progress(struct run *run, double fraction);

#endif
