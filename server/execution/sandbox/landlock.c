#include "execution/sandbox/landlock.h"

#include "base/array.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Debian 12's header ends at ABI 2. */
constexpr uint64_t ACCESS_TRUNCATE = 1 << 14;
constexpr uint64_t SCOPE_SIGNAL = 1 << 1;
struct ruleset_attributes {
    uint64_t handled_access_fs, handled_access_net, scoped;
};

constexpr uint64_t ACCESS_READ =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t ACCESS_MAKE_DEVICE =
    LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK;
constexpr uint64_t ACCESS_ALL = (ACCESS_TRUNCATE << 1) - 1;
constexpr uint64_t ACCESS_FOR_FILES = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                      LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE;

struct ruleset {
    int fd;
    uint64_t handled_access;
    const struct path_rules *rules;
};

int landlock_get_abi(void)
{
    return (int)syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

static struct ruleset create_ruleset(int abi, uint64_t access, const struct path_rules *rules)
{
    if (abi < 2)
        access &= ~LANDLOCK_ACCESS_FS_REFER;
    if (abi < LANDLOCK_TRUNCATE_ABI)
        access &= ~ACCESS_TRUNCATE;
    struct ruleset_attributes attributes = {access, 0,
                                            abi >= LANDLOCK_SIGNAL_ABI ? SCOPE_SIGNAL : 0};
    return (struct ruleset){
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0), access,
        rules};
}

static int finish_ruleset(const struct ruleset *ruleset, bool is_complete)
{
    if (is_complete)
        return ruleset->fd;
    int error_number = errno;
    if (ruleset->fd >= 0)
        close(ruleset->fd);
    errno = error_number;
    return -1;
}

/* Skips a symbolic link, whose target has its own rule, and a path that cannot be reached. */
static bool allow_path(const struct ruleset *ruleset, const char *path, uint64_t access)
{
    int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == EACCES;
    struct stat info;
    if (fstat(fd, &info) != 0 || S_ISLNK(info.st_mode))
        access = 0;
    else if (!S_ISDIR(info.st_mode))
        access &= ACCESS_FOR_FILES;
    struct landlock_path_beneath_attr rule = {
        access & ruleset->handled_access & ~ACCESS_MAKE_DEVICE, fd};
    /* EBADFD is for a file of an internal file system, such as a namespace. */
    bool is_added =
        !rule.allowed_access ||
        syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 ||
        errno == EBADFD;
    close(fd);
    return is_added;
}

int landlock_build_isolation_ruleset(int abi)
{
    /* Every ruleset denies renames across directories unless it allows REFER. */
    struct ruleset ruleset =
        create_ruleset(abi, ACCESS_MAKE_DEVICE | LANDLOCK_ACCESS_FS_REFER, nullptr);
    return finish_ruleset(&ruleset, ruleset.fd >= 0 && allow_path(&ruleset, "/", ACCESS_ALL));
}

static bool allow_unprotected_entries(void *arg, const char *directory_path)
{
    const struct ruleset *ruleset = arg;
    DIR *directory = opendir(directory_path);
    if (!directory)
        return errno == EACCES;
    const char *prefix = strcmp(directory_path, "/") == 0 ? "" : directory_path;
    bool is_complete = true;
    for (struct dirent *entry; is_complete && (entry = readdir(directory));) {
        char path[PATH_MAX];
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            snprintf(path, sizeof path, "%s/%s", prefix, entry->d_name) < PATH_MAX &&
            !path_rules_has_protected_within(ruleset->rules, path))
            is_complete = allow_path(ruleset, path, ACCESS_ALL);
    }
    closedir(directory);
    return is_complete;
}

static uint64_t get_allowed_access(const struct path_rules *rules, const struct path_rule *rule)
{
    switch (rule->access) {
    case PATH_WRITABLE:
        return ACCESS_ALL;
    case PATH_READ_ONLY:
        return path_rules_is_effective(rules, rule) ? ACCESS_READ : 0;
    case PATH_WORKING_DIRECTORY:
        return path_rules_cover(rules, rule->path, PATH_HIDDEN) ? 0 : LANDLOCK_ACCESS_FS_READ_DIR;
    case PATH_HIDDEN:
        break;
    }
    return 0;
}

int landlock_build_exclusion_ruleset(int abi, const struct path_rules *rules)
{
    struct ruleset ruleset = create_ruleset(abi, ACCESS_ALL, rules);
    bool is_complete =
        ruleset.fd >= 0 && path_rules_for_each_ancestor(rules, allow_unprotected_entries, &ruleset);
    for (size_t i = 0; is_complete && i < rules->count; i++)
        is_complete =
            allow_path(&ruleset, rules->items[i].path, get_allowed_access(rules, &rules->items[i]));
    return finish_ruleset(&ruleset, is_complete);
}

int landlock_build_write_ruleset(int abi, const struct path_rules *rules)
{
    static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full"};
    struct ruleset ruleset = create_ruleset(abi, ACCESS_ALL & ~ACCESS_READ, rules);
    bool is_complete = ruleset.fd >= 0;
    for (size_t i = 0; is_complete && i < ARRAY_LENGTH(devices); i++)
        is_complete = allow_path(&ruleset, devices[i], ACCESS_ALL);
    for (size_t i = 0; is_complete && i < rules->count; i++)
        if (rules->items[i].access == PATH_WRITABLE)
            is_complete = allow_path(&ruleset, rules->items[i].path, ACCESS_ALL);
    return finish_ruleset(&ruleset, is_complete);
}

bool landlock_enforce(int ruleset_fd)
{
    return syscall(SYS_landlock_restrict_self, ruleset_fd, 0) == 0;
}
