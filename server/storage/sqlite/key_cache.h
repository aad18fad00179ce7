/* For recently used ranges of keys that differ only in their last two bytes, an upper bound on the
 * stored values of those bytes. It proves nearly every new
 * request id absent without a query, and needs no loading at startup. Thread-safe; its lock is a
 * leaf. */
#ifndef FARPOOL_STORAGE_SQLITE_KEY_CACHE_H
#define FARPOOL_STORAGE_SQLITE_KEY_CACHE_H

#include "storage/task_store.h"

struct key_cache;

/* Returns nullptr if out of memory. */
struct key_cache *key_cache_new();

/* Accepts nullptr. */
void key_cache_free(struct key_cache *cache);

/* True only if `key` is neither indexed nor has a tombstone. */
bool key_cache_is_absent(struct key_cache *cache, fp_bytes key);

/* Caches the result of a lookup: the highest last byte under the prefix of `key`, or -1, and
 * whether a higher prefix in its range is in use. If the lookup's snapshot predates a commit, this
 * must precede that commit's key_cache_add_tasks. */
void key_cache_set_bound(struct key_cache *cache, fp_bytes key, int max_last_byte,
                         bool has_higher_prefix);

/* Raises the bounds to cover the keys of committed tasks. */
void key_cache_add_tasks(struct key_cache *cache, const struct store_task *tasks, size_t count);

#endif
