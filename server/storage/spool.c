/* A spool file is the stream's bytes followed by a little-endian XXH3 checksum for each block of
 * them. The checksums are seeded with the file's name and the block's index, so misplaced data is
 * detected too. Store version 1 wrote the bytes alone; the file's size tells the formats apart. */
#include "storage/spool.h"

#include "base/buffer.h"
#include "text/file.h"

#include <assert.h>
#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* Redirects XXH3 to the widest vector instructions of the CPU. The hashes are the same. */
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

constexpr size_t FILE_NAME_SIZE = 48;
constexpr size_t CHECKSUM_BLOCK_SIZE = 16 << 10;
constexpr uint64_t WRITEBACK_BYTES = 16 << 20;

struct spool {
    int directory_fd;
};

struct spool_writer {
    const struct spool *spool;
    int fd;
    uint64_t seed;
    uint64_t length;
    struct buffer checksums;                    /* of the complete blocks */
    uint8_t partial_block[CHECKSUM_BLOCK_SIZE]; /* the bytes after those */
};

/* An open spool file. */
struct spool_reader {
    int fd;
    char name[FILE_NAME_SIZE];
};

static const char *format_file_name(struct spool_key key, enum stream stream,
                                    char name[FILE_NAME_SIZE])
{
    snprintf(name, FILE_NAME_SIZE, "%" PRIu64 ".%" PRIu64 ".%s", key.task_id, key.generation,
             stream == STREAM_OUTPUT ? "out" : "log");
    return name;
}

static bool parse_file_name(const char *name, struct spool_key *key)
{
    char *end;
    key->task_id = strtoull(name, &end, 10);
    if (*end != '.')
        return false;
    key->generation = strtoull(end + 1, nullptr, 10);
    char expected[FILE_NAME_SIZE];
    return strcmp(name, format_file_name(*key, STREAM_OUTPUT, expected)) == 0 ||
           strcmp(name, format_file_name(*key, STREAM_LOG, expected)) == 0;
}

static uint64_t compute_seed(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static uint64_t compute_checksum(uint64_t seed, uint64_t block_index, const void *data, size_t len)
{
    return htole64(XXH3_64bits(data, len) ^ (seed + block_index));
}

bool spool_has_files(const char *directory)
{
    DIR *entries = opendir(directory);
    if (!entries)
        return false;
    struct spool_key key;
    const struct dirent *entry;
    while ((entry = readdir(entries)) && !parse_file_name(entry->d_name, &key))
        continue;
    bool has_files = entry != nullptr;
    closedir(entries);
    return has_files;
}

fp_status spool_open(const char *directory, struct spool **spool, fp_error *error)
{
    fp_status status = file_create_directories(directory, error);
    if (status != FP_OK)
        return status;
    int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd < 0)
        return file_report_errno("open", directory, error);
    *spool = malloc(sizeof **spool);
    if (!*spool) {
        close(directory_fd);
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    }
    (*spool)->directory_fd = directory_fd;
    return FP_OK;
}

void spool_close(struct spool *spool)
{
    if (spool)
        close(spool->directory_fd);
    free(spool);
}

void spool_remove_stream(const struct spool *spool, struct spool_key key, enum stream stream)
{
    char name[FILE_NAME_SIZE];
    unlinkat(spool->directory_fd, format_file_name(key, stream, name), 0);
}

void spool_remove(const struct spool *spool, struct spool_key key)
{
    spool_remove_stream(spool, key, STREAM_OUTPUT);
    spool_remove_stream(spool, key, STREAM_LOG);
}

void spool_remove_orphans(const struct spool *spool,
                          bool (*is_referenced)(void *arg, struct spool_key key), void *arg)
{
    struct dirent **entries;
    int entry_count = scandirat(spool->directory_fd, ".", &entries, nullptr, nullptr);
    if (entry_count < 0)
        return;
    for (int i = 0; i < entry_count; i++) {
        struct spool_key key;
        if (parse_file_name(entries[i]->d_name, &key) && !is_referenced(arg, key))
            unlinkat(spool->directory_fd, entries[i]->d_name, 0);
        free(entries[i]);
    }
    free(entries);
}

/* Reading */

static fp_status report_read_error(const struct spool_reader *reader, fp_status status,
                                   const char *reason, fp_error *error)
{
    return fp_error_set(error, status, "the server cannot read the task's output from spool/%s: %s",
                        reader->name, reason);
}

static fp_status open_reader(const struct spool *spool, struct spool_key key, enum stream stream,
                             struct spool_reader *reader, fp_error *error)
{
    reader->fd = openat(spool->directory_fd, format_file_name(key, stream, reader->name),
                        O_RDONLY | O_CLOEXEC);
    if (reader->fd >= 0)
        return FP_OK;
    return report_read_error(reader, errno == ENOENT ? FP_ENOTFOUND : FP_EIO, strerror(errno),
                             error);
}

static fp_status read_exactly(const struct spool_reader *reader, uint64_t offset, void *data,
                              size_t len, fp_error *error)
{
    for (size_t total = 0; total < len;) {
        ssize_t count =
            pread(reader->fd, (char *)data + total, len - total, (off_t)(offset + total));
        if (count > 0)
            total += (size_t)count;
        else if (count == 0)
            return report_read_error(reader, FP_EIO, "the file is truncated", error);
        else if (errno != EINTR)
            return report_read_error(reader, FP_EIO, strerror(errno), error);
    }
    return FP_OK;
}

/* Reads and verifies up to MAX_BLOCKS_PER_READ blocks. `offset` is the start of a block, and `len`
 * extends to the end of a block or of the stream. */
constexpr size_t MAX_BLOCKS_PER_READ = 16;

static fp_status read_blocks(const struct spool_reader *reader, uint64_t stream_length,
                             uint64_t offset, uint8_t *data, size_t len, fp_error *error)
{
    uint64_t checksums[MAX_BLOCKS_PER_READ] = {};
    uint64_t first_index = offset / CHECKSUM_BLOCK_SIZE, seed = compute_seed(reader->name);
    size_t block_count = howmany(len, CHECKSUM_BLOCK_SIZE);
    assert(offset % CHECKSUM_BLOCK_SIZE == 0 && block_count <= MAX_BLOCKS_PER_READ);
    fp_status status = read_exactly(reader, offset, data, len, error);
    if (status == FP_OK)
        status = read_exactly(reader, stream_length + first_index * sizeof *checksums, checksums,
                              block_count * sizeof *checksums, error);
    for (size_t i = 0; status == FP_OK && i < block_count; i++) {
        size_t start = i * CHECKSUM_BLOCK_SIZE, block_len = MIN(len - start, CHECKSUM_BLOCK_SIZE);
        if (checksums[i] != compute_checksum(seed, first_index + i, data + start, block_len)) {
            char reason[80];
            snprintf(reason, sizeof reason,
                     "the file is damaged (checksum mismatch at offset %" PRIu64 ")",
                     offset + start);
            status = report_read_error(reader, FP_EIO, reason, error);
        }
    }
    return status;
}

static fp_status read_verified(const struct spool_reader *reader, uint64_t stream_length,
                               uint64_t offset, uint8_t *data, size_t len, fp_error *error)
{
    fp_status status = FP_OK;
    for (size_t count; status == FP_OK && len > 0; offset += count, data += count, len -= count) {
        size_t skipped = offset % CHECKSUM_BLOCK_SIZE;
        if (skipped == 0 && len >= CHECKSUM_BLOCK_SIZE) {
            count = MIN(len / CHECKSUM_BLOCK_SIZE, MAX_BLOCKS_PER_READ) * CHECKSUM_BLOCK_SIZE;
            status = read_blocks(reader, stream_length, offset, data, count, error);
        } else {
            uint8_t block[CHECKSUM_BLOCK_SIZE];
            size_t block_len = MIN(stream_length - (offset - skipped), CHECKSUM_BLOCK_SIZE);
            count = MIN(len, block_len - skipped);
            status = read_blocks(reader, stream_length, offset - skipped, block, block_len, error);
            if (status == FP_OK)
                memcpy(data, block + skipped, count);
        }
    }
    return status;
}

fp_status spool_read(const struct spool *spool, struct spool_key key, enum stream stream,
                     uint64_t stream_length, uint64_t offset, void *data, size_t len,
                     fp_error *error)
{
    assert(offset <= stream_length && len <= stream_length - offset);
    struct spool_reader reader;
    fp_status status = open_reader(spool, key, stream, &reader, error);
    if (status != FP_OK)
        return status;
    uint64_t checksums_size = howmany(stream_length, CHECKSUM_BLOCK_SIZE) * sizeof(uint64_t);
    struct stat file_status;
    if (fstat(reader.fd, &file_status) != 0)
        status = report_read_error(&reader, FP_EIO, strerror(errno), error);
    else if ((uint64_t)file_status.st_size == stream_length + checksums_size)
        status = read_verified(&reader, stream_length, offset, data, len, error);
    else if ((uint64_t)file_status.st_size >= stream_length)
        status = read_exactly(&reader, offset, data, len, error);
    else
        status = report_read_error(&reader, FP_EIO, "the file is truncated", error);
    close(reader.fd);
    return status;
}

fp_status spool_read_unfinished(const struct spool *spool, struct spool_key key, enum stream stream,
                                uint64_t offset, void *data, size_t len, fp_error *error)
{
    struct spool_reader reader;
    fp_status status = open_reader(spool, key, stream, &reader, error);
    if (status != FP_OK)
        return status;
    status = read_exactly(&reader, offset, data, len, error);
    close(reader.fd);
    return status;
}

/* Writing */

int spool_writer_open(const struct spool *spool, struct spool_key key, enum stream stream,
                      struct spool_writer **writer)
{
    char name[FILE_NAME_SIZE];
    int fd = openat(spool->directory_fd, format_file_name(key, stream, name),
                    O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    *writer = malloc(sizeof **writer);
    if (!*writer) {
        close(fd);
        return ENOMEM;
    }
    **writer = (struct spool_writer){.spool = spool, .fd = fd, .seed = compute_seed(name)};
    return 0;
}

/* After a failure, removes the partial write. */
static int append_to_file(const struct spool_writer *writer, const void *data, size_t len)
{
    if (file_write_all(writer->fd, data, len))
        return 0;
    int write_errno = errno;
    return ftruncate(writer->fd, (off_t)writer->length) == 0 ? write_errno : errno;
}

/* The capacity of `checksums` is already reserved. */
static void append_checksum(struct spool_writer *writer, const void *block, size_t len)
{
    struct buffer *checksums = &writer->checksums;
    uint64_t checksum =
        compute_checksum(writer->seed, checksums->len / sizeof checksum, block, len);
    memcpy(checksums->data + checksums->len, &checksum, sizeof checksum);
    checksums->len += sizeof checksum;
}

static void update_checksums(struct spool_writer *writer, const uint8_t *data, size_t len)
{
    for (size_t count; len > 0; data += count, len -= count, writer->length += count) {
        size_t buffered = writer->length % CHECKSUM_BLOCK_SIZE;
        count = MIN(len, CHECKSUM_BLOCK_SIZE - buffered);
        if (count < CHECKSUM_BLOCK_SIZE)
            memcpy(writer->partial_block + buffered, data, count);
        if (buffered + count == CHECKSUM_BLOCK_SIZE)
            append_checksum(writer, buffered ? writer->partial_block : data, CHECKSUM_BLOCK_SIZE);
    }
}

int spool_writer_append(struct spool_writer *writer, const void *data, size_t len)
{
    /* Includes the checksums of the partial blocks at both ends. */
    if (!buffer_reserve(&writer->checksums, (len / CHECKSUM_BLOCK_SIZE + 2) * sizeof(uint64_t)))
        return ENOMEM;
    int write_errno = append_to_file(writer, data, len);
    if (write_errno)
        return write_errno;
    uint64_t start = writer->length - writer->length % WRITEBACK_BYTES;
    update_checksums(writer, data, len);
    /* Start writeback early, so that the final sync is short. */
    uint64_t end = writer->length - writer->length % WRITEBACK_BYTES;
    if (end > start)
        sync_file_range(writer->fd, (off_t)start, (off_t)(end - start), SYNC_FILE_RANGE_WRITE);
    return 0;
}

int spool_writer_finish(struct spool_writer *writer)
{
    if (writer->length % CHECKSUM_BLOCK_SIZE)
        append_checksum(writer, writer->partial_block, writer->length % CHECKSUM_BLOCK_SIZE);
    /* If the checksums do not fit, the stream is still synced and can be read without them. */
    int write_errno = append_to_file(writer, writer->checksums.data, writer->checksums.len);
    if (fdatasync(writer->fd) != 0 || fsync(writer->spool->directory_fd) != 0)
        return errno;
    return write_errno;
}

void spool_writer_close(struct spool_writer *writer)
{
    if (!writer)
        return;
    close(writer->fd);
    buffer_fini(&writer->checksums);
    free(writer);
}
