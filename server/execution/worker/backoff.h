/* Exponential backoff for a worker that cannot start. During the delay, a task that needs a new
 * process fails immediately with the last error. Thread-safe; the lock is a leaf. */
#ifndef FARPOOL_EXECUTION_WORKER_BACKOFF_H
#define FARPOOL_EXECUTION_WORKER_BACKOFF_H

#include "execution/run.h"

struct start_failure {
    fp_error cause;
    char log[4096]; /* the tail of the worker's stdout and stderr */
    size_t log_len;
};

struct backoff {
    pthread_mutex_t lock;
    fp_nanos delay; /* 0 until a start fails, and again after one succeeds */
    fp_nanos retry_time;
    struct start_failure last;
};

#define BACKOFF_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}

/* During a delay, fails `run` and returns true. */
bool backoff_reject_run(struct backoff *backoff, struct run *run);

/* Fails `run`, whose log has the worker's output, and starts a delay. */
void backoff_record_failure(struct backoff *backoff, struct run *run, const char *program,
                            const char *exit_description);

void backoff_reset(struct backoff *backoff);

#endif
