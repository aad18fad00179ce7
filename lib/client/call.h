/* One call of the protocol, from its start until its completion callback. Not thread-safe: an idle
 * call belongs to its owner, and a started one is protected by the client's lock. */
#ifndef FARPOOL_CLIENT_CALL_H
#define FARPOOL_CLIENT_CALL_H

#include "base/id_map.h"
#include "protocol/envelope.h"
#include "text/handle.h"

struct client_call;

/* `reply` is borrowed, and has the code OK and the method's response type. If it is nullptr,
 * `error` is the cause. No lock is held, and the callback may restart or free the call. Must not
 * block. */
typedef void call_callback(struct client_call *call, const pb_reply *reply, const fp_error *error);

enum call_state : uint8_t {
    CALL_IDLE,     /* not started, or completing */
    CALL_WAITING,  /* for a server to connect */
    CALL_HELD,     /* for one of several servers to have capacity */
    CALL_DEFERRED, /* for the retry delay of `endpoint` */
    CALL_SENT,     /* to `endpoint` */
};

/* With several servers, each is probed for a key before any receives the task. */
struct key_search {
    fp_bytes probe; /* the same Submit with `existing_only` */
    fp_bytes key;
    uint64_t epoch;                           /* of the endpoint set being searched */
    char last_probed_store_id[STORE_ID_SIZE]; /* stores up to this one do not have the key */
    bool is_probing;                          /* the last message sent was `probe` */
    bool chose_store;                         /* the search set the call's `store_id` */
};

/* Zero-initialized before its first use. */
struct client_call {
    struct id_entry entry;
    struct client_call *prev, *next;

    /* Set by the owner while the call is idle. */
    call_callback *on_complete;
    fp_bytes packed;
    struct key_search *search;    /* for a Submit with a key */
    char store_id[STORE_ID_SIZE]; /* empty for any server */
    bool fail_fast;               /* does not wait for a disconnected server */
    bool is_paced;                /* may be held while every server is busy */
    bool waits_for_capacity;      /* is resent after a refusal with retry_after_ms */

    uint8_t method; /* a pb_call_case */
    enum call_state state;
    bool is_in_doubt; /* a server may have executed it before a disconnection */
    bool is_cancel_requested;
    struct endpoint *endpoint;
    uint64_t refused_by; /* the `bit` of each endpoint that refused it */
    const pb_reply *reply;
    fp_status error_status; /* if `reply` is nullptr */
    char *error_message;
};

/* Packs `message` into `storage`, which must hold `layout->size` bytes and outlive the call. */
void call_prepare(struct client_call *call, const pb_call *message,
                  const struct envelope_layout *layout, void *storage);

static inline bool call_starts_task(const struct client_call *call)
{
    return call->method == PB(CALL__METHOD_INVOKE) || call->method == PB(CALL__METHOD_SUBMIT);
}

static inline bool call_is_probing(const struct client_call *call)
{
    return call->search && call->search->is_probing;
}

/* Sets the outcome that call_complete will report. A nullptr `message` selects a generic one. */
void call_set_error(struct client_call *call, fp_status status, const char *message);

/* Invokes `on_complete` with `reply` or the error. No lock may be held. */
void call_complete(struct client_call *call);

#endif
