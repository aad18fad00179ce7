/* One string of map's task, with its placeholders. Not thread-safe. */
#ifndef FARPOOL_CLI_TEMPLATE_STRING_H
#define FARPOOL_CLI_TEMPLATE_STRING_H

#include "base/buffer.h"
#include "template/inline_script.h"
#include "template/placeholder.h"

/* The values that replace placeholders. */
struct item_values {
    const fp_bytes *columns; /* without --colsep, only the item */
    size_t column_count;
    uint64_t sequence_number;
};

enum template_string_kind : uint8_t {
    STRING_TEXT,         /* {} joins the columns with spaces */
    STRING_ARGUMENT,     /* {} makes one argument of each column */
    STRING_SHELL_SCRIPT, /* placeholders become variable references */
};

struct template_string {
    const char *text;
    enum template_string_kind kind;
    size_t script_offset; /* where the script starts in `text` */
    struct placeholder *placeholders;
    size_t placeholder_count;
};

/* Finds the placeholders in `text`, which it borrows. `script` is nullptr unless `text` is one of a
 * command's arguments. */
void template_string_init(struct template_string *string, const char *text,
                          const struct placeholder_syntax *syntax,
                          const struct inline_script *script);

/* Ensures that no item is run as code by the argument that `script` describes, or fails with
 * FP_EINVAL. A script that consists of one placeholder is allowed if `is_whole_script`. */
[[nodiscard]] fp_status template_string_protect(struct template_string *string,
                                                const struct inline_script *script,
                                                bool is_whole_script, fp_error *error);

/* Appends the string and a NUL to `output`, with placeholders replaced; a STRING_ARGUMENT may
 * append several. Fails with FP_EINVAL if `values` lacks a column or violates a restriction. */
[[nodiscard]] fp_status template_string_expand(const struct template_string *string,
                                               const struct item_values *values,
                                               struct buffer *output, fp_error *error);

void template_string_fini(struct template_string *string);

#endif
