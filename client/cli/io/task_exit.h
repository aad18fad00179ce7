/* The exit code and the error message for a finished task. */
#ifndef FARPOOL_CLI_TASK_EXIT_H
#define FARPOOL_CLI_TASK_EXIT_H

#include <farpool/client.h>

int task_get_exit_code(const fp_result *result);

/* Prints why the task named `subject` did not succeed, as in "k3f9a2-7: timed out: ...". */
void task_report_failure(const char *subject, const fp_result *result);

/* Returns the task's exit code and reports its failure. Like a shell, it prints nothing for a
 * process that exited by itself. */
int task_report_exit(const char *subject, const fp_result *result);

#endif
