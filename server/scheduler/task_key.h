/* What deduplicates a Submit: its idempotency key or, failing that, its request id.
 *
 * A key is in the key table from the arrival of its request until its task is stored or refused.
 * Of equal keys only the oldest, the holder, may consult the store; the others wait in FIFO order.
 * So no equal key can be inserted between a holder's lookup and its commit. */
#ifndef FARPOOL_SCHEDULER_TASK_KEY_H
#define FARPOOL_SCHEDULER_TASK_KEY_H

#include "auth/principal.h"
#include "scheduler/task.h"

constexpr size_t TASK_KEY_DIGEST_SIZE = 16;

struct key_table {
    uint64_t hash_seed; /* constant and secret, so that a client cannot choose collisions */
    struct id_map holders;
};

struct task_key {
    /* The id is a hash of all but the last byte, followed by that byte, so a client's consecutive
     * request ids are neighbours. Keys with equal ids count as equal, which only serializes them.
     */
    struct id_entry entry;
    struct task_key *prev, *next; /* equal keys, oldest first */
    struct key_table *table;      /* nullptr while in none */
    /* Called, lock held, when a waiting key becomes the holder. Must not modify the table. */
    void (*on_promoted)(void *arg);
    void *arg;
    struct waiter waiter; /* for the owner's use; removed when the key is freed */
    bool is_idempotency_key;
    uint8_t digest_length;
    uint8_t digest[TASK_KEY_DIGEST_SIZE]; /* of the task, to detect reuse for a different one */
    /* With an idempotency key, the request id too: a resend is recognized even after a forget. */
    fp_bytes request_key;
    size_t length;
    uint8_t bytes[];
};

/* Sets `*result`, to nullptr if both `idempotency_key` and `request_id` are empty. Each caller has
 * its own namespace, and admins share one. FP_ELIMIT or FP_ENOMEM. Lock not needed. */
[[nodiscard]] fp_status task_key_new(const struct key_table *table,
                                     const struct principal *principal, fp_bytes idempotency_key,
                                     fp_bytes request_id, struct task_key **result,
                                     fp_error *error);

/* Hashes the task's definition. Lock not held. */
void task_key_compute_digest(struct task_key *key, const char *pool, fp_bytes spec, fp_bytes input);

/* Removes it from its table, with the lock held, and frees it. Accepts nullptr. */
void task_key_free(struct task_key *key);

/* Lock held. Returns whether `key` is the holder. */
bool key_table_add(struct key_table *table, struct task_key *key);

/* Equal for keys that differ only in their last byte, which a store indexes together. */
static inline uint64_t task_key_get_group(const struct task_key *key)
{
    return key->entry.id >> 8;
}

/* FP_OK if `stored`, which has this key, is the same task. Otherwise FP_EEXISTS, naming the field
 * that differs if `task` is not nullptr. */
[[nodiscard]] fp_status task_key_check_repeat(const struct task_key *key, const char *pool,
                                              const struct task *task,
                                              const struct store_task *stored, const char *store_id,
                                              fp_error *error);

#endif
