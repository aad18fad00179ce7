/* Accepts streams. Thread-safe; only stream_listener_close blocks. */
#ifndef FARPOOL_TRANSPORT_LISTENER_H
#define FARPOOL_TRANSPORT_LISTENER_H

#include "transport/stream.h"

struct stream_listener;

/* `accepted` runs on NNG's threads, serially, and takes ownership of the stream. An ipc:// socket
 * gets mode 0600, and replaces an existing file only if that is a stale socket. */
[[nodiscard]] fp_status stream_listen(const char *url,
                                      void (*accepted)(void *owner, struct net_stream *stream),
                                      void *owner, struct stream_listener **listener,
                                      fp_error *error);
/* Returns the bound port of a tcp:// listener, or 0 for ipc://. */
int stream_listener_get_port(struct stream_listener *listener);
/* Waits for a running `accepted`, and frees the listener. */
void stream_listener_close(struct stream_listener *listener);

#endif
