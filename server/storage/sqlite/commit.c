#include "storage/sqlite/commit.h"

#include "storage/sqlite/task_ids.h"
#include "storage/sqlite/transaction.h"

#include <sys/param.h>

static void execute_batch(struct sqlite_store *store, void *arg)
{
    const struct store_batch *batch = arg;
    uint64_t last_task_id = store->position.last_task_id;
    if (batch->insert_count && store->base.first_task_id > last_task_id + 1)
        task_ids_record_gap(&store->writer, last_task_id, store->base.first_task_id);
    task_tables_apply_batch(&store->tables, batch);
}

static enum transaction_kind get_transaction_kind(const struct store_batch *batch)
{
    if (batch->insert_count)
        return TRANSACTION_ADMISSION;
    return batch->update_count || batch->pool_count ? TRANSACTION_UPDATE : TRANSACTION_DELETION;
}

static void execute_forget(struct sqlite_store *store, void *tasks)
{
    task_tables_forget(&store->tables, *(struct task_set *)tasks);
}

/* For a full disk: one transaction per block needs little space, and frees some for the rest of the
 * batch. Returns whether all succeeded. */
static bool forget_incrementally(struct sqlite_store *store, const struct store_batch *batch)
{
    for (size_t i = 0; i < batch->forgotten_count;) {
        struct task_set tasks = task_set_take_ids(batch->forgotten, batch->forgotten_count, &i);
        struct transaction transaction = {TRANSACTION_DELETION, execute_forget, .arg = &tasks};
        if (transaction_run(store, &transaction, nullptr) != FP_OK)
            return false;
    }
    return true;
}

fp_status sqlite_store_commit(struct store *base, const struct store_batch *batch, fp_error *error)
{
    struct sqlite_store *store = sqlite_store_from_base(base);
    struct commit_position position = store->position;
    position.commit_count++;
    for (size_t i = 0; i < batch->insert_count; i++) {
        assert(batch->inserts[i].id >= base->first_task_id && !batch->inserts[i].is_deleted);
        position.last_task_id = MAX(position.last_task_id, batch->inserts[i].id);
    }
    struct transaction transaction = {get_transaction_kind(batch), execute_batch, (void *)batch,
                                      &position};
    fp_status status = transaction_run(store, &transaction, error);
    if (status != FP_OK && store->is_disk_full && batch->forgotten_count &&
        forget_incrementally(store, batch))
        status = transaction_run(store, &transaction, error);
    if (status != FP_OK)
        return status;
    key_cache_add_tasks(store->key_cache, batch->inserts, batch->insert_count);
    store->last_insert_count = batch->insert_count;
    if (batch->forgotten_count && store->is_disk_full)
        store->job_not_before_us[JOB_VACUUM] = store->job_not_before_us[JOB_PROBE] = 0;
    return FP_OK;
}
