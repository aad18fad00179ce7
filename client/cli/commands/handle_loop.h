/* Applies one operation to a list of handles, and reports each failure. */
#ifndef FARPOOL_CLI_HANDLE_LOOP_H
#define FARPOOL_CLI_HANDLE_LOOP_H

#include "args/string_list.h"

#include <farpool/client.h>

/* Prints a task's response. */
typedef void handle_loop_printer(fp_client *client, const fp_task_details *task);

/* Calls `print`, unless it is nullptr, for each response in order. A failure does not stop the
 * loop. Returns the exit code. */
int handle_loop_run(fp_client *client, fp_pipeline_operation operation,
                    const struct string_list *handles, handle_loop_printer *print);

#endif
