#include "execution/sandbox/private_directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool private_directory_format_path(const char *root, pid_t supervisor_pid, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%d", root, supervisor_pid) < PATH_MAX;
}

static void grant_owner_access(int parent_fd, const char *name)
{
    struct stat info;
    if (fstatat(parent_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode) &&
        (info.st_mode & ALLPERMS) != S_IRWXU)
        fchmodat(parent_fd, name, S_IRWXU, 0);
}

/* Sets `*directory_fd` to the descriptor of the result. */
static DIR *open_directory(int parent_fd, const char *name, int *directory_fd)
{
    grant_owner_access(parent_fd, name);
    int fd = *directory_fd =
        openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? nullptr : fdopendir(fd);
    if (fd >= 0 && !directory)
        close(fd);
    return directory;
}

static const char *read_name(DIR *directory)
{
    for (struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return nullptr;
}

static bool move_to_top(int parent_fd, const char *name, int top_fd, uint64_t *name_counter)
{
    grant_owner_access(parent_fd, name);
    char new_name[32];
    do
        snprintf(new_name, sizeof new_name, "%ju", (uintmax_t)++ * name_counter);
    while (faccessat(top_fd, new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
    return renameat(parent_fd, name, top_fd, new_name) == 0;
}

/* Moves subdirectories to `top_fd` instead of recursing, so that a deep tree exhausts neither the
 * stack nor the descriptors. */
static bool remove_entry(int top_fd, const char *name, uint64_t *name_counter)
{
    if (unlinkat(top_fd, name, 0) == 0)
        return true;
    int directory_fd;
    DIR *directory = open_directory(top_fd, name, &directory_fd);
    if (!directory)
        return false;
    bool is_removed = true;
    for (const char *child; is_removed && (child = read_name(directory));)
        is_removed = unlinkat(directory_fd, child, 0) == 0 ||
                     (errno == EISDIR && move_to_top(directory_fd, child, top_fd, name_counter));
    closedir(directory);
    return is_removed && unlinkat(top_fd, name, AT_REMOVEDIR) == 0;
}

bool private_directory_clear(const char *path)
{
    int top_fd;
    DIR *top = open_directory(AT_FDCWD, path, &top_fd);
    if (!top)
        return false;
    uint64_t name_counter = 0;
    bool has_failed = false;
    for (bool had_entries = true; had_entries && !has_failed; rewinddir(top)) {
        had_entries = false;
        for (const char *name; (name = read_name(top)); had_entries = true)
            has_failed |= !remove_entry(top_fd, name, &name_counter);
    }
    closedir(top);
    return !has_failed;
}
