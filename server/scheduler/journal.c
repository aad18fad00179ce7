/* While a commit is in progress its tasks have `is_committing`, which keeps them in memory, and it
 * holds a reference to each attempt and large input that its batch points into. */
#include "scheduler/journal.h"

#include "scheduler/task_record.h"
#include "storage/group_commit.h"

#include <stdlib.h>
#include <utlist.h>

constexpr size_t MAX_PENDING_FETCHES = 65536;
constexpr size_t MAX_IDLE_BUFFER_SIZE = 8 << 20;
constexpr size_t TASKS_PER_SLICE = 8192;

struct pending_insert {
    struct task *task;
    struct task_key *key;
    struct large_input *input;
};

struct committing_task {
    struct task *task;
    struct attempt *attempt;
};

struct pool_change {
    struct pool_change *prev, *next;
    char name[NAME_SIZE];
    struct pool_settings settings;
    bool is_terminated, is_deleted;
};

/* Changes that move as a whole from the journal to a commit. */
struct change_set {
    struct buffer inserts;   /* struct pending_insert */
    struct buffer fetched;   /* uint64_t */
    struct buffer forgotten; /* uint64_t */
    struct pool_change *pools;
};

struct commit {
    struct change_set changes;
    struct buffer tasks;         /* struct committing_task: the inserts, then the updates */
    struct buffer inserts;       /* struct store_task */
    struct buffer updates;       /* struct store_update */
    struct buffer pools;         /* struct store_pool */
    struct buffer deleted_pools; /* const char * */
    struct wait_queue waiters;
};

struct journal {
    struct runtime *runtime;
    struct store *store;
    struct start_log *start_log;
    struct group_commit *group_commit;
    struct journal_callbacks callbacks;

    struct change_set changes;
    struct task *dirty_head, **dirty_tail;
    size_t dirty_count;
    struct wait_queue waiters;

    bool is_committing;
    struct commit commit;
};

#define ELEMENT_COUNT(buffer, type) ((buffer).len / sizeof(type))
#define PUSH_RESERVED(buffer, type) ((type *)push_reserved(&(buffer), sizeof(type)))

static void *push_reserved(struct buffer *array, size_t size)
{
    assert(array->capacity - array->len >= size);
    array->len += size;
    return array->data + array->len - size;
}

/* Recording changes */

bool journal_reserve_insert(struct journal *journal)
{
    return buffer_reserve(&journal->changes.inserts, sizeof(struct pending_insert));
}

void journal_insert_task(struct journal *journal, struct task *task, struct task_key *key,
                         struct large_input *input)
{
    task->is_dirty = true;
    *PUSH_RESERVED(journal->changes.inserts, struct pending_insert) =
        (struct pending_insert){task, key, input};
    group_commit_request(journal->group_commit);
}

void journal_update_task(struct journal *journal, struct task *task)
{
    if (!task->is_durable || task->is_dirty || task_state_is_terminal(task->state.current))
        return;
    task->is_dirty = true;
    task->next_dirty = nullptr;
    *journal->dirty_tail = task;
    journal->dirty_tail = &task->next_dirty;
    journal->dirty_count++;
    group_commit_request(journal->group_commit);
}

static struct pool_change *find_pool_change(struct journal *journal, const char *name)
{
    struct pool_change *change = journal->changes.pools;
    while (change && strcmp(change->name, name) != 0)
        change = change->next;
    return change;
}

bool journal_update_pool(struct journal *journal, const struct pool *pool, bool is_deleted)
{
    if (pool->is_configured)
        return true;
    struct pool_change *change = find_pool_change(journal, pool->name);
    if (!change) {
        if (!(change = malloc(sizeof *change)))
            return false;
        DL_APPEND(journal->changes.pools, change);
    }
    memcpy(change->name, pool->name, NAME_SIZE);
    change->settings = pool->settings;
    change->is_terminated = pool->state == FP_POOL_TERMINATED || pool->is_dormant;
    change->is_deleted = is_deleted;
    group_commit_request(journal->group_commit);
    return true;
}

void journal_record_fetch(struct journal *journal, uint64_t task_id)
{
    /* A lost record only retains a result for longer, so it normally joins the next commit. */
    struct buffer *fetched = &journal->changes.fetched;
    if (buffer_append(fetched, &task_id, sizeof task_id) &&
        (ELEMENT_COUNT(*fetched, uint64_t) >= MAX_PENDING_FETCHES || store_is_full(journal->store)))
        group_commit_request(journal->group_commit);
}

bool journal_forget_task(struct journal *journal, uint64_t task_id)
{
    group_commit_request(journal->group_commit);
    return buffer_append(&journal->changes.forgotten, &task_id, sizeof task_id);
}

void journal_request_maintenance(struct journal *journal)
{
    group_commit_request(journal->group_commit);
}

void journal_wait_for_commit(struct journal *journal, struct waiter *waiter)
{
    wait_queue_append(&journal->waiters, waiter);
    group_commit_request(journal->group_commit);
}

static bool has_changes(const struct journal *journal)
{
    const struct change_set *changes = &journal->changes;
    return changes->inserts.len || changes->forgotten.len || changes->pools ||
           journal->dirty_head || journal->waiters.head;
}

bool journal_is_idle(const struct journal *journal)
{
    return !journal->is_committing && !has_changes(journal);
}

/* Collecting a batch */

static void collect_task(struct journal *journal, struct task *task, struct store_task *record)
{
    task_record_get_stored(task, record);
    if (task->extension)
        journal->callbacks.complete_status(task, &record->status);
    task->is_dirty = false;
    task->is_committing = true;
    *PUSH_RESERVED(journal->commit.tasks, struct committing_task) =
        (struct committing_task){task, attempt_retain(task_get_finished_attempt(task))};
}

static void collect_inserts(struct journal *journal)
{
    struct commit *commit = &journal->commit;
    const struct pending_insert *inserts = (const void *)commit->changes.inserts.data;
    for (size_t i = 0; i < ELEMENT_COUNT(commit->changes.inserts, *inserts); i++) {
        auto insert = inserts[i];
        struct store_task *record = PUSH_RESERVED(commit->inserts, struct store_task);
        collect_task(journal, insert.task, record);
        record->input = insert.input ? (fp_bytes){insert.input->bytes, insert.task->input_length}
                                     : task_get_inline_input(insert.task);
        if (insert.key) {
            record->key = (fp_bytes){insert.key->bytes, insert.key->length};
            record->request_key = insert.key->request_key;
            record->digest = (fp_bytes){insert.key->digest, insert.key->digest_length};
        }
    }
}

static void collect_updates(struct journal *journal)
{
    struct task *head = journal->dirty_head;
    journal->dirty_head = nullptr;
    journal->dirty_tail = &journal->dirty_head;
    journal->dirty_count = 0;
    for (struct task *task = head, *next; task; task = next) {
        next = task->next_dirty;
        if (task->state.current == TASK_REFUSED) {
            task->is_dirty = false;
            journal->callbacks.on_task_released(journal->callbacks.arg, task);
        } else {
            struct store_task record;
            collect_task(journal, task, &record);
            *PUSH_RESERVED(journal->commit.updates, struct store_update) =
                (struct store_update){record.id, record.status, task->owner, task->input_length};
        }
    }
}

static void collect_pools(struct commit *commit)
{
    for (const struct pool_change *change = commit->changes.pools; change; change = change->next) {
        if (change->is_deleted)
            *PUSH_RESERVED(commit->deleted_pools, const char *) = change->name;
        else
            *PUSH_RESERVED(commit->pools, struct store_pool) = (struct store_pool){
                pool_settings_to_spec(&change->settings, change->name), change->is_terminated};
    }
}

static bool reserve_batch(struct journal *journal)
{
    struct commit *commit = &journal->commit;
    size_t insert_count = ELEMENT_COUNT(journal->changes.inserts, struct pending_insert);
    size_t update_count = journal->dirty_count, pool_count;
    const struct pool_change *change;
    DL_COUNT(journal->changes.pools, change, pool_count);
    return buffer_reserve(&commit->inserts, insert_count * sizeof(struct store_task)) &&
           buffer_reserve(&commit->updates, update_count * sizeof(struct store_update)) &&
           buffer_reserve(&commit->tasks,
                          (insert_count + update_count) * sizeof(struct committing_task)) &&
           buffer_reserve(&commit->pools, pool_count * sizeof(struct store_pool)) &&
           buffer_reserve(&commit->deleted_pools, pool_count * sizeof(const char *));
}

static bool collect_batch(void *arg, struct store_batch *batch)
{
    struct journal *journal = arg;
    struct commit *commit = &journal->commit;
    journal->callbacks.before_collect(journal->callbacks.arg);
    journal->is_committing = true;
    while (journal->waiters.head)
        wait_queue_append(&commit->waiters, journal->waiters.head);
    bool has_memory = reserve_batch(journal);
    struct change_set empty = commit->changes;
    commit->changes = journal->changes;
    journal->changes = empty;
    if (!has_memory)
        return false;
    collect_inserts(journal);
    collect_updates(journal);
    collect_pools(commit);
    *batch = (struct store_batch){
        .inserts = (const void *)commit->inserts.data,
        .insert_count = ELEMENT_COUNT(commit->inserts, struct store_task),
        .updates = (const void *)commit->updates.data,
        .update_count = ELEMENT_COUNT(commit->updates, struct store_update),
        .fetched = (const void *)commit->changes.fetched.data,
        .fetched_count = ELEMENT_COUNT(commit->changes.fetched, uint64_t),
        .forgotten = (const void *)commit->changes.forgotten.data,
        .forgotten_count = ELEMENT_COUNT(commit->changes.forgotten, uint64_t),
        .pools = (const void *)commit->pools.data,
        .pool_count = ELEMENT_COUNT(commit->pools, struct store_pool),
        .deleted_pools = (const void *)commit->deleted_pools.data,
        .deleted_pool_count = ELEMENT_COUNT(commit->deleted_pools, const char *),
    };
    return true;
}

/* Finishing a commit */

static void release_insert(struct pending_insert insert)
{
    task_key_free(insert.key);
    large_input_release(insert.input);
}

static void release_task(struct journal *journal, struct committing_task entry)
{
    attempt_release(entry.attempt);
    entry.task->is_committing = false;
    journal->callbacks.on_task_released(journal->callbacks.arg, entry.task);
}

static void finish_committed_tasks(struct journal *journal)
{
    struct commit *commit = &journal->commit;
    const struct pending_insert *inserts = (const void *)commit->changes.inserts.data;
    const struct committing_task *tasks = (const void *)commit->tasks.data;
    size_t insert_count = ELEMENT_COUNT(commit->changes.inserts, *inserts);
    for (size_t i = 0; i < ELEMENT_COUNT(commit->tasks, *tasks); i++) {
        if (tasks[i].attempt) {
            tasks[i].attempt->spool = nullptr;
            start_log_release_slot(journal->start_log, &tasks[i].attempt->start_slot);
        }
        journal->callbacks.on_committed(journal->callbacks.arg, tasks[i].task);
        if (i < insert_count)
            release_insert(inserts[i]);
        release_task(journal, tasks[i]);
        if ((i + 1) % TASKS_PER_SLICE == 0)
            event_lock_yield(&journal->runtime->lock);
    }
}

static void finish_failed_tasks(struct journal *journal, const fp_error *error)
{
    struct commit *commit = &journal->commit;
    const struct pending_insert *inserts = (const void *)commit->changes.inserts.data;
    for (size_t i = 0; i < ELEMENT_COUNT(commit->changes.inserts, *inserts); i++) {
        struct task *task = inserts[i].task;
        journal->callbacks.on_insert_failed(task, error);
        release_insert(inserts[i]);
        if (!task->is_committing) { /* memory was exhausted before it was collected */
            task->is_dirty = false;
            journal->callbacks.on_task_released(journal->callbacks.arg, task);
        }
    }
    const struct committing_task *tasks = (const void *)commit->tasks.data;
    for (size_t i = 0; i < ELEMENT_COUNT(commit->tasks, *tasks); i++) {
        journal_update_task(journal, tasks[i].task);
        release_task(journal, tasks[i]);
    }
}

static void finish_pools(struct journal *journal, bool has_failed)
{
    for (struct pool_change *change; (change = journal->commit.changes.pools);) {
        DL_DELETE(journal->commit.changes.pools, change);
        if (has_failed && !find_pool_change(journal, change->name))
            DL_APPEND(journal->changes.pools, change);
        else
            free(change);
    }
}

static void for_each_batch_buffer(struct commit *commit, void (*visit)(struct buffer *buffer))
{
    visit(&commit->changes.inserts);
    visit(&commit->changes.fetched);
    visit(&commit->changes.forgotten);
    visit(&commit->tasks);
    visit(&commit->inserts);
    visit(&commit->updates);
    visit(&commit->pools);
    visit(&commit->deleted_pools);
}

static void recycle_buffer(struct buffer *buffer)
{
    buffer->len = 0;
    if (buffer->capacity > MAX_IDLE_BUFFER_SIZE)
        buffer_fini(buffer);
}

static void finish_commit(void *arg, const fp_error *cause)
{
    struct journal *journal = arg;
    struct commit *commit = &journal->commit;
    fp_error error;

    if (cause) {
        fp_error_set(&error, FP_EFULL, "the server cannot store tasks: %s", cause->message);
        finish_failed_tasks(journal, &error);
    } else {
        finish_committed_tasks(journal);
    }
    finish_pools(journal, cause != nullptr);
    wait_queue_wake_all(&commit->waiters, cause ? &error : nullptr);
    for_each_batch_buffer(commit, recycle_buffer);
    journal->is_committing = false;
    if (has_changes(journal))
        group_commit_request(journal->group_commit);
    journal->callbacks.after_commit(journal->callbacks.arg, !cause);
}

/* Lifetime */

fp_status journal_new(struct runtime *runtime, struct store *store, struct start_log *start_log,
                      struct journal_callbacks callbacks, struct journal **result, fp_error *error)
{
    struct journal *journal = malloc(sizeof *journal);
    if (!journal)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    *journal = (struct journal){.runtime = runtime,
                                .store = store,
                                .start_log = start_log,
                                .callbacks = callbacks,
                                .dirty_tail = &journal->dirty_head};
    struct commit_source source = {collect_batch, finish_commit, journal};
    fp_status status = group_commit_new(runtime, store, source, &journal->group_commit, error);
    if (status == FP_OK)
        *result = journal;
    else
        free(journal);
    return status;
}

void journal_start(struct journal *journal)
{
    group_commit_start(journal->group_commit);
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    event_lock_acquire(&journal->runtime->lock);
    if (journal->changes.fetched.len)
        group_commit_request(journal->group_commit);
    event_lock_release(&journal->runtime->lock);
    group_commit_free(journal->group_commit);

    struct commit *commit = &journal->commit;
    for_each_batch_buffer(commit, buffer_fini);
    const struct pending_insert *inserts = (const void *)journal->changes.inserts.data;
    for (size_t i = 0; i < ELEMENT_COUNT(journal->changes.inserts, *inserts); i++)
        release_insert(inserts[i]);
    commit->changes = journal->changes;
    finish_pools(journal, false);
    for_each_batch_buffer(commit, buffer_fini);
    free(journal);
}
