/* One server address, and the state of the client's connection to it. Not thread-safe. Functions
 * only queue messages; the caller flushes a connection whose `unflushed_bytes` is not 0. */
#ifndef FARPOOL_CLIENT_ENDPOINT_H
#define FARPOOL_CLIENT_ENDPOINT_H

#include "client/load_estimate.h"
#include "text/address.h"
#include "transport/connection.h"

#include <farpool/client.h>

/* The ids of control calls, which have no struct client_call. */
enum reserved_call_id : uint64_t {
    NOTICE_ID,
    HELLO_ID,
    PING_ID,
    IGNORED_REPLY_ID,
    ACKNOWLEDGE_ID,
    EXIT_CHECK_ID,
    FIRST_CALL_ID,
};

/* Whether a server accepts new tasks. */
enum admission_state : uint8_t {
    ADMISSION_OPEN,
    ADMISSION_CHECKING,  /* closed at Hello; the exit check is in progress */
    ADMISSION_CLOSED,    /* closed for an unknown reason */
    ADMISSION_DRAINING,  /* stopping on a signal; expected to restart */
    ADMISSION_SHUT_DOWN, /* not expected to restart */
};

/* A listed host name, which represents one server for each of its addresses. */
struct host_name {
    const struct address *address;
    int family;         /* of the first address to connect; the other family duplicates it */
    bool is_replicated; /* has had several addresses in one family */
    bool is_resolving;
    fp_nanos resolve_at;
};

/* Each kind of call has its own retry queue, so that none waits for memory behind another kind
 * that could release it. */
enum retry_queue_index : uint8_t {
    RETRY_TASKS,
    RETRY_AWAITS,
    RETRY_WRITES,
    RETRY_QUEUE_COUNT,
};

/* Calls that the server's memory limit refused, and later ones that must not overtake them. */
struct retry_queue {
    struct client_call *calls; /* sorted by id */
    fp_nanos retry_at, delay;
    size_t batch_size; /* calls to resend at `retry_at` */
};

struct endpoint {
    struct endpoint *prev, *next;
    fp_client *client; /* for the connection's handlers */
    char url[ADDRESS_URL_SIZE];
    struct host_name *name; /* nullptr for a socket path or a numeric address */
    int family;             /* with `name`; 0 in the placeholder of an unresolved name */
    uint64_t bit;           /* for client_call.refused_by */

    struct connection *connection;
    size_t unflushed_bytes;
    bool is_ready;         /* Hello succeeded on `connection` */
    bool is_first_attempt; /* the first connection attempt, or name lookup, is in progress */
    bool is_awaited;       /* disconnected or draining; calls wait until `reconnect_deadline` */
    bool is_alias;         /* another endpoint is the same server */
    bool is_unlisted;      /* `name` no longer resolves to this address */
    bool exited_cleanly;   /* the server reported that no task without a reply has started */
    enum admission_state admission;
    char store_id[STORE_ID_SIZE]; /* from the latest Hello; empty if never connected */
    uint64_t max_payload;
    bool ignores_limits; /* the server predates fp_task_limits */
    fp_error last_error; /* why it is not ready */
    fp_nanos reconnect_deadline;
    fp_nanos dial_at;
    fp_nanos backoff;

    bool uses_acknowledgements;
    uint64_t reply_count;            /* received on `connection`, without notices */
    size_t pending_acknowledgements; /* Acknowledge calls without a reply */
    fp_nanos acknowledge_at;         /* FP_FOREVER if every result is acknowledged */

    struct client_call *sent_calls;
    struct retry_queue retry_queues[RETRY_QUEUE_COUNT];
    struct load_estimate load;
};

/* Returns an endpoint that is due to be dialed, or nullptr if allocation fails. Free it with free.
 */
struct endpoint *endpoint_new(const char *url, struct host_name *name, int family);

/* Whether calls can be sent to it. */
static inline bool endpoint_is_usable(const struct endpoint *endpoint)
{
    return endpoint->is_ready && !endpoint->is_alias;
}

static inline bool endpoint_is_placeholder(const struct endpoint *endpoint)
{
    return endpoint->name && endpoint->family == 0;
}

/* Whether its name's servers are reached through the other address family. */
bool endpoint_has_unused_family(const struct endpoint *endpoint);

/* Queues a call with a reserved id. `body` is the request message of `method`. */
void endpoint_send_control_call(struct endpoint *endpoint, enum reserved_call_id id,
                                pb_call_case method, ProtobufCMessage *body);
void endpoint_send_hello(struct endpoint *endpoint, fp_nanos heartbeat);
void endpoint_send_ping(struct endpoint *endpoint);

/* Returns nullptr unless `reply` has a ServerInfo with a well-formed store id. */
const pb_server_info *endpoint_get_server_info(const pb_reply *reply);

/* Applies a successful Hello. */
void endpoint_mark_ready(struct endpoint *endpoint, const pb_server_info *info);
/* Applies a failed or closed connection, and sets `dial_at`. `reconnect` is the client's option. */
void endpoint_mark_disconnected(struct endpoint *endpoint, const fp_error *reason,
                                fp_nanos reconnect);

/* These update `admission`, and return true if it changed. */
bool endpoint_handle_notice(struct endpoint *endpoint, const pb_reply *notice, fp_nanos reconnect);
bool endpoint_handle_exit_check(struct endpoint *endpoint, const pb_reply *reply);
bool endpoint_handle_refusal(struct endpoint *endpoint, fp_status status, fp_nanos reconnect);

/* Counts a reply that is not a notice, and advances `acknowledge_at` if it has a final result. */
void endpoint_record_reply(struct endpoint *endpoint, const pb_reply *reply);
/* Queues an Acknowledge if `acknowledge_at` is before `time`. */
void endpoint_acknowledge_if_due(struct endpoint *endpoint, fp_nanos time);

#endif
