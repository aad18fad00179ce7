/* Stored task records: whatever decodes must survive encoding and decoding again. The first input
 * byte is the length of the submission, and the status follows it. */
#include "require.h"
#include "storage/sqlite/record.h"

#include <stdlib.h>
#include <string.h>

static bool decode_record(const uint8_t *data, size_t submission_len, size_t size,
                          struct store_task *task)
{
    return record_decode_submission(1, (fp_bytes){"#1", 2}, (fp_bytes){data, submission_len},
                                    task) &&
           record_decode_status((fp_bytes){data + submission_len, size - submission_len}, task);
}

/* Returns the length of the submission. */
static size_t encode_record(struct buffer *out, const struct store_task *task)
{
    require(record_encode_submission(out, task));
    size_t submission_len = out->len;
    require(record_encode_status(out, task->id, &task->status));
    return submission_len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct store_task task, decoded;
    if (size == 0 || data[0] >= size || !decode_record(data + 1, data[0], size - 1, &task))
        return 0;
    struct store_task *copy = store_copy_task(&task);
    require(copy);
    struct buffer first = {}, second = {};
    size_t submission_len = encode_record(&first, copy);
    require(decode_record(first.data, submission_len, first.len, &decoded));
    encode_record(&second, &decoded);
    require(first.len == second.len && memcmp(first.data, second.data, first.len) == 0);
    buffer_fini(&first);
    buffer_fini(&second);
    free(copy);
    return 0;
}
