/* Poll, Cancel, Forget and ListTasks. */
#ifndef FARPOOL_API_TASK_HANDLERS_H
#define FARPOOL_API_TASK_HANDLERS_H

#include "api/call.h"

call_handler handle_poll, handle_cancel, handle_forget, handle_list_tasks;

#endif
