/* Authorizes calls against the method table, and runs their handlers. */
#ifndef FARPOOL_API_DISPATCHER_H
#define FARPOOL_API_DISPATCHER_H

#include "api/call.h"

/* Implements api_dispatch. */
void dispatcher_run(struct session *session, pb_call *const *requests, size_t count,
                    struct reply_sink *sink);

#endif
