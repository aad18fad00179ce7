/* Builds map's task for each item. Not thread-safe. */
#ifndef FARPOOL_CLI_TASK_TEMPLATE_H
#define FARPOOL_CLI_TASK_TEMPLATE_H

#include "template/column_splitter.h"
#include "template/template_string.h"

#include <farpool/client.h>

/* A field of the task: one template string, or a list of them. */
struct template_field {
    struct template_string *strings;
    size_t count;           /* 0 if the field is copied from the pattern unchanged */
    struct buffer text;     /* the expanded strings, each null-terminated */
    struct buffer pointers; /* a null-terminated array of pointers into `text` */
};

struct task_template {
    fp_task task;
    struct template_field argv, input, env, cwd, label;
    char escaped_label[1024]; /* servers accept only UTF-8, of at most this size */
    bool is_passthrough;      /* the item is a function's whole input, and no field is expanded */
    bool has_columns;
    struct column_splitter splitter;
};

/* Borrows the strings of `pattern`, whose input must be null-terminated. `custom_placeholder` (-I)
 * and `column_separator` (--colsep) may be nullptr. Fails with FP_EINVAL if an item would be run as
 * code. The caller calls task_template_fini in either case. */
[[nodiscard]] fp_status task_template_init(struct task_template *template, const fp_task *pattern,
                                           const char *custom_placeholder,
                                           const char *column_separator, fp_error *error);

/* Updates `template->task` for `item`, which has no NUL byte and which the task may borrow. Fails
 * with FP_EINVAL if this item cannot be used. */
[[nodiscard]] fp_status task_template_expand(struct task_template *template, fp_bytes item,
                                             uint64_t sequence_number, fp_error *error);

void task_template_fini(struct task_template *template);

#endif
