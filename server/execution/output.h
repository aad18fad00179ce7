/* The two streams that one attempt writes: its output and its log.
 *
 * One thread, the writer, appends; any thread may read concurrently. A stream only grows. It is in
 * memory until it exceeds OUTPUT_MEMORY_BYTES, and entirely in the spool from then on. The lock is
 * a leaf: no callback or disk access happens under it. */
#ifndef FARPOOL_EXECUTION_OUTPUT_H
#define FARPOOL_EXECUTION_OUTPUT_H

#include "storage/spool.h"

#include <pthread.h>
#include <stdatomic.h>

constexpr size_t OUTPUT_MEMORY_BYTES = 64 << 10;

/* output_move_to_spool leaves a stream of up to this length in memory. */
constexpr size_t OUTPUT_SMALL_STREAM_BYTES = 1 << 10;

struct output;

/* Shared by many outputs, and outlives them. */
struct output_policy {
    const struct spool *spool; /* nullptr keeps everything in memory, as for Invoke */
    uint64_t limit;            /* maximum total length of the two streams */
    const char *advice;        /* appended to the error message about `limit` */
    /* Called on the writer's thread, with no lock held, once for each output_watch. */
    void (*on_append)(struct output *output);
    /* Optional. Called like `on_append`, before the total length grows to `length`. Returns false,
     * having set `*quota`, if that would exceed the --max-store of the task's token. */
    bool (*reserve)(struct output *output, uint64_t length, uint64_t *quota);
};

struct output_stream {
    uint8_t *memory;
    size_t capacity;
    _Atomic uint64_t length;
    struct spool_writer *writer; /* non-null while the spool file is open */
    atomic_bool is_spooled;
    atomic_bool has_checksums; /* the spool file is finished */
};

/* May be embedded. The members are private, except that `key` may be read. */
struct output {
    const struct output_policy *policy;
    struct spool_key key;
    struct output_stream streams[STREAM_COUNT];
    pthread_mutex_t lock; /* readers hold it to copy from `memory`, and the writer to replace it */
    atomic_bool is_watched;
    bool is_close_requested; /* guarded by `lock` */
    int close_event_fd;      /* signalled by output_request_close; -1 if none; guarded by `lock` */
    int error_code;          /* 0, or why an append failed */
    uint64_t quota;          /* set by the policy's `reserve` */
};

/* Neither allocates nor makes a system call. `key` is used only if the policy has a spool. */
void output_init(struct output *output, const struct output_policy *policy, struct spool_key key);

/* Frees memory, and leaves any files in the spool. No reader may remain. */
void output_fini(struct output *output);

/* For the writer; may block on the disk. Returns false if this or an earlier append exceeded the
 * limit or failed. */
[[nodiscard]] bool output_append(struct output *output, enum stream stream, const void *data,
                                 size_t len);

/* For the writer, after the last append: syncs and closes the spool files, and reports the first
 * failure of any append. */
[[nodiscard]] fp_status output_finish(struct output *output, fp_error *error);

/* For the writer, after output_finish: moves each stream longer than OUTPUT_SMALL_STREAM_BYTES to
 * the spool, syncs it and frees its memory, which invalidates results of output_get_bytes. A stream
 * that cannot be moved stays in memory. Does nothing if the policy has no spool. */
[[nodiscard]] fp_status output_move_to_spool(struct output *output, fp_error *error);

/* Thread-safe. */
uint64_t output_get_length(const struct output *output, enum stream stream);

/* Copies exactly `len` bytes, which must lie within an earlier result of output_get_length.
 * Thread-safe; blocks on the disk only if the stream is spooled. */
[[nodiscard]] fp_status output_read(struct output *output, enum stream stream, uint64_t offset,
                                    void *data, size_t len, fp_error *error);

/* Requests one call of `on_append` after the next append. To miss no append, check the lengths
 * after this call. Thread-safe. */
void output_watch(struct output *output);

/* Asks the writer to close its source of STREAM_OUTPUT, because the reader has exited. Only
 * commands act on it. Thread-safe; does not block. */
void output_request_close(struct output *output);

/* For the writer: `fd` is an eventfd to signal once a close is requested, or -1. */
void output_set_close_eventfd(struct output *output, int fd);

/* Thread-safe. */
bool output_is_spooled(const struct output *output, enum stream stream);

/* After the writer has finished: the stream's bytes, valid until output_fini, or no bytes if it is
 * spooled. */
fp_bytes output_get_bytes(const struct output *output, enum stream stream);

#endif
