/* A list of validated handles in canonical form. */
#ifndef FARPOOL_CLI_HANDLE_LIST_H
#define FARPOOL_CLI_HANDLE_LIST_H

#include "args/string_list.h"
#include "base/buffer.h"

/* Zero-initialized, it is empty. */
struct handle_list {
    struct buffer text;         /* consecutive null-terminated handles */
    struct string_list strings; /* points into `text`; built by handle_list_finish */
};

[[nodiscard]] fp_status handle_list_append(struct handle_list *list, const char *text,
                                           fp_error *error);

/* Appends one handle for each line of stdin. */
[[nodiscard]] fp_status handle_list_read_stdin(struct handle_list *list, fp_error *error);

/* Builds `strings`. Call it once, after the last append. */
void handle_list_finish(struct handle_list *list);

void handle_list_fini(struct handle_list *list);

#endif
