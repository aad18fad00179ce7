/* Converts a supervisor's report to a task's reason, exit code and message. Thread-safe. */
#ifndef FARPOOL_EXECUTION_PROCESS_EXIT_STATUS_H
#define FARPOOL_EXECUTION_PROCESS_EXIT_STATUS_H

#include "execution/process/launch.h"
#include "protocol/messages.h"

struct exit_status {
    pb_reason reason; /* NONE after exit code 0 */
    int exit_code;
    int signal;
    char text[600]; /* follows the program's name: "was killed by SIGSEGV (signal 11)" */
};

struct exit_status exit_status_from_report(const struct launch_report *report,
                                           const struct launch *launch);

#endif
