#include "scheduler/store_quota.h"

#include "text/quantity.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

void store_quota_set_limit(struct owner_table *table, struct store *store, struct owner *owner,
                           int64_t max_store)
{
    bool had_limit = owner->max_store != QUOTA_UNLIMITED, has_limit = max_store != QUOTA_UNLIMITED;
    if (has_limit && !had_limit) {
        owner->settled_bytes = store_get_owner_size(store, owner->name);
        LL_PREPEND2(table->owners_with_max_store, owner, next_with_max_store);
    } else if (had_limit && !has_limit) {
        LL_DELETE2(table->owners_with_max_store, owner, next_with_max_store);
    }
    owner->max_store = max_store;
}

void store_quota_settle(const struct owner_table *table, struct store *store)
{
    for (struct owner *owner = table->owners_with_max_store; owner;
         owner = owner->next_with_max_store)
        owner->settled_bytes = store_get_owner_size(store, owner->name);
}

/* The store's figure includes a commit before its reservations are released, and `settled_bytes`
 * omits later expiry and eviction. The smaller one counts nothing twice. */
static uint64_t get_stored_bytes(struct store *store, const struct owner *owner)
{
    uint64_t size = store_get_owner_size(store, owner->name), settled_bytes = owner->settled_bytes;
    return owner->max_store == QUOTA_UNLIMITED ? size : MIN(size, settled_bytes);
}

uint64_t store_quota_get_use(struct store *store, const struct owner *owner)
{
    return get_stored_bytes(store, owner) + owner->reserved_bytes;
}

static bool reserve_bytes(struct store *store, struct owner *owner, uint64_t size, uint64_t limit)
{
    uint64_t reserved_bytes = owner->reserved_bytes;
    do {
        if (owner->settled_bytes + reserved_bytes + size > limit &&
            get_stored_bytes(store, owner) + reserved_bytes + size > limit)
            return false;
    } while (!atomic_compare_exchange_weak(&owner->reserved_bytes, &reserved_bytes,
                                           reserved_bytes + size));
    return true;
}

static uint64_t get_insert_size(const struct task *task)
{
    return STORE_TASK_OVERHEAD + task_get_spec(task).len + task->input_length;
}

fp_status store_quota_reserve_insert(struct store *store, struct task *task, fp_error *error)
{
    struct owner *owner = task_get_owner(task);
    uint64_t limit = (uint64_t)owner->max_store, size = get_insert_size(task);
    if (limit == QUOTA_UNLIMITED)
        return FP_OK;
    task->has_store_reservation = reserve_bytes(store, owner, size, limit);
    if (task->has_store_reservation)
        return FP_OK;
    char text[QUANTITY_TEXT_SIZE];
    return fp_error_set(error, FP_EFULL,
                        "token '%s' stores %" PRIu64 " bytes, and a task of %" PRIu64
                        " more would exceed its --max-store of %s%s",
                        owner->name, store_quota_get_use(store, owner), size,
                        size_format(limit, text),
                        size > limit ? "" : "; forgetting finished tasks frees space");
}

void store_quota_release_insert(struct task *task)
{
    if (!task->has_store_reservation)
        return;
    task->has_store_reservation = false;
    task_get_owner(task)->reserved_bytes -= get_insert_size(task);
}

bool store_quota_reserve_output(struct store *store, struct attempt *attempt, uint64_t length,
                                uint64_t *limit)
{
    *limit = (uint64_t)attempt->owner->max_store;
    if (*limit == QUOTA_UNLIMITED)
        return true;
    if (!reserve_bytes(store, attempt->owner, length - attempt->reserved_bytes, *limit))
        return false;
    attempt->reserved_bytes = length;
    return true;
}

void store_quota_restore_output(struct task *task)
{
    struct attempt *attempt = task->attempt;
    attempt->owner = task_get_owner(task);
    attempt->reserved_bytes = store_get_output_size(&attempt->status);
    attempt->owner->reserved_bytes += attempt->reserved_bytes;
}
