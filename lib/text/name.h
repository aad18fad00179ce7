/* Names of pools, tokens and functions. A valid name needs no escaping in a file name, a log, a
 * metric label or a terminal. Thread-safe. */
#ifndef FARPOOL_TEXT_NAME_H
#define FARPOOL_TEXT_NAME_H

#include <farpool/status.h>

#define NAME_SIZE 65 /* with the NUL */

/* 1 to 64 ASCII letters, digits, '.', '-' and '_', not starting with '.' or '-'. */
bool name_is_valid(const char *name);

/* The same, failing with FP_EINVAL. `kind` is "pool", "token" or "function", for the message. */
[[nodiscard]] fp_status name_validate(const char *kind, const char *name, fp_error *error);

/* Whether `name` equals `keyword`, ignoring case and surrounding white space, with '_' equal to
 * '-'. */
bool name_matches_keyword(const char *name, const char *keyword);

#endif
