/* The syntax of the config file: sections and keys, each with its line. Not thread-safe, since
 * inih's options are global. */
#ifndef FARPOOL_CONFIG_INI_FILE_H
#define FARPOOL_CONFIG_INI_FILE_H

#include <farpool/status.h>

/* A callback may modify its strings, which are valid until it returns. An error stops the parse. */
struct ini_file_visitor {
    /* `header` is the text between the brackets. */
    fp_status (*section)(void *arg, int line, char *header, fp_error *error);
    /* `value` still has any quotes and comment. */
    fp_status (*key)(void *arg, int line, const char *key, char *value, fp_error *error);
};

/* Syntax errors start with the path and line. The visitor's are returned unchanged. */
[[nodiscard]] fp_status ini_file_read(const char *path, const struct ini_file_visitor *visitor,
                                      void *arg, fp_error *error);

/* Whether `cursor` is at a # or ; that is followed by a blank or the end of the value. */
bool ini_file_is_comment_start(const char *cursor);

/* Removes, in place, a trailing comment (" # " or " ; ") and quotes that enclose the value. */
char *ini_file_unquote_value(char *value);

#endif
