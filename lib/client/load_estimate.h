/* A client's estimate of one server's load, for choosing among several. Not thread-safe. */
#ifndef FARPOOL_CLIENT_LOAD_ESTIMATE_H
#define FARPOOL_CLIENT_LOAD_ESTIMATE_H

#include "client/call.h"

#include <farpool/executor.h>

struct load_estimate {
    uint32_t thread_count;
    uint32_t tie_breaker; /* random, so that clients do not all prefer the same server */
    uint64_t task_count;  /* as last reported, adjusted by this client's calls since then */
    uint64_t sent_since_ping;
    fp_nanos ping_sent_at;
    fp_nanos round_trip;
    bool is_ping_pending;

    size_t paced_count;      /* paced calls in flight */
    size_t saturation_count; /* calls in flight that grow the default pool to its max; may be 0 */
    size_t previous_completion_count, completion_count; /* of paced calls, for each period */
    fp_nanos period_started_at;
};

/* Hello counts as a Ping. */
void load_record_ping_sent(struct load_estimate *load);
void load_record_ping_reply(struct load_estimate *load, const pb_server_info *info);
bool load_is_stale(const struct load_estimate *load, fp_nanos now);

void load_record_call_sent(struct load_estimate *load, const struct client_call *call);
/* `reply` is nullptr if the call was abandoned or disconnected. */
void load_record_call_finished(struct load_estimate *load, const struct client_call *call,
                               const pb_reply *reply);
/* Starts a new measurement period if the current one has elapsed. */
void load_update_period(struct load_estimate *load);

/* Whether another paced call should be sent to this server now. */
bool load_has_capacity(const struct load_estimate *load);
/* Compares tasks for each thread. */
bool load_is_lower(const struct load_estimate *left, const struct load_estimate *right);

#endif
