/* Asynchronous reads of a task's output, whether it is being written, in memory or spooled. The
 * cursor is the only state, so a reader can resume on any connection. Lock held. */
#ifndef FARPOOL_SCHEDULER_OUTPUT_READER_H
#define FARPOOL_SCHEDULER_OUTPUT_READER_H

#include "runtime/io_queue.h"
#include "storage/spool.h"
#include "storage/task_store.h"

struct task;

struct output_cursor {
    uint64_t generation; /* if it is not the current one, reading restarts at offset 0 */
    uint64_t offsets[STREAM_COUNT];
};

struct output_chunk {
    const struct store_task *record; /* as it was when the read started */
    uint64_t generation;
    fp_bytes streams[STREAM_COUNT];
    bool has_more;
};

/* Exactly one of `chunk` and `error` is set. */
typedef void output_chunk_callback(void *arg, const struct output_chunk *chunk,
                                   const fp_error *error);

struct output_read {
    struct task *task; /* nullptr once it is resolved */
    const struct store_task *record;
    struct output_cursor cursor;
    size_t max_length; /* for each stream */
    output_chunk_callback *callback;
    void *arg;
};

/* Whether the task has output past `cursor`. If not, TASK_NOTIFY_OUTPUT signals the next write. */
bool output_reader_poll(struct task *task, const struct store_task *record,
                        const struct output_cursor *cursor);

/* Starts a read that io_job_cancel(slot) can cancel. FP_EINVAL or FP_ENOMEM has started nothing. */
[[nodiscard]] fp_status output_reader_start(const struct spool *spool, struct io_queue *queue,
                                            const struct output_read *read, struct io_job **slot,
                                            fp_error *error);

#endif
