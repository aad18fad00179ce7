/* Sends one request to every server concurrently, with the semantics of request.h. Thread-safe. */
#ifndef FARPOOL_CLIENT_BROADCAST_H
#define FARPOOL_CLIENT_BROADCAST_H

#include "client/request.h"
#include "text/address.h"

struct server_response {
    char server[ADDRESS_URL_SIZE];
    char store_id[STORE_ID_SIZE]; /* empty if the server never connected */
    pb_reply *reply;              /* nullptr if the request failed */
    fp_error error;               /* FP_EUNAVAILABLE if the server was not reached */
};

struct broadcast {
    struct server_response *items; /* one for each server, in a stable order */
    size_t count;
};

/* Blocks until every server has replied or failed. Does not wait for a disconnected server, unless
 * it is the only one. Fails, with `responses` empty, only if no request could be started. */
[[nodiscard]] fp_status broadcast_send(fp_client *client, const pb_call *call, fp_nanos timeout,
                                       struct broadcast *responses, fp_error *error);

/* Returns FP_OK if every server replied OK. Otherwise returns the first failure's status, with a
 * message that names each server that failed. */
[[nodiscard]] fp_status broadcast_check(const struct broadcast *responses, fp_error *error);

void broadcast_fini(struct broadcast *responses);

/* Returns `status` if it is an error, or else broadcast_check; then calls broadcast_fini. */
[[nodiscard]] fp_status broadcast_finish(struct broadcast *responses, fp_status status,
                                         fp_error *error);

#endif
