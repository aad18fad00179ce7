#include "execution/resources/cgroup.h"

#include "execution/process/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

bool cgroup_get_own_directory(const char *controller, char path[PATH_MAX])
{
    /* Each line is "ID:CONTROLLER:PATH". */
    char text[8192], separator[32];
    snprintf(separator, sizeof separator, ":%s:/", controller);
    kernel_file_read(text, sizeof text, "/proc/self/cgroup");
    const char *match = strstr(text, separator);
    if (!match)
        return false;
    const char *name = match + strlen(separator);
    int name_len = (int)strcspn(name, "\n");
    return snprintf(path, PATH_MAX, "%s%s%s%s%.*s", CGROUP_MOUNT_POINT, *controller ? "/" : "",
                    controller, name_len ? "/" : "", name_len, name) < PATH_MAX;
}

/* Root can write to every cgroup, so for root only a container's or systemd's own sign counts. */
static bool is_delegated(const char *path)
{
    char text[256];
    if (!kernel_file_read(text, sizeof text, "%s/cgroup.controllers", path) ||
        !strstr(text, "memory") || !strstr(text, "pids") || access(path, W_OK) != 0)
        return false;
    bool is_namespace_root = strcmp(path, CGROUP_MOUNT_POINT) == 0 &&
                             kernel_file_read(text, sizeof text, "%s/cgroup.type", path);
    return geteuid() != 0 || is_namespace_root ||
           getxattr(path, "trusted.delegate", nullptr, 0) > 0 ||
           getxattr(path, "user.delegate", nullptr, 0) > 0;
}

/* PID 1 counts as the server's, since the server forks from it. */
static bool has_foreign_process(const char *path, bool *has_init)
{
    char text[256];
    if (!kernel_file_read(text, sizeof text, "%s/cgroup.procs", path))
        return true;
    for (char *cursor = text; *cursor; cursor += strspn(cursor, "\n")) {
        long pid = strtol(cursor, &cursor, 10);
        if (pid == 1 && getppid() == 1)
            *has_init = true;
        else if (pid != getpid())
            return true;
    }
    return false;
}

void cgroup_root_init(struct cgroup_root *root)
{
    char *path = root->path, server_path[PATH_MAX];
    bool has_init = false;
    if (!cgroup_get_own_directory("", path) || !is_delegated(path) ||
        has_foreign_process(path, &has_init) ||
        snprintf(server_path, sizeof server_path, "%s/server", path) >= PATH_MAX) {
        *path = '\0';
        return;
    }
    mkdir(server_path, 0755);
    if (!kernel_file_write("0", "%s/cgroup.procs", server_path) ||
        (has_init && !kernel_file_write("1", "%s/cgroup.procs", server_path)) ||
        !kernel_file_write("+memory +pids", "%s/cgroup.subtree_control", path))
        *path = '\0';
}

static bool format_task_path(const struct cgroup_root *root, pid_t supervisor_pid,
                             const char *suffix, char path[PATH_MAX])
{
    return *root->path &&
           snprintf(path, PATH_MAX, "%s/task-%d%s", root->path, supervisor_pid, suffix) < PATH_MAX;
}

static bool write_limit(const char *path, const char *name, uint64_t limit)
{
    char text[32];
    snprintf(text, sizeof text, "%ju", (uintmax_t)limit);
    return limit == 0 || kernel_file_write(text, "%s/%s", path, name);
}

int cgroup_create(const struct cgroup_root *root, pid_t supervisor_pid, uint64_t memory_bytes,
                  uint32_t max_processes)
{
    char path[PATH_MAX], procs_path[PATH_MAX];
    if (!format_task_path(root, supervisor_pid, "", path) ||
        !format_task_path(root, supervisor_pid, "/cgroup.procs", procs_path) ||
        mkdir(path, 0755) != 0)
        return -1;
    if (memory_bytes)
        kernel_file_write("0", "%s/memory.swap.max", path); /* absent without swap accounting */
    bool is_limited = write_limit(path, "memory.max", memory_bytes) &&
                      write_limit(path, "memory.oom.group", 1) &&
                      write_limit(path, "pids.max", max_processes);
    int fd = is_limited ? open(procs_path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        rmdir(path);
    return fd;
}

struct cgroup_events cgroup_remove(const struct cgroup_root *root, pid_t supervisor_pid)
{
    struct cgroup_events events = {};
    char path[PATH_MAX], text[256];
    if (!format_task_path(root, supervisor_pid, "", path))
        return events;
    kernel_file_read(text, sizeof text, "%s/memory.events", path);
    events.was_oom_killed =
        kernel_file_get_value(text, "oom ") > 0 && kernel_file_get_value(text, "oom_kill ") > 0;
    kernel_file_read(text, sizeof text, "%s/pids.events", path);
    events.reached_max_processes = kernel_file_get_value(text, "max ") > 0;
    rmdir(path);
    return events;
}
