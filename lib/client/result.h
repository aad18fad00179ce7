/* Converts the protocol's task messages to an fp_result that borrows from them. */
#ifndef FARPOOL_CLIENT_RESULT_H
#define FARPOOL_CLIENT_RESULT_H

#include "protocol/messages.h"

#include <farpool/client.h>

fp_result result_from_message(const pb_result *message);
fp_result result_from_info(const pb_task_info *info);

/* If `error` reports a lost server or a closed client, appends the handle with which to await the
 * task later. */
void error_append_handle(fp_error *error, const char *handle);

#endif
