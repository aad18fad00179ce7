/* Queries and tunes the client's view of its servers. Thread-safe. */
#ifndef FARPOOL_CLIENT_SERVERS_H
#define FARPOOL_CLIENT_SERVERS_H

#include "text/address.h"
#include "text/handle.h"

#include <farpool/client.h>

struct server_summary {
    char url[ADDRESS_URL_SIZE];
    char store_id[STORE_ID_SIZE]; /* empty if it never connected */
    fp_nanos round_trip;
    fp_error error; /* FP_OK if it is connected */
};

/* Blocks until the first connection attempt to every server has ended. Fails with FP_ESHUTDOWN. */
[[nodiscard]] fp_status servers_wait_for_first_attempts(fp_client *client, fp_error *error);

/* Returns an array that the caller frees, or nullptr if allocation fails. Does not block. */
struct server_summary *servers_summarize(fp_client *client, size_t *count);

/* Whether the server of `store_id` was shut down and has since disconnected. */
bool servers_has_exited(fp_client *client, const char *store_id);

/* Lets at least `task_count` paced tasks be in flight on the server of `store_id`. */
void servers_set_saturation_count(fp_client *client, const char *store_id, size_t task_count);

/* Whether every listed address is ipc://. */
bool servers_are_local(const fp_client *client);

/* Whether every server that has responded enforces fp_task_limits. Does not block. */
bool servers_enforce_limits(fp_client *client);

#endif
