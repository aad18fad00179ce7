#include "execution/process/kernel_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

[[gnu::format(printf, 2, 0)]] static int open_formatted(int flags, const char *path_format,
                                                        va_list arguments)
{
    char path[PATH_MAX];
    if (vsnprintf(path, sizeof path, path_format, arguments) < PATH_MAX)
        return open(path, flags | O_CLOEXEC);
    errno = ENAMETOOLONG;
    return -1;
}

bool kernel_file_read(char *text, size_t size, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    int fd = open_formatted(O_RDONLY, path_format, arguments);
    va_end(arguments);
    ssize_t len = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[len > 0 ? len : 0] = '\0';
    return len >= 0;
}

bool kernel_file_write(const char *text, const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    int fd = open_formatted(O_WRONLY, path_format, arguments);
    va_end(arguments);
    if (fd < 0)
        return false;
    bool is_written = write(fd, text, strlen(text)) >= 0;
    close(fd);
    return is_written;
}

uint64_t kernel_file_get_value(const char *text, const char *key)
{
    for (const char *match = text; (match = strstr(match, key)); match++)
        if (match == text || match[-1] == '\n')
            return strtoull(match + strlen(key), nullptr, 10);
    return 0;
}
