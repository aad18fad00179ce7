/* Await. */
#ifndef FARPOOL_API_AWAIT_HANDLERS_H
#define FARPOOL_API_AWAIT_HANDLERS_H

#include "api/call.h"

call_handler handle_await;

#endif
