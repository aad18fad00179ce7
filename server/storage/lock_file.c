/* The file's text is "STORE_ID-LAST_TASK_ID COMMIT_COUNT", padded with spaces. Store version 1
 * wrote no commit count. */
#include "storage/lock_file.h"

#include "log/log.h"
#include "text/escape.h"
#include "text/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

constexpr int MAX_LOCK_ATTEMPTS = 50;
constexpr fp_nanos LOCK_RETRY_DELAY = 20 * FP_MILLISECOND;
constexpr size_t POSITION_TEXT_SIZE = 64;

/* A killed server holds its lock until the kernel has freed its memory. */
static bool lock_with_retries(int fd)
{
    for (int attempt = 1; flock(fd, LOCK_EX | LOCK_NB) != 0; attempt++) {
        if (errno != EWOULDBLOCK || attempt == MAX_LOCK_ATTEMPTS)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_DELAY}, nullptr);
    }
    return true;
}

fp_status lock_file_acquire(const char *directory, int *fd, fp_error *error)
{
    char path[PATH_MAX];
    fp_status status = path_join(directory, "lock", path, error);
    if (status != FP_OK)
        return status;
    int lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd < 0)
        return file_report_errno("open", path, error);
    if (lock_with_retries(lock_fd)) {
        *fd = lock_fd;
        return FP_OK;
    }
    if (errno == EWOULDBLOCK)
        status = fp_error_set(error, FP_ESTATE,
                              "the state directory %s is in use by another farpoold; stop that "
                              "one and wait for it to exit, or give this one its own --state-dir "
                              "and --listen",
                              ESCAPED(directory));
    else
        status = file_report_errno("lock", path, error);
    close(lock_fd);
    return status;
}

struct commit_position lock_file_read_position(int fd)
{
    struct commit_position position = {};
    char text[POSITION_TEXT_SIZE + 1] = "";
    if (pread(fd, text, POSITION_TEXT_SIZE, 0) <= 0)
        return position;
    size_t id_len = strspn(text, STORE_ID_ALPHABET);
    if (id_len >= STORE_ID_SIZE || text[id_len] != '-')
        return position;
    char *end;
    memcpy(position.store_id, text, id_len);
    position.last_task_id = strtoull(text + id_len + 1, &end, 10);
    position.commit_count = strtoull(end, nullptr, 10);
    return position;
}

void lock_file_write_position(int fd, const struct commit_position *position)
{
    char text[POSITION_TEXT_SIZE];
    size_t len = (size_t)snprintf(text, sizeof text, "%s-%" PRIu64 " %" PRIu64, position->store_id,
                                  position->last_task_id, position->commit_count);
    memset(text + len, ' ', sizeof text - len);
    text[sizeof text - 1] = '\n';
    if (pwrite(fd, text, sizeof text, 0) < 0)
        log_debug("cannot write the commit position to the lock file",
                  LOG_TEXT("error", strerror(errno)));
}
