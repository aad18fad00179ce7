/* Probes and metrics over HTTP: /healthz, /readyz and /metrics, on one thread. */
#ifndef FARPOOL_TRANSPORT_HTTP_HTTP_SERVER_H
#define FARPOOL_TRANSPORT_HTTP_HTTP_SERVER_H

#include "text/address.h"
#include "transport/http/metrics.h"

struct http_server;

/* Called on the HTTP thread, one at a time. Neither may block for long. */
struct http_source {
    /* Returns nullptr if the server accepts tasks, or else a static phrase, such as "draining",
     * which unauthenticated clients see. */
    const char *(*get_unready_reason)(void *arg);
    /* On success, the HTTP server frees metrics->pools. */
    bool (*collect_metrics)(void *arg, struct metrics *metrics);
    void *arg;
};

/* Listens, and logs "serving http" with a `url` that has the bound port. `source` is copied. */
[[nodiscard]] fp_status http_server_start(const struct address *address,
                                          const struct http_source *source,
                                          struct http_server **http, fp_error *error);

/* Blocks until a callback in progress returns. Accepts nullptr. */
void http_server_stop(struct http_server *http);

#endif
