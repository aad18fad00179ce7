/* The server's metrics in Prometheus's text format, version 0.0.4. */
#ifndef FARPOOL_TRANSPORT_HTTP_METRICS_H
#define FARPOOL_TRANSPORT_HTTP_METRICS_H

#include "scheduler/pool_snapshot.h"
#include "scheduler/usage_snapshot.h"

#include <stdio.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct metrics {
    bool is_ready;
    uint64_t connection_count;
    uint64_t store_bytes, store_limit_bytes;
    struct pool_snapshot *pools;
    size_t pool_count;
    struct usage_snapshot usage;
};

/* Thread-safe. A write error is left on `stream`. */
void metrics_write(FILE *stream, const struct metrics *metrics);

#endif
