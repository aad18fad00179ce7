/* Handles, such as k3f9a2-1042: a store id, a dash and a task id. Thread-safe. */
#ifndef FARPOOL_TEXT_HANDLE_H
#define FARPOOL_TEXT_HANDLE_H

#include <farpool/status.h>

#define STORE_ID_ALPHABET "0123456789abcdefghijklmnopqrstuvwxyz"
#define STORE_ID_SIZE 17    /* 1 to 16 of those characters, and the NUL */
#define HANDLE_TEXT_SIZE 40 /* with the NUL */

struct handle {
    char store_id[STORE_ID_SIZE];
    uint64_t task_id; /* 1 to INT64_MAX */
};

/* Ignores letter case, and white space or a BOM around the handle. Fails with FP_EINVAL. */
[[nodiscard]] fp_status handle_parse(const char *text, struct handle *handle, fp_error *error);

/* Returns `text`. Fast enough to call for every task. */
char *handle_format(const char *store_id, uint64_t task_id, char text[HANDLE_TEXT_SIZE]);

#endif
