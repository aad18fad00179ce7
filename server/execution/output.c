#include "execution/output.h"

#include "text/file.h"
#include "text/quantity.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

constexpr size_t MAX_MEMORY_BYTES_ON_FULL_DISK = 1 << 20;

/* Any other error code is an errno value. */
constexpr int LIMIT_EXCEEDED = -1;
constexpr int QUOTA_EXCEEDED = -2;

void output_init(struct output *output, const struct output_policy *policy, struct spool_key key)
{
    *output = (struct output){
        .policy = policy, .key = key, .lock = PTHREAD_MUTEX_INITIALIZER, .close_event_fd = -1};
}

void output_fini(struct output *output)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        free(output->streams[i].memory);
        spool_writer_close(output->streams[i].writer);
    }
}

static int reserve_memory(struct output *output, struct output_stream *stream, size_t min_capacity)
{
    if (min_capacity <= stream->capacity)
        return 0;
    /* No reader accesses an empty stream, so the first append, often the only one, takes no lock.
     */
    bool is_shared = stream->memory != nullptr;
    size_t capacity = min_capacity > 2 * stream->capacity ? min_capacity : 2 * stream->capacity;
    if (is_shared)
        pthread_mutex_lock(&output->lock);
    uint8_t *memory = realloc(stream->memory, capacity);
    if (memory) {
        stream->memory = memory;
        stream->capacity = capacity;
    }
    if (is_shared)
        pthread_mutex_unlock(&output->lock);
    return memory ? 0 : ENOMEM;
}

static void close_spool_file(struct output_stream *stream)
{
    spool_writer_close(stream->writer);
    stream->writer = nullptr;
}

/* Creates the spool file and copies the stream's memory to it. */
static int create_spool_file(struct output *output, enum stream index)
{
    struct output_stream *stream = &output->streams[index];
    int error_code = spool_writer_open(output->policy->spool, output->key, index, &stream->writer);
    return error_code ? error_code
                      : spool_writer_append(stream->writer, stream->memory, stream->length);
}

static int finish_spool_file(struct output_stream *stream)
{
    int error_code = spool_writer_finish(stream->writer);
    stream->has_checksums = error_code == 0;
    close_spool_file(stream);
    return error_code;
}

/* Redirects readers to the spool file, and frees the stream's memory. */
static void switch_to_spool(struct output *output, struct output_stream *stream)
{
    pthread_mutex_lock(&output->lock);
    stream->is_spooled = true;
    pthread_mutex_unlock(&output->lock);
    free(stream->memory);
    stream->memory = nullptr;
    stream->capacity = 0;
}

/* Undoes a failed move to the spool. The stream's memory is intact. */
static void discard_spool_file(struct output *output, enum stream index)
{
    close_spool_file(&output->streams[index]);
    spool_remove_stream(output->policy->spool, output->key, index);
}

static int append_to_spool(struct output *output, enum stream index, const void *data, size_t len)
{
    struct output_stream *stream = &output->streams[index];
    if (stream->is_spooled)
        return spool_writer_append(stream->writer, data, len);
    int error_code = create_spool_file(output, index);
    if (!error_code)
        error_code = spool_writer_append(stream->writer, data, len);
    if (error_code)
        discard_spool_file(output, index);
    else
        switch_to_spool(output, stream);
    return error_code;
}

static int append_to_stream(struct output *output, enum stream index, const void *data, size_t len)
{
    struct output_stream *stream = &output->streams[index];
    uint64_t total = output->streams[STREAM_OUTPUT].length + output->streams[STREAM_LOG].length;
    if (len > output->policy->limit - total)
        return LIMIT_EXCEEDED;
    if (output->policy->reserve && !output->policy->reserve(output, total + len, &output->quota))
        return QUOTA_EXCEEDED;
    if (output->policy->spool && stream->length + len > OUTPUT_MEMORY_BYTES) {
        int spool_error = append_to_spool(output, index, data, len);
        /* On a full disk, a moderate stream stays in memory and is stored in the disk reserve. */
        if (!errno_is_disk_full(spool_error) || stream->is_spooled ||
            stream->length + len > MAX_MEMORY_BYTES_ON_FULL_DISK)
            return spool_error;
    }
    assert(!stream->is_spooled);
    int error_code = reserve_memory(output, stream, stream->length + len);
    if (error_code)
        return error_code;
    assert(stream->memory);
    memcpy(stream->memory + stream->length, data, len);
    return 0;
}

bool output_append(struct output *output, enum stream stream, const void *data, size_t len)
{
    if (output->error_code || len == 0)
        return !output->error_code;
    output->error_code = append_to_stream(output, stream, data, len);
    if (output->error_code)
        return false;
    /* Sequentially consistent with output_watch: either the watcher sees the new length, or this
     * thread sees `is_watched`. */
    atomic_fetch_add(&output->streams[stream].length, len);
    if (atomic_load(&output->is_watched) && atomic_exchange(&output->is_watched, false))
        output->policy->on_append(output);
    return true;
}

static fp_status report_error(const struct output *output, int error_code, fp_error *error)
{
    char limit[QUANTITY_TEXT_SIZE];
    if (error_code == QUOTA_EXCEEDED)
        return fp_error_set(error, FP_ELIMIT,
                            "the task's output would take its token over its --max-store of %s",
                            size_format(output->quota, limit));
    if (error_code != LIMIT_EXCEEDED)
        return fp_error_set(error, FP_EIO, "the server cannot store the task's output: %s",
                            strerror(error_code));
    return fp_error_set(error, FP_ELIMIT, "the task's output exceeded the limit of %s; %s",
                        size_format(output->policy->limit, limit), output->policy->advice);
}

fp_status output_finish(struct output *output, fp_error *error)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        int error_code = output->streams[i].writer ? finish_spool_file(&output->streams[i]) : 0;
        if (!output->error_code)
            output->error_code = error_code;
    }
    return output->error_code ? report_error(output, output->error_code, error) : FP_OK;
}

fp_status output_move_to_spool(struct output *output, fp_error *error)
{
    for (enum stream i = 0; output->policy->spool && i < STREAM_COUNT; i++) {
        struct output_stream *stream = &output->streams[i];
        assert(!stream->writer);
        if (stream->is_spooled || stream->length <= OUTPUT_SMALL_STREAM_BYTES)
            continue;
        int error_code = create_spool_file(output, i);
        if (!error_code)
            error_code = finish_spool_file(stream);
        if (error_code) {
            discard_spool_file(output, i);
            return report_error(output, error_code, error);
        }
        switch_to_spool(output, stream);
    }
    return FP_OK;
}

uint64_t output_get_length(const struct output *output, enum stream stream)
{
    return atomic_load(&output->streams[stream].length);
}

fp_status output_read(struct output *output, enum stream stream, uint64_t offset, void *data,
                      size_t len, fp_error *error)
{
    if (len == 0)
        return FP_OK;
    const struct output_stream *source = &output->streams[stream];
    assert(offset + len <= source->length);
    pthread_mutex_lock(&output->lock);
    bool is_spooled = source->is_spooled;
    if (!is_spooled)
        memcpy(data, source->memory + offset, len);
    pthread_mutex_unlock(&output->lock);
    if (!is_spooled)
        return FP_OK;
    const struct spool *spool = output->policy->spool;
    if (!source->has_checksums)
        return spool_read_unfinished(spool, output->key, stream, offset, data, len, error);
    return spool_read(spool, output->key, stream, source->length, offset, data, len, error);
}

void output_watch(struct output *output)
{
    atomic_store(&output->is_watched, true);
}

static void signal_close_request(const struct output *output)
{
    if (output->is_close_requested && output->close_event_fd >= 0)
        eventfd_write(output->close_event_fd, 1);
}

void output_request_close(struct output *output)
{
    pthread_mutex_lock(&output->lock);
    output->is_close_requested = true;
    signal_close_request(output);
    pthread_mutex_unlock(&output->lock);
}

void output_set_close_eventfd(struct output *output, int fd)
{
    pthread_mutex_lock(&output->lock);
    output->close_event_fd = fd;
    signal_close_request(output);
    pthread_mutex_unlock(&output->lock);
}

bool output_is_spooled(const struct output *output, enum stream stream)
{
    return output->streams[stream].is_spooled;
}

fp_bytes output_get_bytes(const struct output *output, enum stream stream)
{
    if (output_is_spooled(output, stream))
        return (fp_bytes){};
    return (fp_bytes){output->streams[stream].memory, output_get_length(output, stream)};
}
