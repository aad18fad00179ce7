#include "execution/sandbox/mount_namespace.h"

#include "base/buffer.h"
#include "execution/process/kernel_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Without CAP_SYS_ADMIN, uses a user namespace that maps only the server's own user and group. */
static bool unshare_mounts(void)
{
    char uid_map[32], gid_map[32];
    snprintf(uid_map, sizeof uid_map, "%u %u 1", geteuid(), geteuid());
    snprintf(gid_map, sizeof gid_map, "%u %u 1", getegid(), getegid());
    bool is_unshared =
        unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                                      kernel_file_write("deny", "/proc/self/setgroups") &&
                                      kernel_file_write(uid_map, "/proc/self/uid_map") &&
                                      kernel_file_write(gid_map, "/proc/self/gid_map"));
    return is_unshared && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0;
}

static int clone_tree(const char *path)
{
    return open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

/* Closes `tree_fd`. Passes a failure of clone_tree through. */
static bool attach_tree(int tree_fd, const char *path)
{
    if (tree_fd < 0)
        return false;
    bool is_attached = move_mount(tree_fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
    close(tree_fd);
    return is_attached;
}

static bool set_attributes(const char *path, unsigned flags, uint64_t attributes)
{
    return mount_setattr(AT_FDCWD, path, flags, &(struct mount_attr){.attr_set = attributes},
                         sizeof(struct mount_attr)) == 0;
}

static bool bind_read_only(const char *source, const char *target, uint64_t attributes)
{
    return attach_tree(clone_tree(source), target) &&
           set_attributes(target, AT_RECURSIVE, MOUNT_ATTR_RDONLY | attributes);
}

/* Creates `path` and its ancestors below the first `prefix_len` bytes, as searchable only. */
static bool create_mount_point(const char *path, size_t prefix_len)
{
    char prefix[PATH_MAX];
    for (const char *end = path + prefix_len; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(prefix, sizeof prefix, "%.*s", (int)(end - path), path);
        if (mkdir(prefix, 0100) != 0)
            return false;
    }
    return true;
}

static bool hide_directory(const char *path, const char *private_directory)
{
    if (mount("farpool-sandbox", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0100,size=4k") != 0)
        return false;
    if (private_directory && path_is_within(private_directory, path) &&
        !create_mount_point(private_directory, strlen(path)))
        return false;
    return set_attributes(path, 0, MOUNT_ATTR_RDONLY);
}

static bool apply_rule(const struct path_rule *rule, const char *private_directory)
{
    if (rule->access == PATH_READ_ONLY)
        return bind_read_only(rule->path, rule->path, 0);
    if (rule->is_directory)
        return hide_directory(rule->path, private_directory);
    /* Opening a device on a nodev mount fails with EACCES, even for root. */
    return bind_read_only("/dev/null", rule->path, MOUNT_ATTR_NODEV);
}

static bool clone_ancestor(void *tree_fds, const char *path)
{
    if (strcmp(path, "/") == 0)
        return true;
    int tree_fd = clone_tree(path);
    return tree_fd >= 0 && buffer_append(tree_fds, &tree_fd, sizeof tree_fd);
}

/* Renaming an ancestor would let a task substitute its own keys or config file. A directory cannot
 * be renamed if it is a mount point anywhere in the namespace, so this stacks a clone of each
 * ancestor on a directory that is about to be hidden. Binding each ancestor onto itself would
 * instead make ordinary renames across it fail with EXDEV. */
static bool pin_ancestors(const struct path_rules *rules)
{
    const struct path_rule *base = rules->items, *end = base + rules->count;
    while (base < end && !(base->access == PATH_HIDDEN && base->is_directory &&
                           path_rules_is_effective(rules, base)))
        base++;
    if (base == end)
        return true;
    struct buffer tree_fds = {};
    bool is_pinned = path_rules_for_each_ancestor(rules, clone_ancestor, &tree_fds);
    for (size_t i = 0; is_pinned && i < tree_fds.len / sizeof(int); i++)
        is_pinned = attach_tree(((int *)tree_fds.data)[i], base->path);
    buffer_fini(&tree_fds);
    return is_pinned;
}

bool mount_namespace_enter(const struct path_rules *rules, const char *private_directory)
{
    char cwd[PATH_MAX];
    bool has_cwd = getcwd(cwd, sizeof cwd);
    if (!unshare_mounts())
        return false;
    int private_tree_fd = private_directory ? clone_tree(private_directory) : -1;
    if ((private_directory && private_tree_fd < 0) || !pin_ancestors(rules))
        return false;
    for (size_t i = 0; i < rules->count; i++)
        if (path_rules_is_effective(rules, &rules->items[i]) &&
            !apply_rule(&rules->items[i], private_directory))
            return false;
    if (private_directory && !attach_tree(private_tree_fd, private_directory))
        return false;
    /* The inherited working directory may be underneath one of the new mounts. */
    return (has_cwd && chdir(cwd) == 0) || chdir("/") == 0;
}

bool mount_namespace_is_available(void)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(unshare_mounts() && bind_read_only("/proc", "/proc", 0) &&
                      hide_directory("/dev", nullptr)
                  ? EXIT_SUCCESS
                  : EXIT_FAILURE);
    int wait_status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &wait_status, 0)) == pid && wait_status == 0;
}
