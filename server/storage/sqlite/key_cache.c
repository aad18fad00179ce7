#include "storage/sqlite/key_cache.h"

#include "storage/sqlite/key.h"

#include <pthread.h>
#include <stdlib.h>
#include <xxhash.h>

constexpr size_t SLOT_COUNT = 4096;
constexpr size_t MAX_PREFIX_LENGTH = 124; /* a longer prefix always needs a query */

struct key_cache_slot {
    uint16_t key_len; /* 0 if unused */
    int32_t max_suffix;
    uint8_t prefix[MAX_PREFIX_LENGTH];
};

struct key_cache {
    pthread_mutex_t lock;
    struct key_cache_slot slots[SLOT_COUNT]; /* direct-mapped */
};

struct key_cache *key_cache_new()
{
    struct key_cache *cache = calloc(1, sizeof *cache);
    if (cache)
        pthread_mutex_init(&cache->lock, nullptr);
    return cache;
}

void key_cache_free(struct key_cache *cache)
{
    if (cache)
        pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* Every key has a separator and at least one more byte. */
static fp_bytes get_range_prefix(fp_bytes key)
{
    return key_get_prefix(key_get_prefix(key));
}

static int32_t get_suffix(fp_bytes key)
{
    return key_get_last_byte(key_get_prefix(key)) << 8 | key_get_last_byte(key);
}

static struct key_cache_slot *get_slot(struct key_cache *cache, fp_bytes key)
{
    fp_bytes prefix = get_range_prefix(key);
    return &cache->slots[XXH3_64bits(prefix.data, prefix.len) % SLOT_COUNT];
}

static bool matches_slot(const struct key_cache_slot *slot, fp_bytes key)
{
    return slot->key_len == key.len &&
           memcmp(slot->prefix, key.data, get_range_prefix(key).len) == 0;
}

bool key_cache_is_absent(struct key_cache *cache, fp_bytes key)
{
    const struct key_cache_slot *slot = get_slot(cache, key);
    pthread_mutex_lock(&cache->lock);
    bool is_absent = matches_slot(slot, key) && get_suffix(key) > slot->max_suffix;
    pthread_mutex_unlock(&cache->lock);
    return is_absent;
}

void key_cache_set_bound(struct key_cache *cache, fp_bytes key, int max_last_byte,
                         bool has_higher_prefix)
{
    fp_bytes prefix = get_range_prefix(key);
    if (prefix.len > MAX_PREFIX_LENGTH)
        return;
    struct key_cache_slot *slot = get_slot(cache, key);
    pthread_mutex_lock(&cache->lock);
    slot->key_len = (uint16_t)key.len;
    slot->max_suffix = has_higher_prefix ? UINT16_MAX : (get_suffix(key) & 0xff00) + max_last_byte;
    memcpy(slot->prefix, prefix.data, prefix.len);
    pthread_mutex_unlock(&cache->lock);
}

static void raise_bound(struct key_cache *cache, fp_bytes key)
{
    if (key.len == 0)
        return;
    struct key_cache_slot *slot = get_slot(cache, key);
    if (matches_slot(slot, key) && get_suffix(key) > slot->max_suffix)
        slot->max_suffix = get_suffix(key);
}

void key_cache_add_tasks(struct key_cache *cache, const struct store_task *tasks, size_t count)
{
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < count; i++) {
        raise_bound(cache, tasks[i].key);
        raise_bound(cache, tasks[i].request_key);
    }
    pthread_mutex_unlock(&cache->lock);
}
