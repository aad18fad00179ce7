/* Validates an fp_task and converts it to a pb_task. */
#ifndef FARPOOL_CLIENT_TASK_MESSAGE_H
#define FARPOOL_CLIENT_TASK_MESSAGE_H

#include "protocol/messages.h"
#include "text/handle.h"

#include <farpool/client.h>

/* Borrows from the fp_task, and points into itself. */
struct task_message {
    pb_task task;
    char store_id[STORE_ID_SIZE]; /* of the tasks in `after`, or empty */
    pb_options options;
    pb_command command;
    ProtobufCBinaryData *strings; /* argv, then env */
    char *cwd;
};

/* Call task_message_fini afterwards, even after a failure. `limits` may be nullptr. */
[[nodiscard]] fp_status task_message_init(struct task_message *message, fp_client *client,
                                          const fp_task *task, const fp_task_limits *limits,
                                          fp_error *error);
void task_message_fini(struct task_message *message);

/* Accepts nullptr. Rejects an empty string, which the protocol would treat as an absent name. */
[[nodiscard]] fp_status pool_name_validate_optional(const char *pool, fp_error *error);

/* Rounds up, because 0 would mean no duration. */
uint64_t nanos_to_ms(fp_nanos duration);

#endif
