#include "scheduler/owner_table.h"

#include <stdlib.h>

struct owner *owner_table_find(const struct owner_table *table, const char *name)
{
    struct owner *owner;
    HASH_FIND_STR(table->owners, name, owner);
    return owner;
}

const char *owner_table_intern(struct owner_table *table, const char *name)
{
    struct owner *owner = owner_table_find(table, name);
    if (owner)
        return owner->name;
    size_t length = strlen(name);
    if (!(owner = calloc(1, sizeof *owner + length + 1)))
        return nullptr;
    owner->max_store = QUOTA_UNLIMITED;
    memcpy(owner->name, name, length + 1);
    HASH_ADD_KEYPTR(hh, table->owners, owner->name, length, owner);
    if (owner->hh.tbl)
        return owner->name;
    free(owner);
    return nullptr;
}

void owner_table_fini(struct owner_table *table)
{
    struct owner *owner = table->owners;
    HASH_CLEAR(hh, table->owners);
    for (struct owner *next; owner; owner = next) {
        next = owner->hh.next;
        buffer_fini(&owner->throttled_heap);
        buffer_fini(&owner->queued_heap);
        free(owner->quotas);
        free(owner);
    }
}

uint64_t owner_get_running_count(const struct owner *owner)
{
    uint64_t count = 0;
    for (enum task_state state = 0; state < TASK_STATE_COUNT; state++)
        count += task_state_is_running(state) ? owner->task_counts[state] : 0;
    return count;
}

uint64_t owner_get_waiting_count(const struct owner *owner)
{
    const uint64_t *counts = owner->task_counts;
    return counts[TASK_SCHEDULED] + counts[TASK_THROTTLED] + counts[TASK_QUEUED] +
           counts[TASK_SUSPENDED];
}
