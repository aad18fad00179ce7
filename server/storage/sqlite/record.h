/* Encodes a task as two checksummed byte strings: its submission, which is immutable, and its
 * status. A column per member would double the cost of a commit. Thread-safe. */
#ifndef FARPOOL_STORAGE_SQLITE_RECORD_H
#define FARPOOL_STORAGE_SQLITE_RECORD_H

#include "base/buffer.h"
#include "storage/task_store.h"

/* Whether the task's input is stored in a separate row. */
bool record_has_external_input(const struct store_task *task);

/* The checksum of `bytes` that belong to `task_id`. */
uint32_t record_compute_checksum(uint64_t task_id, fp_bytes bytes);

/* These append to `out`, and return false if out of memory. */
[[nodiscard]] bool record_encode_submission(struct buffer *out, const struct store_task *task);
[[nodiscard]] bool record_encode_status(struct buffer *out, uint64_t task_id,
                                        const struct store_status *status);

/* These return false if the encoding is malformed or its checksum does not match. `task` points
 * into their arguments. Decoding the submission initializes `task`; decoding the status completes
 * it, and sets `is_deleted` if the output was evicted. */
[[nodiscard]] bool record_decode_submission(uint64_t task_id, fp_bytes key, fp_bytes encoded,
                                            struct store_task *task);
[[nodiscard]] bool record_decode_status(fp_bytes encoded, struct store_task *task);

#endif
