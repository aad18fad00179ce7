/* Converts a task's record to the messages that clients receive. The messages point into these
 * structs and into the record. Lock held. */
#ifndef FARPOOL_API_TASK_INFO_H
#define FARPOOL_API_TASK_INFO_H

#include "api/call.h"
#include "protocol/arena.h"
#include "text/handle.h"

/* The output that one reply may include. */
constexpr size_t REPLY_OUTPUT_BUDGET = 2 << 20;

struct task_info {
    pb_task_info message;
    pb_result result;
    char handle[HANDLE_TEXT_SIZE];
};

struct task_details {
    pb_task_details message;
    struct arena arena;
};

/* Includes the output that is in memory. */
void result_from_status(const struct store_status *status, pb_result *result);

/* Omits the output. `task` is the task in memory, or nullptr. */
void task_info_init(struct task_info *info, const struct service *service, const struct task *task,
                    const struct store_task *record);

/* Adds the output, unless it is spooled, exceeds `*budget` or is too large for a congested
 * connection. Returns true if `info` then has the whole result of a resolved task. */
bool task_info_add_output(struct task_info *info, const struct session *session,
                          const struct store_task *record, size_t *budget);

/* Adds the task's definition. Call arena_fini on details->arena afterwards. */
void task_info_add_details(struct task_info *info, const struct store_task *record,
                           struct task_details *details);

/* As task_info_add_output, for the session's next reply, which has only this task. */
void task_info_deliver_output(struct task_info *info, struct session *session,
                              const struct store_task *record);

/* Replies with a TaskInfo. */
void reply_with_task(struct call *call, const struct task *task, const struct store_task *record,
                     bool includes_output);

/* Replies with a TaskList whose tasks were packed one by one with envelope_append. */
void reply_with_packed_tasks(struct call *call, const struct buffer *tasks, uint64_t next_cursor);

#endif
