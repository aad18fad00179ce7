/* Exit codes, and error messages on stderr. */
#ifndef FARPOOL_CLI_DIAGNOSTICS_H
#define FARPOOL_CLI_DIAGNOSTICS_H

#include <farpool/status.h>

enum exit_code : int {
    EXIT_FUNCTION_FAILED = 1,
    EXIT_WAIT_TIMEOUT = 75,
    EXIT_ITEMS_FAILED = 123,
    EXIT_TIMED_OUT = 124,
    EXIT_CLIENT_ERROR = 125,
    EXIT_SIGNAL_BASE = 128,
    EXIT_CANCELLED = 130,
};

/* Prints "farpool: ", the message and a newline. Escapes the message, which may quote a user or a
 * server. */
[[gnu::format(printf, 1, 2)]] void print_error(const char *format, ...);

/* print_error, returning EXIT_CLIENT_ERROR. */
[[gnu::format(printf, 1, 2)]] int report_error(const char *format, ...);

/* report_error, prefixed with `handle` unless the message contains it. */
int report_handle_error(const char *handle, const fp_error *error);

/* Returns 0 if `status` is FP_OK; otherwise reports `error`. */
int report_status(fp_status status, const fp_error *error);

/* Returns `memory`, or exits with an error if it is nullptr. */
[[gnu::returns_nonnull]] void *check_allocation(void *memory);

/* Exits with an out-of-memory error unless `succeeded`. */
void check_memory(bool succeeded);

/* Sets `*exit_code` to `next_code` unless it is already non-zero. */
static inline void keep_first_failure(int *exit_code, int next_code)
{
    if (*exit_code == 0)
        *exit_code = next_code;
}

#endif
