/* NNG's byte streams on tcp:// and ipc://.
 *
 * Every function is thread-safe and non-blocking, and none invokes a handler synchronously. */
#ifndef FARPOOL_TRANSPORT_STREAM_H
#define FARPOOL_TRANSPORT_STREAM_H

#include <farpool/executor.h>

#include <sys/types.h>

struct net_stream;
struct nng_stream;

/* These run on NNG's threads, or `closed` on the pool given to stream_start, and must not block. */
struct stream_handlers {
    void (*connected)(void *owner);
    void (*received)(void *owner, size_t count);
    /* `count` may be less than was requested. A send error is reported as success: receiving then
     * fails too, but only after it has delivered the peer's remaining bytes. */
    void (*sent)(void *owner, size_t count);
    /* Called exactly once, after all other handlers have returned. `reason` is a static string. */
    void (*closed)(void *owner, const char *reason);
};

/* Creates an outgoing stream, which connects in stream_start. */
[[nodiscard]] fp_status stream_new_dialer(const char *url, struct net_stream **stream,
                                          fp_error *error);

/* Results in `connected` or `closed`. `pool` runs the blocking part of closing. */
void stream_start(struct net_stream *stream, const struct stream_handlers *handlers, void *owner,
                  fp_pool *pool);

/* Valid after `connected`, with at most one receive and one send outstanding. No effect on a
 * closing stream. */
void stream_receive(struct net_stream *stream, void *destination, size_t len);
void stream_send(struct net_stream *stream, const void *bytes, size_t len);
/* Like stream_send, but if the socket accepts all `len` bytes immediately, returns true and does
 * not call `sent`, which avoids a thread wake-up. `len` must not be 0. */
bool stream_try_send_sync(struct net_stream *stream, const void *bytes, size_t len);

void stream_close(struct net_stream *stream);
/* Valid after `closed`, or if stream_start was never called. */
void stream_free(struct net_stream *stream);

bool stream_is_ipc(const struct net_stream *stream);
/* Whether an accepted stream is ipc:// and its peer is this user or root. */
bool stream_is_peer_trusted(const struct net_stream *stream);
/* For an accepted ipc:// stream: the process that connected; 0 if it is outside this PID
 * namespace, or -1 if it is unknown. */
int stream_get_peer_pid(const struct net_stream *stream);
void stream_distrust_peer(struct net_stream *stream);

/* For listener.c. */

/* Must precede any other call to NNG. */
void stream_init_nng(void);
/* Returns a static description of an NNG error. */
const char *stream_describe_error(int nng_error);
/* Returns the path of an ipc:// URL, or nullptr for another scheme. */
const char *stream_get_ipc_path(const char *url);
/* Takes ownership of an accepted socket. If allocation fails, frees it and returns nullptr. */
struct net_stream *stream_wrap_accepted(struct nng_stream *socket, bool ipc);

#endif
