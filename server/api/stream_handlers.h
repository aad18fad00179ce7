/* ReadOutput and WriteInput. */
#ifndef FARPOOL_API_STREAM_HANDLERS_H
#define FARPOOL_API_STREAM_HANDLERS_H

#include "api/call.h"

call_handler handle_read_output, handle_write_input;

#endif
