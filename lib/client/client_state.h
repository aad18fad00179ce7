/* struct fp_client and its lock. Only the modules that acquire the lock include this file.
 *
 * Lock order: the resolver's lock, `lock`, then a connection's or the timer pool's lock. Network
 * writes and completion callbacks never run under `lock`; client_unlock performs them. */
#ifndef FARPOOL_CLIENT_CLIENT_STATE_H
#define FARPOOL_CLIENT_CLIENT_STATE_H

#include "client/dispatcher.h"
#include "client/settings.h"

#include <pthread.h>
#include <stdatomic.h>

/* A producer blocks above twice this many unsent bytes, until they fall to this level. */
constexpr size_t UNSENT_LOW_WATERMARK = (size_t)8 << 20;
constexpr size_t REQUEST_ID_PREFIX_SIZE = 12;

struct fp_client {
    /* Constant or atomic. */
    struct client_settings settings;
    uint8_t request_id_prefix[REQUEST_ID_PREFIX_SIZE];
    fp_pool *timers;
    struct resolver *resolver;
    _Atomic uint64_t next_call_id;
    _Atomic uint64_t submit_count;

    pthread_mutex_t lock;
    pthread_cond_t state_changed; /* signals a change of any field below */
    struct endpoint_set endpoints;
    struct dispatcher dispatcher;
    struct host_name *names;
    size_t name_count;
    size_t detached_call_count;
    size_t connection_count;       /* whose `closed` handler has not returned */
    size_t blocked_producer_count; /* waiting for UNSENT_LOW_WATERMARK */
    fp_nanos lookup_deadline;      /* when calls stop waiting for the first name lookups */
    fp_nanos timer_deadline;
    bool is_flush_scheduled;
};

static inline void client_lock(fp_client *client)
{
    pthread_mutex_lock(&client->lock);
}

/* Releases the lock, flushes the connections, and completes the finished calls. */
void client_unlock(fp_client *client);

/* Releases the lock, and leaves flushing to a later client_unlock. */
void client_unlock_without_flush(fp_client *client);

/* Lock and unlock for an I/O, timer or resolver thread, which must not block between them or in the
 * completion callbacks. */
void client_enter_callback(fp_client *client);
void client_leave_callback(fp_client *client);

/* In a callback of `client`: makes client_leave_callback flush again. */
void client_defer_flush(fp_client *client);

/* Returns the client in whose callback this thread is, or nullptr. */
fp_client *client_get_callback_owner(void);

/* Requires the lock. Waits for `state_changed`; returns false if `deadline` has passed. */
bool client_wait_for_change(fp_client *client, fp_nanos deadline);

#endif
