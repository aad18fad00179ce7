/* Conversion of the protocol's TaskInfo to the public fp_task_details. */
#ifndef FARPOOL_CLIENT_TASK_DETAILS_H
#define FARPOOL_CLIENT_TASK_DETAILS_H

#include "protocol/messages.h"

#include <farpool/client.h>

/* Returns one block for the caller to free, which borrows from `task` and `server`, or nullptr if
 * out of memory. Thread-safe. */
fp_task_details *task_details_new(const pb_task_info *task, const char *server);

#endif
