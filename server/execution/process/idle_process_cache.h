/* Caches of idle processes, and the reaper thread that terminates them after a keep-alive time.
 *
 * The most recently used process is taken first, so that the others expire when the load drops. The
 * reaper's lock, a leaf, guards all of its caches. The thread has no timer while they are empty. */
#ifndef FARPOOL_EXECUTION_PROCESS_IDLE_PROCESS_CACHE_H
#define FARPOOL_EXECUTION_PROCESS_IDLE_PROCESS_CACHE_H

#include <farpool/executor.h>

struct idle_reaper;

/* The first member of a cached struct. */
struct idle_process {
    struct idle_process *prev, *next;
    fp_nanos expiry_time;
    uint64_t connection_id; /* while it is reserved */
};

/* Terminates and frees `items`, a list linked by `next`. Called with no lock held; may block. */
typedef void idle_process_terminator(struct idle_process *items);

struct idle_process_cache {
    struct idle_reaper *reaper;
    idle_process_terminator *terminate;
    struct idle_process *items;           /* oldest first */
    struct idle_process *reserved_items;  /* each for one connection; they do not expire */
    struct idle_process *abandoned_items; /* their connection has closed */
    struct idle_process_cache *next;
};

[[nodiscard]] fp_status idle_reaper_new(fp_nanos keep_alive, struct idle_reaper **reaper,
                                        fp_error *error);

/* Terminates every cached process; the caches must not be used again. Blocks. Accepts nullptr. */
void idle_reaper_free(struct idle_reaper *reaper);

/* These are thread-safe. A cache must outlive its reaper. take returns nullptr if it is empty. */
void idle_process_cache_init(struct idle_process_cache *cache, struct idle_reaper *reaper,
                             idle_process_terminator *terminate);
void idle_process_cache_put(struct idle_process_cache *cache, struct idle_process *item);
struct idle_process *idle_process_cache_take(struct idle_process_cache *cache);

/* Caches `item` for `connection_id` alone. It is terminated instead if that is 0, or if `token` has
 * fired, since the connection may then have closed. */
void idle_process_cache_reserve(struct idle_process_cache *cache, struct idle_process *item,
                                uint64_t connection_id, const fp_token *token);

/* Like take, but prefers an item that is reserved for `connection_id`, unless that is 0. */
struct idle_process *idle_process_cache_take_for(struct idle_process_cache *cache,
                                                 uint64_t connection_id);

/* Has the reaper terminate the items reserved for `connection_id`. Does not block. Call it after
 * firing the tokens of that connection's runs. */
void idle_reaper_end_reservations(struct idle_reaper *reaper, uint64_t connection_id);

#endif
