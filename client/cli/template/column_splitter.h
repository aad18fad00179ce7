/* Splits an item into columns, for --colsep. Not thread-safe. */
#ifndef FARPOOL_CLI_COLUMN_SPLITTER_H
#define FARPOOL_CLI_COLUMN_SPLITTER_H

#include "base/buffer.h"

#include <regex.h>

struct column_splitter {
    regex_t separator;
    struct buffer subject; /* the item, null-terminated for regexec */
    struct buffer columns; /* an array of fp_bytes */
};

/* `separator` is a POSIX extended regular expression in which \t is a tab. Fails with FP_EINVAL if
 * it is invalid or matches the empty string; then there is nothing to free. */
[[nodiscard]] fp_status column_splitter_init(struct column_splitter *splitter,
                                             const char *separator, fp_error *error);

/* Returns the columns without surrounding white space, and sets `*count`, which is at least 1. They
 * are valid until the next call. */
const fp_bytes *column_splitter_split(struct column_splitter *splitter, fp_bytes item,
                                      size_t *count);

void column_splitter_fini(struct column_splitter *splitter);

#endif
