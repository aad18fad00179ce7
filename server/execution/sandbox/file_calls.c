#include "execution/sandbox/file_calls.h"

#include "base/array.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum file_change : uint8_t {
    CHANGE_MODE,
    CHANGE_OWNER,
    CHANGE_LENGTH,
    CHANGE_TIMES,
};

/* The arguments are, in order: a descriptor, a path, the new values and flags. */
struct file_call {
    int number;
    enum file_change change;
    bool has_fd, has_path, has_flags;
    int implied_flags;
};

static const struct file_call calls[] = {
    {SCMP_SYS(chmod), CHANGE_MODE, .has_path = true},
    {SCMP_SYS(fchmod), CHANGE_MODE, .has_fd = true},
    {SCMP_SYS(fchmodat), CHANGE_MODE, .has_fd = true, .has_path = true},
    {SCMP_SYS(chown), CHANGE_OWNER, .has_path = true},
    {SCMP_SYS(lchown), CHANGE_OWNER, .has_path = true, .implied_flags = AT_SYMLINK_NOFOLLOW},
    {SCMP_SYS(fchown), CHANGE_OWNER, .has_fd = true},
    {SCMP_SYS(fchownat), CHANGE_OWNER, .has_fd = true, .has_path = true, .has_flags = true},
    {SCMP_SYS(utimensat), CHANGE_TIMES, .has_fd = true, .has_path = true, .has_flags = true},
    {SCMP_SYS(truncate), CHANGE_LENGTH, .has_path = true},
};

int file_calls_add_rules(scmp_filter_ctx filter, bool includes_truncate)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(calls); i++)
        if (includes_truncate || calls[i].change != CHANGE_LENGTH)
            result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i].number, 0);
    return result;
}

/* The functions below return a negative errno value on failure. */

static ssize_t read_task_memory(pid_t pid, uint64_t address, void *data, size_t size)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t len = pread(fd, data, size, (off_t)address);
    close(fd);
    return len < 0 ? -EFAULT : len;
}

static int read_task_string(pid_t pid, uint64_t address, char text[PATH_MAX])
{
    ssize_t len = read_task_memory(pid, address, text, PATH_MAX);
    if (len < 0)
        return (int)len;
    if (memchr(text, '\0', (size_t)len))
        return 0;
    return len == PATH_MAX ? -ENAMETOOLONG : -EFAULT;
}

/* Opens the file of the task's descriptor `task_fd`, which may be AT_FDCWD. */
static int open_task_descriptor(pid_t pid, int task_fd)
{
    char link[64];
    if (task_fd == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, task_fd);
    int fd = open(link, O_PATH | O_CLOEXEC);
    return fd >= 0 ? fd : errno == ENOENT ? -EBADF : -errno;
}

/* systemd's RestrictSUIDSGID disables openat2. Without it a magic link resolves in the supervisor,
 * which is harmless if the result has a path to check. */
static int open_without_magic_links(int base_fd, const char *path, int open_flags)
{
    struct open_how how = {.flags = (uint64_t)open_flags, .resolve = RESOLVE_NO_MAGICLINKS};
    int fd = (int)syscall(SYS_openat2, base_fd, path, &how, sizeof how);
    if (fd >= 0 || (errno != ENOSYS && errno != EPERM))
        return fd >= 0 ? fd : -errno;
    fd = openat(base_fd, path, open_flags);
    if (fd < 0)
        return -errno;
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_nlink > 0)
        return fd;
    close(fd);
    return -EACCES;
}

static int open_task_path(pid_t pid, int task_fd, const char *path, int flags)
{
    /* glibc's lchmod uses this form.  */
    static constexpr char FD_PREFIX[] = "/proc/self/fd/";
    if (strncmp(path, FD_PREFIX, strlen(FD_PREFIX)) == 0) {
        char *end;
        task_fd = (int)strtol(path + strlen(FD_PREFIX), &end, 10);
        path = end + strspn(end, "/");
        flags |= AT_EMPTY_PATH;
    }
    int base_fd = open_task_descriptor(pid, *path == '/' ? AT_FDCWD : task_fd);
    if (base_fd < 0 || (*path == '\0' && flags & AT_EMPTY_PATH))
        return base_fd;
    int result = open_without_magic_links(
        base_fd, path, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
    close(base_fd);
    return result;
}

static int open_target(const struct file_call *call, const struct seccomp_notif *request)
{
    const __u64 *arguments = request->data.args;
    int task_fd = call->has_fd ? (int)arguments[0] : AT_FDCWD;
    if (!call->has_path || (call->change == CHANGE_TIMES && !arguments[1])) /* futimens */
        return task_fd < 0 ? -EBADF : open_task_descriptor((pid_t)request->pid, task_fd);
    char path[PATH_MAX] = "";
    int result = read_task_string((pid_t)request->pid, arguments[call->has_fd], path);
    return result < 0 ? result
                      : open_task_path((pid_t)request->pid, task_fd, path,
                                       call->has_flags
                                           ? (int)arguments[call->change == CHANGE_TIMES ? 3 : 4]
                                           : call->implied_flags);
}

static int change_times(int fd, pid_t pid, uint64_t address)
{
    struct timespec times[2];
    if (address && read_task_memory(pid, address, times, sizeof times) != sizeof times)
        return -EFAULT;
    return utimensat(fd, "", address ? times : nullptr, AT_EMPTY_PATH) == 0 ? 0 : -errno;
}

static int change_file(int fd, const struct file_call *call, const struct seccomp_notif *request,
                       file_change_predicate *is_allowed, void *arg)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    struct stat info;
    if (readlink(link, path, sizeof path - 1) < 0 || fstat(fd, &info) != 0)
        return -errno;
    bool has_name = *path == '/' && info.st_nlink > 0; /* unlike a pipe, a socket or a memfd */
    if (has_name && !is_allowed(arg, path))
        return -EACCES;
    const __u64 *values = request->data.args + call->has_fd + call->has_path;
    int result = -1;
    switch (call->change) {
    case CHANGE_MODE:
        result = chmod(link, (mode_t)values[0]);
        break;
    case CHANGE_OWNER:
        result = fchownat(fd, "", (uid_t)values[0], (gid_t)values[1], AT_EMPTY_PATH);
        break;
    case CHANGE_LENGTH:
        result = truncate(link, (off_t)values[0]);
        break;
    case CHANGE_TIMES:
        return change_times(fd, (pid_t)request->pid, values[0]);
    }
    return result == 0 ? 0 : -errno;
}

bool file_calls_handle(const struct seccomp_notif *request, struct seccomp_notif_resp *response,
                       file_change_predicate *is_allowed, void *arg)
{
    const struct file_call *call = calls, *end = calls + ARRAY_LENGTH(calls);
    while (call < end && call->number != request->data.nr)
        call++;
    if (call == end)
        return false;
    int fd = open_target(call, request);
    response->error = fd < 0 ? fd : change_file(fd, call, request, is_allowed, arg);
    if (fd >= 0)
        close(fd);
    return true;
}
