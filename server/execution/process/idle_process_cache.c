#include "execution/process/idle_process_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <utlist.h>

struct idle_reaper {
    fp_nanos keep_alive;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct idle_process_cache *caches;
    bool is_waiting_untimed; /* the thread must be signalled when an item is added */
    bool is_stopping;
};

static struct idle_process *remove_expired(struct idle_process_cache *cache, fp_nanos now)
{
    struct idle_process *expired = cache->abandoned_items;
    cache->abandoned_items = nullptr;
    if (now == FP_FOREVER) {
        LL_CONCAT(expired, cache->reserved_items);
        cache->reserved_items = nullptr;
    }
    while (cache->items && cache->items->expiry_time <= now) {
        struct idle_process *item = cache->items;
        DL_DELETE(cache->items, item);
        LL_PREPEND(expired, item);
    }
    return expired;
}

/* Requires the lock, and releases it while terminating. */
static void terminate_expired(struct idle_reaper *reaper, fp_nanos now)
{
    for (struct idle_process_cache *cache = reaper->caches; cache; cache = cache->next) {
        struct idle_process *expired = remove_expired(cache, now);
        if (!expired)
            continue;
        pthread_mutex_unlock(&reaper->lock);
        cache->terminate(expired);
        pthread_mutex_lock(&reaper->lock);
    }
}

/* All items have the same keep-alive, so one that is added meanwhile cannot expire earlier. */
static void sleep_until_expiry(struct idle_reaper *reaper)
{
    fp_nanos next_expiry = FP_FOREVER;
    for (struct idle_process_cache *cache = reaper->caches; cache; cache = cache->next) {
        if (cache->abandoned_items)
            return;
        if (cache->items && cache->items->expiry_time < next_expiry)
            next_expiry = cache->items->expiry_time;
    }
    reaper->is_waiting_untimed = next_expiry == FP_FOREVER;
    if (reaper->is_waiting_untimed)
        pthread_cond_wait(&reaper->changed, &reaper->lock);
    else
        pthread_cond_timedwait(
            &reaper->changed, &reaper->lock,
            &(struct timespec){next_expiry / FP_SECOND, next_expiry % FP_SECOND});
}

static void *run_reaper(void *arg)
{
    struct idle_reaper *reaper = arg;
    pthread_setname_np(pthread_self(), "idle-reaper");
    pthread_mutex_lock(&reaper->lock);
    while (!reaper->is_stopping) {
        sleep_until_expiry(reaper);
        terminate_expired(reaper, fp_now());
    }
    terminate_expired(reaper, FP_FOREVER);
    pthread_mutex_unlock(&reaper->lock);
    return nullptr;
}

fp_status idle_reaper_new(fp_nanos keep_alive, struct idle_reaper **reaper, fp_error *error)
{
    struct idle_reaper *created = malloc(sizeof *created);
    if (!created)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *created = (struct idle_reaper){.keep_alive = keep_alive, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&created->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    int error_number = pthread_create(&created->thread, nullptr, run_reaper, created);
    if (error_number) {
        free(created);
        return fp_error_set(error, FP_ETHREAD, "cannot start a thread: %s", strerror(error_number));
    }
    *reaper = created;
    return FP_OK;
}

void idle_reaper_free(struct idle_reaper *reaper)
{
    if (!reaper)
        return;
    pthread_mutex_lock(&reaper->lock);
    reaper->is_stopping = true;
    pthread_cond_signal(&reaper->changed);
    pthread_mutex_unlock(&reaper->lock);
    pthread_join(reaper->thread, nullptr);
    pthread_cond_destroy(&reaper->changed);
    free(reaper);
}

void idle_process_cache_init(struct idle_process_cache *cache, struct idle_reaper *reaper,
                             idle_process_terminator *terminate)
{
    *cache = (struct idle_process_cache){.reaper = reaper, .terminate = terminate};
    pthread_mutex_lock(&reaper->lock);
    LL_PREPEND(reaper->caches, cache);
    pthread_mutex_unlock(&reaper->lock);
}

void idle_process_cache_put(struct idle_process_cache *cache, struct idle_process *item)
{
    struct idle_reaper *reaper = cache->reaper;
    pthread_mutex_lock(&reaper->lock);
    assert(!reaper->is_stopping);
    item->expiry_time = fp_deadline(reaper->keep_alive);
    DL_APPEND(cache->items, item);
    if (reaper->is_waiting_untimed)
        pthread_cond_signal(&reaper->changed);
    reaper->is_waiting_untimed = false;
    pthread_mutex_unlock(&reaper->lock);
}

/* Requires the lock. */
static void abandon_item(struct idle_process_cache *cache, struct idle_process *item)
{
    LL_PREPEND(cache->abandoned_items, item);
    pthread_cond_signal(&cache->reaper->changed);
}

void idle_process_cache_reserve(struct idle_process_cache *cache, struct idle_process *item,
                                uint64_t connection_id, const fp_token *token)
{
    pthread_mutex_lock(&cache->reaper->lock);
    assert(!cache->reaper->is_stopping);
    item->connection_id = connection_id;
    if (connection_id == 0 || fp_token_cancelled(token))
        abandon_item(cache, item);
    else
        DL_PREPEND(cache->reserved_items, item);
    pthread_mutex_unlock(&cache->reaper->lock);
}

struct idle_process *idle_process_cache_take_for(struct idle_process_cache *cache,
                                                 uint64_t connection_id)
{
    struct idle_process *item = nullptr;
    pthread_mutex_lock(&cache->reaper->lock);
    if (connection_id != 0)
        DL_SEARCH_SCALAR(cache->reserved_items, item, connection_id, connection_id);
    if (item) {
        DL_DELETE(cache->reserved_items, item);
    } else if (cache->items) {
        item = cache->items->prev;
        DL_DELETE(cache->items, item);
    }
    pthread_mutex_unlock(&cache->reaper->lock);
    return item;
}

struct idle_process *idle_process_cache_take(struct idle_process_cache *cache)
{
    return idle_process_cache_take_for(cache, 0);
}

void idle_reaper_end_reservations(struct idle_reaper *reaper, uint64_t connection_id)
{
    pthread_mutex_lock(&reaper->lock);
    for (struct idle_process_cache *cache = reaper->caches; cache; cache = cache->next) {
        struct idle_process *item, *next;
        DL_FOREACH_SAFE (cache->reserved_items, item, next) {
            if (item->connection_id == connection_id) {
                DL_DELETE(cache->reserved_items, item);
                abandon_item(cache, item);
            }
        }
    }
    pthread_mutex_unlock(&reaper->lock);
}
