/* The mapping between farpool's statuses and the gRPC codes in a reply. */
#ifndef FARPOOL_PROTOCOL_STATUS_MAPPING_H
#define FARPOOL_PROTOCOL_STATUS_MAPPING_H

#include "protocol/messages.h"

/* Sets the reply's code and its `transient` flag. */
void reply_set_status(pb_reply *reply, fp_status status);

fp_status reply_get_status(const pb_reply *reply);

#endif
