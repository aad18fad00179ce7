/* The `tombstones` table: the request ids of deleted tasks, kept for STORE_REQUEST_ID_WINDOW. A row
 * has one key prefix and its run-length-encoded ids, so a pipelining client needs under one byte
 * per task.
 *
 * Age is counted in ticks of a logical clock that advances only while the server runs, so neither
 * downtime nor a step of the wall clock shortens the window. Errors are sticky. */
#ifndef FARPOOL_STORAGE_SQLITE_TOMBSTONES_H
#define FARPOOL_STORAGE_SQLITE_TOMBSTONES_H

#include "base/buffer.h"
#include "storage/sqlite/database.h"

constexpr fp_nanos TOMBSTONE_TICK = 60 * FP_SECOND;

struct tombstone_clock {
    int64_t current_tick; /* the owner increments it at most once per TOMBSTONE_TICK */
    int64_t oldest_tick;  /* a lower bound over the stored rows; INT64_MAX if there are none */
};

struct tombstone_clock tombstones_load_clock(struct database *database);

/* Initialize the first two members, and zero the rest. */
struct tombstone_writer {
    struct database *database;
    struct tombstone_clock *clock;
    struct buffer prefix;
    struct buffer ranges; /* for `prefix`, not yet written */
};

void tombstone_writer_add(struct tombstone_writer *writer, fp_bytes key, uint64_t task_id);

/* Writes what is buffered, and frees the buffers. */
void tombstone_writer_finish(struct tombstone_writer *writer);

/* Returns the id of the deleted task that had `key`, or 0. Raises `*max_last_byte` to the highest
 * last byte that has a tombstone under the key's prefix. */
uint64_t tombstones_find(struct database *database, fp_bytes key, int *max_last_byte);

bool tombstones_are_purgeable(const struct tombstone_clock *clock);

/* Deletes up to `max_row_count` rows that are older than the window. Returns the value for
 * `oldest_tick` once the transaction has committed. */
int64_t tombstones_purge(struct database *database, const struct tombstone_clock *clock,
                         size_t max_row_count);

#endif
