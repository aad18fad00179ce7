#include "storage/task_store.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

void store_close(struct store *store)
{
    if (store)
        store->operations->close(store);
}

fp_status store_commit(struct store *store, const struct store_batch *batch, fp_error *error)
{
    return store->operations->commit(store, batch, error);
}

fp_nanos store_run_maintenance(struct store *store, int64_t now_us)
{
    return store->operations->run_maintenance(store, now_us);
}

fp_status store_recover_tasks(struct store *store, store_visitor *visit, void *arg, fp_error *error)
{
    return store->operations->recover_tasks(store, visit, arg, error);
}

fp_status store_recover_pools(struct store *store, store_pool_visitor *visit, void *arg,
                              fp_error *error)
{
    return store->operations->recover_pools(store, visit, arg, error);
}

const char *store_get_id(const struct store *store)
{
    return store->id;
}

const char *store_get_spool_directory(const struct store *store)
{
    return store->spool_directory;
}

uint64_t store_get_first_task_id(const struct store *store)
{
    return store->first_task_id;
}

bool store_has_lost_commits(const struct store *store)
{
    return store->has_lost_commits;
}

uint64_t store_get_size(const struct store *store)
{
    return store->operations->get_size(store);
}

bool store_is_full(const struct store *store)
{
    return store->operations->is_full(store);
}

bool store_is_failing(const struct store *store)
{
    return store->operations->is_failing(store);
}

fp_status store_check_writable(struct store *store, fp_error *error)
{
    return store->operations->check_writable(store, error);
}

uint64_t store_get_owner_size(struct store *store, const char *owner)
{
    return store->operations->get_owner_size(store, owner);
}

fp_status store_check_owner(struct store *store, const char *owner, fp_error *error)
{
    return store->operations->check_owner(store, owner, error);
}

uint64_t store_get_output_size(const struct store_status *status)
{
    return status->output.bytes.len + status->output.spooled_length + status->log.bytes.len +
           status->log.spooled_length;
}

bool store_is_key_absent(struct store *store, fp_bytes key)
{
    return key.len == 0 || store->operations->is_key_absent(store, key);
}

fp_status store_find_key(struct store *store, fp_bytes key, struct store_task **task,
                         fp_error *error)
{
    *task = nullptr;
    if (store_is_key_absent(store, key))
        return FP_OK;
    return store->operations->find_key(store, key, task, error);
}

fp_status store_get_task(struct store *store, uint64_t task_id, struct store_task **task,
                         fp_error *error)
{
    *task = nullptr;
    return store->operations->get_task(store, task_id, task, error);
}

fp_status store_load_input(struct store *store, uint64_t task_id, void *data, size_t len,
                           fp_error *error)
{
    return store->operations->load_input(store, task_id, data, len, error);
}

fp_status store_list_tasks(struct store *store, const struct store_filter *filter, uint64_t *cursor,
                           store_visitor *visit, void *arg, fp_error *error)
{
    return store->operations->list_tasks(store, filter, cursor, visit, arg, error);
}

/* Copies `len` bytes to `*position`, advances it, and returns the copy. Null `data` stays null. */
static const void *copy_member(char **position, const void *data, size_t len)
{
    if (!data)
        return nullptr;
    void *copy = memcpy(*position, data, len);
    *position += len;
    return copy;
}

static size_t get_string_size(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

struct store_task *store_copy_task(const struct store_task *task)
{
    struct store_task members = *task;
    const char **strings[] = {&members.owner, &members.pool, &members.status.message};
    fp_bytes *blobs[] = {
        &members.key,   &members.request_key,         &members.digest,          &members.spec,
        &members.input, &members.status.output.bytes, &members.status.log.bytes};
    size_t size = sizeof members;
    for (size_t i = 0; i < ARRAY_LENGTH(strings); i++)
        size += get_string_size(*strings[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(blobs); i++)
        size += blobs[i]->data ? blobs[i]->len : 0;

    struct store_task *copy = malloc(size);
    if (!copy)
        return nullptr;
    char *position = (char *)(copy + 1);
    for (size_t i = 0; i < ARRAY_LENGTH(strings); i++)
        *strings[i] = copy_member(&position, *strings[i], get_string_size(*strings[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(blobs); i++)
        blobs[i]->data = copy_member(&position, blobs[i]->data, blobs[i]->len);
    *copy = members;
    return copy;
}
