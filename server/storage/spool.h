/* The directory of task output that is too large for the database: TASK_ID.GENERATION.out and .log.
 * Every function is thread-safe and may block on the disk. */
#ifndef FARPOOL_STORAGE_SPOOL_H
#define FARPOOL_STORAGE_SPOOL_H

#include <farpool/status.h>

enum stream : uint8_t {
    STREAM_OUTPUT, /* a function's result, or stdout */
    STREAM_LOG,    /* a function's log, or stderr */
};
constexpr int STREAM_COUNT = 2;

/* Identifies the files of one attempt. */
struct spool_key {
    uint64_t task_id;
    uint64_t generation;
};

struct spool;

/* Whether `directory` exists and has a spool file. */
bool spool_has_files(const char *directory);

/* Creates `directory` if it is missing. */
[[nodiscard]] fp_status spool_open(const char *directory, struct spool **spool, fp_error *error);

/* Accepts nullptr. */
void spool_close(struct spool *spool);

/* Reads exactly `len` bytes at `offset` of a finished stream of `stream_length` bytes, and verifies
 * their checksums. FP_ENOTFOUND if the file is missing; FP_EIO if it is truncated or corrupt. */
[[nodiscard]] fp_status spool_read(const struct spool *spool, struct spool_key key,
                                   enum stream stream, uint64_t stream_length, uint64_t offset,
                                   void *data, size_t len, fp_error *error);

/* The same for a stream that is still being written, which has no checksums yet. */
[[nodiscard]] fp_status spool_read_unfinished(const struct spool *spool, struct spool_key key,
                                              enum stream stream, uint64_t offset, void *data,
                                              size_t len, fp_error *error);

/* These delete the attempt's two files, or one of them. A missing file is ignored. */
void spool_remove(const struct spool *spool, struct spool_key key);
void spool_remove_stream(const struct spool *spool, struct spool_key key, enum stream stream);

/* Deletes each spool file for which `is_referenced` returns false. */
void spool_remove_orphans(const struct spool *spool,
                          bool (*is_referenced)(void *arg, struct spool_key key), void *arg);

/* Writes one stream, on one thread at a time. The functions that return an int return 0 or an errno
 * value. */
struct spool_writer;

[[nodiscard]] int spool_writer_open(const struct spool *spool, struct spool_key key,
                                    enum stream stream, struct spool_writer **writer);

/* A failure appends nothing. */
[[nodiscard]] int spool_writer_append(struct spool_writer *writer, const void *data, size_t len);

/* Appends the checksums, and syncs the file and the directory. Only spool_writer_close may follow.
 */
[[nodiscard]] int spool_writer_finish(struct spool_writer *writer);

/* Leaves the file in the spool. Accepts nullptr. */
void spool_writer_close(struct spool_writer *writer);

#endif
