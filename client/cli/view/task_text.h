/* Short descriptions of tasks. The caller escapes them. */
#ifndef FARPOOL_CLI_TASK_TEXT_H
#define FARPOOL_CLI_TASK_TEXT_H

#include "text/quantity.h"

#include <farpool/client.h>

static constexpr size_t TASK_TEXT_SIZE = 256;

/* Formats the label in brackets and the function or command line, truncated. Returns `text`. */
const char *task_describe(const fp_task_info *task, char text[TASK_TEXT_SIZE]);

/* Formats the duration of the latest attempt so far, or "" if none started. Returns `text`. */
const char *task_format_run_time(const fp_result *task, char text[QUANTITY_TEXT_SIZE]);

/* `time_us` is in microseconds since 1970. The result is negative for a time in the past. */
fp_nanos get_time_until(int64_t time_us);

#endif
