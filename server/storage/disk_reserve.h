/* Disk space that is held in the file `reserve`, and released when the disk is full, so that the
 * store can still commit results and deletions. Not thread-safe; every function may block. */
#ifndef FARPOOL_STORAGE_DISK_RESERVE_H
#define FARPOOL_STORAGE_DISK_RESERVE_H

#include <farpool/status.h>

/* The reserve is allocated and released in this many equal segments. */
constexpr int DISK_RESERVE_SEGMENT_COUNT = 256;

struct disk_reserve {
    int fd;            /* -1 if closed, or if no file could be created */
    int segment_count; /* currently allocated */
    int64_t segment_size;
};

/* If the disk is full, releases part of the reserve that an earlier process left in `directory`, so
 * that the store can be opened. */
void disk_reserve_release_for_startup(const char *directory);

/* Opens or creates the reserve in `directory`. It counts as empty until it is refilled. */
void disk_reserve_open(struct disk_reserve *reserve, const char *directory);
void disk_reserve_close(struct disk_reserve *reserve);

/* Allocates as much of the reserve as fits. Returns false if the disk has no space for all of it
 * and a margin. */
bool disk_reserve_refill(struct disk_reserve *reserve);

/* Releases some of the segments above `min_segment_count`. Returns false if there are none. */
bool disk_reserve_release(struct disk_reserve *reserve, int min_segment_count);

#endif
