#include "storage/sqlite/database_file.h"

#include "storage/disk_reserve.h"
#include "text/escape.h"
#include "text/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr uint64_t ALLOCATION_CHUNK_SIZE = 256 << 10;

fp_status database_file_init(struct database_file *file, const char *directory, fp_error *error)
{
    file->fd = -1;
    fp_status status = path_join(directory, "store.db", file->main.path, error);
    return status == FP_OK ? path_join(directory, "store.db-wal", file->wal.path, error) : status;
}

/* SQLite would create it world-readable. The write-ahead log inherits the mode. */
fp_status database_file_open(struct database_file *file, fp_error *error)
{
    file->fd = open(file->main.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return file_report_errno("open", file->main.path, error);
    database_file_reset_allocation(file);
    return FP_OK;
}

void database_file_close(struct database_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static fp_status track_file(struct tracked_file *file, fp_error *error)
{
    struct stat file_status;
    if (stat(file->path, &file_status) != 0)
        return file_report_errno("find", file->path, error);
    file->device = file_status.st_dev;
    file->inode = file_status.st_ino;
    return FP_OK;
}

fp_status database_file_track(struct database_file *file, fp_error *error)
{
    fp_status status = track_file(&file->main, error);
    return status == FP_OK ? track_file(&file->wal, error) : status;
}

static fp_status verify_file(const struct tracked_file *file, fp_error *error)
{
    struct stat file_status;
    bool exists = stat(file->path, &file_status) == 0;
    if (!exists && errno != ENOENT)
        return file_report_errno("find", file->path, error);
    if (exists && file_status.st_dev == file->device && file_status.st_ino == file->inode)
        return FP_OK;
    return fp_error_set(error, FP_EIO, "%s was %s while the server was running",
                        ESCAPED(file->path), exists ? "replaced" : "deleted or moved");
}

fp_status database_file_verify(const struct database_file *file, fp_error *error)
{
    fp_status status = verify_file(&file->main, error);
    return status == FP_OK ? verify_file(&file->wal, error) : status;
}

/* Where fallocate is unsupported, only the disk reserve protects the checkpoint. */
static bool allocate_up_to(struct database_file *file, uint64_t size)
{
    if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)file->allocated_size,
                  (off_t)(size - file->allocated_size)) != 0 &&
        errno_is_disk_full(errno))
        return false;
    file->allocated_size = size;
    return true;
}

bool database_file_allocate(struct database_file *file, uint64_t size, bool is_exact)
{
    return size <= file->allocated_size ||
           (!is_exact && allocate_up_to(file, size + ALLOCATION_CHUNK_SIZE)) ||
           allocate_up_to(file, size);
}

void database_file_reset_allocation(struct database_file *file)
{
    struct stat file_status;
    file->allocated_size = fstat(file->fd, &file_status) == 0 ? (uint64_t)file_status.st_size : 0;
}
