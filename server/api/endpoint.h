/* What a transport gives the API: a connection, and a sink for each call's reply. The operations
 * are called with the lock held, and must not block or call back into the API. */
#ifndef FARPOOL_API_ENDPOINT_H
#define FARPOOL_API_ENDPOINT_H

#include "protocol/messages.h"

struct reply_sink {
    /* Called exactly once for each call. `reply` is borrowed, and is nullptr if the call is dropped
     * because its session is closing. */
    void (*finish_call)(struct reply_sink *sink, const pb_reply *reply);
};

struct endpoint {
    const struct endpoint_operations *operations;
};

struct endpoint_operations {
    /* Whether so much is unsent that replies should omit large output. */
    bool (*is_congested)(struct endpoint *endpoint);
    /* Applies the options of a Hello. Returns whether replies reach the client in the order in
     * which they are finished. */
    bool (*configure)(struct endpoint *endpoint, const pb_hello_request *hello);
    /* Sends a Reply with id 0, if the client accepts notices. */
    void (*send_notice)(struct endpoint *endpoint, const pb_reply *notice);
    /* Tells the client the reason, and leads to api_close_session. */
    void (*close)(struct endpoint *endpoint, const fp_error *reason);
};

#endif
