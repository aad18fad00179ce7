#include "storage/disk_reserve.h"

#include "text/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

constexpr char FILE_NAME[] = "reserve";
constexpr uint64_t MIN_STARTUP_SPACE = 256 << 10;
constexpr uint64_t MAX_RESERVE_SIZE = 4 << 20;
constexpr int SEGMENTS_PER_RELEASE = DISK_RESERVE_SEGMENT_COUNT / 4;
constexpr int MARGIN_SEGMENT_COUNT = DISK_RESERVE_SEGMENT_COUNT / 8;

void disk_reserve_release_for_startup(const char *directory)
{
    char path[PATH_MAX];
    struct statvfs file_system;
    struct stat file_status;
    if (statvfs(directory, &file_system) == 0 &&
        (uint64_t)file_system.f_bavail * file_system.f_frsize < MIN_STARTUP_SPACE &&
        path_join(directory, FILE_NAME, path, nullptr) == FP_OK && stat(path, &file_status) == 0)
        (void)!truncate(path, file_status.st_size / 2); /* opening the store reports the failure */
}

void disk_reserve_open(struct disk_reserve *reserve, const char *directory)
{
    /* At most an eighth of a small file system. */
    uint64_t size = MAX_RESERVE_SIZE;
    struct statvfs file_system;
    if (statvfs(directory, &file_system) == 0 && file_system.f_blocks > 0)
        size = MIN(size, (uint64_t)file_system.f_blocks * file_system.f_frsize / 8);
    *reserve = (struct disk_reserve){
        .fd = -1,
        .segment_size = (int64_t)(size / DISK_RESERVE_SEGMENT_COUNT),
    };
    char path[PATH_MAX];
    if (path_join(directory, FILE_NAME, path, nullptr) == FP_OK)
        reserve->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

void disk_reserve_close(struct disk_reserve *reserve)
{
    if (reserve->fd >= 0)
        close(reserve->fd);
    reserve->fd = -1;
}

static bool truncate_reserve(struct disk_reserve *reserve, int segment_count)
{
    if (ftruncate(reserve->fd, segment_count * reserve->segment_size) != 0)
        return false;
    reserve->segment_count = segment_count;
    return true;
}

bool disk_reserve_refill(struct disk_reserve *reserve)
{
    int error_code = 0, count = reserve->segment_count;
    while (count < DISK_RESERVE_SEGMENT_COUNT + MARGIN_SEGMENT_COUNT && !error_code) {
        error_code =
            posix_fallocate(reserve->fd, count * reserve->segment_size, reserve->segment_size);
        count += !error_code;
    }
    truncate_reserve(reserve, MIN(count, DISK_RESERVE_SEGMENT_COUNT));
    /* After any other error, the store works without a complete reserve. */
    return !errno_is_disk_full(error_code);
}

bool disk_reserve_release(struct disk_reserve *reserve, int min_segment_count)
{
    return reserve->segment_count > min_segment_count &&
           truncate_reserve(reserve,
                            MAX(reserve->segment_count - SEGMENTS_PER_RELEASE, min_segment_count));
}
