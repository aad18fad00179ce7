/* Hello, Ping, Acknowledge and ListFunctions. */
#ifndef FARPOOL_API_SERVER_HANDLERS_H
#define FARPOOL_API_SERVER_HANDLERS_H

#include "api/call.h"

call_handler handle_hello, handle_ping, handle_acknowledge, handle_list_functions;

#endif
