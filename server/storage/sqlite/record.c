/* Integers are varints. A byte string has a length prefix, and a text string includes its NUL, so
 * that decoding neither copies nor allocates, unlike protobuf-c.
 *
 * Version 2 is VERSION_2_MARKER, the fields of version 1, further fields, and a checksum. */
#include "storage/sqlite/record.h"

#include "base/varint.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

/* A non-canonical varint, which version 1 never wrote. */
static const uint8_t VERSION_2_MARKER[] = {0x80, 0x00};

/* An upper bound on everything in a record but the contents of its strings. */
constexpr size_t MAX_OVERHEAD = 32 * VARINT_MAX_SIZE;

/* In stored order. A change needs a new schema version. */
#define STATUS_INTEGERS(FIELD)                                                                     \
    FIELD(state)                                                                                   \
    FIELD(result_state)                                                                            \
    FIELD(reason)                                                                                  \
    FIELD(may_have_started)                                                                        \
    FIELD(consumed_stdin)                                                                          \
    FIELD(stdin_ended)                                                                             \
    FIELD(exit_code)                                                                               \
    FIELD(signal)                                                                                  \
    FIELD(attempts)                                                                                \
    FIELD(runs)                                                                                    \
    FIELD(failures)                                                                                \
    FIELD(started_us)                                                                              \
    FIELD(finished_us)                                                                             \
    FIELD(due_us)                                                                                  \
    FIELD(generation)                                                                              \
    FIELD(output.spooled_length)                                                                   \
    FIELD(log.spooled_length)

bool record_has_external_input(const struct store_task *task)
{
    return task->input.len > STORE_INLINE_INPUT && !pb_state_is_final(task->status.state);
}

uint32_t record_compute_checksum(uint64_t task_id, fp_bytes bytes)
{
    return (uint32_t)(XXH3_64bits(bytes.data, bytes.len) ^ task_id ^ (task_id >> 32));
}

/* The key has its own column, and is covered by the submission's checksum through this seed. */
static uint64_t compute_submission_seed(uint64_t task_id, fp_bytes key)
{
    return record_compute_checksum(task_id, key);
}

/* Encoding */

static uint8_t *write_bytes(uint8_t *position, fp_bytes bytes)
{
    position = varint_write(position, bytes.len);
    return bytes.len ? mempcpy(position, bytes.data, bytes.len) : position;
}

static fp_bytes get_string_bytes(const char *string)
{
    return string && *string ? (fp_bytes){string, strlen(string) + 1} : (fp_bytes){};
}

/* Returns the position of the first field, or nullptr if out of memory. */
static uint8_t *begin_record(struct buffer *out, size_t content_size)
{
    if (!buffer_reserve(out, MAX_OVERHEAD + content_size))
        return nullptr;
    return mempcpy(out->data + out->len, VERSION_2_MARKER, sizeof VERSION_2_MARKER);
}

static void end_record(struct buffer *out, uint8_t *end, uint64_t seed)
{
    fp_bytes record = {out->data + out->len, (size_t)(end - out->data) - out->len};
    uint32_t checksum = htole32(record_compute_checksum(seed, record));
    memcpy(end, &checksum, sizeof checksum);
    out->len += record.len + sizeof checksum;
}

bool record_encode_submission(struct buffer *out, const struct store_task *task)
{
    fp_bytes owner = get_string_bytes(task->owner), pool = get_string_bytes(task->pool);
    bool is_external = record_has_external_input(task);
    fp_bytes input =
        is_external || pb_state_is_final(task->status.state) ? (fp_bytes){} : task->input;
    uint8_t *position = begin_record(out, owner.len + pool.len + task->digest.len + task->spec.len +
                                              input.len + task->request_key.len);
    if (!position)
        return false;
    position = varint_write(position, (uint64_t)task->submitted_us);
    position = write_bytes(position, owner);
    position = write_bytes(position, pool);
    position = write_bytes(position, task->digest);
    position = write_bytes(position, task->spec);
    position = write_bytes(position, input);
    position = varint_write(position, is_external ? task->input.len : 0);
    position = write_bytes(position, task->request_key);
    end_record(out, position, compute_submission_seed(task->id, task->key));
    return true;
}

bool record_encode_status(struct buffer *out, uint64_t task_id, const struct store_status *status)
{
    fp_bytes message = get_string_bytes(status->message);
    uint8_t *position =
        begin_record(out, message.len + status->output.bytes.len + status->log.bytes.len);
    if (!position)
        return false;
#define WRITE_INTEGER(member) position = varint_write(position, (uint64_t)status->member);
    STATUS_INTEGERS(WRITE_INTEGER)
    position = write_bytes(position, message);
    position = write_bytes(position, status->output.bytes);
    position = write_bytes(position, status->log.bytes);
    position = varint_write(position, status->cpu_us);
    position = varint_write(position, status->peak_memory_bytes);
    position = varint_write(position, status->evicted_length);
    end_record(out, position, task_id);
    return true;
}

/* Decoding */

struct record_decoder {
    fp_bytes remaining;
    bool is_version_2;
    bool is_malformed; /* sticky */
};

/* Verifies and strips the marker and the checksum, if `encoded` has them. */
static struct record_decoder open_record(fp_bytes encoded, uint64_t seed)
{
    uint32_t checksum;
    if (encoded.len < sizeof VERSION_2_MARKER + sizeof checksum ||
        memcmp(encoded.data, VERSION_2_MARKER, sizeof VERSION_2_MARKER) != 0)
        return (struct record_decoder){.remaining = encoded};
    const uint8_t *start = encoded.data;
    encoded.len -= sizeof checksum;
    memcpy(&checksum, start + encoded.len, sizeof checksum);
    return (struct record_decoder){
        .remaining = {start + sizeof VERSION_2_MARKER, encoded.len - sizeof VERSION_2_MARKER},
        .is_version_2 = true,
        .is_malformed = le32toh(checksum) != record_compute_checksum(seed, encoded),
    };
}

static uint64_t read_integer(struct record_decoder *decoder)
{
    uint64_t value;
    decoder->is_malformed |= !varint_read(&decoder->remaining, VARINT_MAX_SIZE, &value);
    return value;
}

static fp_bytes read_bytes(struct record_decoder *decoder)
{
    uint64_t len = read_integer(decoder);
    decoder->is_malformed |= len > decoder->remaining.len;
    if (decoder->is_malformed || len == 0)
        return (fp_bytes){};
    const uint8_t *data = decoder->remaining.data;
    decoder->remaining = (fp_bytes){data + len, decoder->remaining.len - len};
    return (fp_bytes){data, len};
}

static const char *read_string(struct record_decoder *decoder)
{
    fp_bytes bytes = read_bytes(decoder);
    const char *string = bytes.len ? bytes.data : "";
    decoder->is_malformed |= bytes.len && string[bytes.len - 1] != '\0';
    return string;
}

static bool is_fully_decoded(const struct record_decoder *decoder)
{
    return !decoder->is_malformed && decoder->remaining.len == 0;
}

bool record_decode_submission(uint64_t task_id, fp_bytes key, fp_bytes encoded,
                              struct store_task *task)
{
    struct record_decoder decoder = open_record(encoded, compute_submission_seed(task_id, key));
    *task = (struct store_task){.id = task_id, .key = key};
    task->submitted_us = (int64_t)read_integer(&decoder);
    task->owner = read_string(&decoder);
    task->pool = read_string(&decoder);
    task->digest = read_bytes(&decoder);
    task->spec = read_bytes(&decoder);
    task->input = read_bytes(&decoder);
    uint64_t external_input_len = read_integer(&decoder);
    if (external_input_len)
        task->input = (fp_bytes){nullptr, external_input_len};
    if (decoder.is_version_2)
        task->request_key = read_bytes(&decoder);
    return is_fully_decoded(&decoder) &&
           (external_input_len == 0 || external_input_len > STORE_INLINE_INPUT);
}

bool record_decode_status(fp_bytes encoded, struct store_task *task)
{
    struct record_decoder decoder = open_record(encoded, task->id);
    struct store_status *status = &task->status;
#define READ_INTEGER(member) status->member = (typeof(status->member))read_integer(&decoder);
    STATUS_INTEGERS(READ_INTEGER)
    status->message = read_string(&decoder);
    status->output.bytes = read_bytes(&decoder);
    status->log.bytes = read_bytes(&decoder);
    if (decoder.is_version_2) {
        status->cpu_us = read_integer(&decoder);
        status->peak_memory_bytes = read_integer(&decoder);
        status->evicted_length = read_integer(&decoder);
        task->is_deleted = status->evicted_length > 0;
    }
    if (pb_state_is_final(status->state))
        task->input = (fp_bytes){};
    return is_fully_decoded(&decoder) && (unsigned)status->state <= PB_STATE(LOST);
}
