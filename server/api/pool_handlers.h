/* CreatePool, UpdatePool, Stats, Shutdown, ShutdownNow and AwaitTermination. */
#ifndef FARPOOL_API_POOL_HANDLERS_H
#define FARPOOL_API_POOL_HANDLERS_H

#include "api/call.h"

call_handler handle_create_pool, handle_update_pool, handle_stats;
call_handler handle_shutdown, handle_shutdown_now, handle_await_termination;

#endif
