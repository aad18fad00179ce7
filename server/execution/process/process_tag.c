#include "execution/process/process_tag.h"

#include "execution/process/kernel_file.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* From the least significant bit: supervisor_pid, is_confined, server_id. */
constexpr int PID_BITS = 22; /* PID_MAX_LIMIT is 2^22 */
constexpr int SERVER_ID_BITS = 40;

uint64_t process_tag_get_server_id(int lock_fd)
{
    constexpr uint64_t FIBONACCI_MULTIPLIER = 0x9e3779b97f4a7c15;
    struct stat info = {};
    fstat(lock_fd, &info);
    uint64_t hash = (info.st_dev * FIBONACCI_MULTIPLIER + info.st_ino) * FIBONACCI_MULTIPLIER;
    return hash >> (64 - SERVER_ID_BITS) | 1;
}

bool process_tag_set(struct process_tag tag)
{
    struct rlimit limit;
    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur =
        (tag.server_id << 1 | tag.is_confined) << PID_BITS | (rlim_t)tag.supervisor_pid;
    return setrlimit(RLIMIT_LOCKS, &limit) == 0;
}

bool process_tag_get(pid_t pid, struct process_tag *tag)
{
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) != 0) {
        char text[2048]; /* readable for another user's process too */
        if (errno == ESRCH || !kernel_file_read(text, sizeof text, "/proc/%d/limits", pid) ||
            !*text)
            return false;
        limit.rlim_cur = kernel_file_get_value(text, "Max file locks");
    }
    uint64_t value = limit.rlim_cur == RLIM_INFINITY ? 0 : limit.rlim_cur;
    *tag = (struct process_tag){
        .server_id = value >> (PID_BITS + 1),
        .supervisor_pid = (pid_t)(value & ((1 << PID_BITS) - 1)),
        .is_confined = value >> PID_BITS & 1,
    };
    return true;
}
