/* The method table, shared by the client and by every transport of the server. Thread-safe. */
#ifndef FARPOOL_PROTOCOL_METHODS_H
#define FARPOOL_PROTOCOL_METHODS_H

#include "protocol/messages.h"

struct method {
    const char *name;    /* as in the .proto service: "CreatePool" */
    const char *command; /* the CLI command, for error messages: "pool create" */
    pb_role min_role;
    bool is_idempotent; /* a client may resend it after a disconnection */
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *response;
    pb_call_case call_case;
    pb_reply_case reply_case; /* PB(REPLY__BODY__NOT_SET) if the response is Empty */
};

/* Returns a static entry, or nullptr if `call_case` is not a known value of Call.method_case. */
const struct method *method_find(unsigned call_case);

#endif
