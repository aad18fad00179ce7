#include "text/file.h"

#include "text/escape.h"
#include "text/quantity.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t INITIAL_CAPACITY = 4096;

fp_status file_report_errno(const char *verb, const char *path, fp_error *error)
{
    int saved_errno = errno;
    char escaped_path[300], reason[100];
    fp_status status = saved_errno == ENOENT   ? FP_ENOTFOUND
                       : saved_errno == ENOMEM ? FP_ENOMEM
                                               : FP_EIO;
    fp_error_set(error, status, "cannot %s %s: %s", verb,
                 escape_string(path, escaped_path, sizeof escaped_path),
                 strerror_r(saved_errno, reason, sizeof reason));
    errno = saved_errno;
    return status;
}

static fp_status report_path_too_long(const char *path, fp_error *error)
{
    errno = ENAMETOOLONG;
    return file_report_errno("use", path, error);
}

/* Reads until end of file or more than `max` bytes. On failure, returns nullptr and sets errno. */
static char *read_all(int fd, size_t max, size_t *len)
{
    char *text = nullptr;
    size_t capacity = 0;
    for (*len = 0;;) {
        if (*len == capacity) {
            capacity = capacity ? 2 * capacity : INITIAL_CAPACITY;
            char *grown = realloc(text, capacity + 1);
            if (!grown)
                break;
            text = grown;
        }
        ssize_t read_len = read(fd, text + *len, capacity - *len);
        if (read_len < 0 && errno != EINTR)
            break;
        *len += read_len > 0 ? (size_t)read_len : 0;
        if (read_len == 0 || *len > max) {
            text[*len] = '\0';
            return text;
        }
    }
    free(text);
    return nullptr;
}

fp_status file_read(const char *path, size_t max, char **text, size_t *len, fp_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return file_report_errno("read", path, error);
    size_t read_len;
    char *contents = read_all(fd, max, &read_len);
    fp_status status = contents ? FP_OK : file_report_errno("read", path, error);
    close(fd);
    if (!contents)
        return status;
    if (read_len > max) {
        char limit[QUANTITY_TEXT_SIZE];
        free(contents);
        return fp_error_set(error, FP_ELIMIT, "%s is longer than the limit of %s", ESCAPED(path),
                            size_format(max, limit));
    }
    *text = contents;
    if (len)
        *len = read_len;
    return FP_OK;
}

bool file_write_all(int fd, const void *data, size_t len)
{
    for (const char *position = data, *end = position + len; position < end;) {
        ssize_t written_len = TEMP_FAILURE_RETRY(write(fd, position, (size_t)(end - position)));
        if (written_len < 0)
            return false;
        position += written_len;
    }
    return true;
}

fp_status file_replace(const char *path, const void *data, size_t len, fp_error *error)
{
    char temporary[PATH_MAX];
    if ((size_t)snprintf(temporary, sizeof temporary, "%s~XXXXXX", path) >= sizeof temporary)
        return report_path_too_long(path, error);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return file_report_errno("write", path, error);

    bool replaced = file_write_all(fd, data, len) && fsync(fd) == 0 && rename(temporary, path) == 0;
    int saved_errno = errno;
    close(fd);
    if (replaced)
        return file_sync_parent(path, error);
    unlink(temporary);
    errno = saved_errno;
    return file_report_errno("write", path, error);
}

fp_status file_sync_parent(const char *path, fp_error *error)
{
    char copy[PATH_MAX];
    if ((size_t)snprintf(copy, sizeof copy, "%s", path) >= sizeof copy)
        return report_path_too_long(path, error);
    const char *directory = dirname(copy);
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return file_report_errno("sync", directory, error);
    fp_status status = fsync(fd) == 0 ? FP_OK : file_report_errno("sync", directory, error);
    close(fd);
    return status;
}

static fp_status create_directory(const char *path, fp_error *error)
{
    if (mkdir(path, 0700) == 0)
        return file_sync_parent(path, error);
    int saved_errno = errno;
    struct stat info;
    if (stat(path, &info) == 0) {
        if (S_ISDIR(info.st_mode))
            return FP_OK;
        saved_errno = ENOTDIR;
    }
    errno = saved_errno;
    return file_report_errno("create the directory", path, error);
}

fp_status file_create_directories(const char *path, fp_error *error)
{
    char prefix[PATH_MAX];
    if ((size_t)snprintf(prefix, sizeof prefix, "%s", path) >= sizeof prefix)
        return report_path_too_long(path, error);
    for (char *slash = strchr(prefix + (*prefix == '/'), '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        fp_status status = create_directory(prefix, error);
        if (status != FP_OK)
            return status;
        *slash = '/';
    }
    return create_directory(path, error);
}

fp_status path_join(const char *directory, const char *name, char path[PATH_MAX], fp_error *error)
{
    if (*name == '/')
        directory = "";
    while (strncmp(name, "./", 2) == 0 && name[2] && name[2] != '/')
        name += 2;
    size_t len = strlen(directory);
    const char *separator = len == 0 || directory[len - 1] == '/' ? "" : "/";
    if ((size_t)snprintf(path, PATH_MAX, "%s%s%s", directory, separator, name) >= PATH_MAX)
        return report_path_too_long(path, error);
    return FP_OK;
}

fp_status path_make_absolute(const char *name, char path[PATH_MAX], fp_error *error)
{
    char directory[PATH_MAX] = "";
    if (*name != '/' && !getcwd(directory, sizeof directory))
        return file_report_errno("get the working directory for", name, error);
    return path_join(directory, name, path, error);
}

bool errno_is_disk_full(int error_code)
{
    return error_code == ENOSPC || error_code == EDQUOT;
}
