/* The small text files of /proc and cgroupfs. Thread-safe; no allocation. */
#ifndef FARPOOL_EXECUTION_PROCESS_KERNEL_FILE_H
#define FARPOOL_EXECUTION_PROCESS_KERNEL_FILE_H

#include <stddef.h>
#include <stdint.h>

/* Reads up to `size` - 1 bytes and a NUL. On failure, returns false with errno set and `text`
 * empty. */
[[gnu::format(printf, 3, 4)]] bool kernel_file_read(char *text, size_t size,
                                                    const char *path_format, ...);

/* Writes `text` to an existing file. Returns false with errno set on failure. */
[[gnu::format(printf, 2, 3)]] bool kernel_file_write(const char *text, const char *path_format,
                                                     ...);

/* Returns the number after `key` on the line of `text` that starts with `key`, or 0. */
uint64_t kernel_file_get_value(const char *text, const char *key);

#endif
