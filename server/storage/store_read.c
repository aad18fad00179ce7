#include "storage/store_read.h"

#include "base/array.h"

#include <stdlib.h>
#include <string.h>

/* Reading tasks by id */

struct task_lookup {
    struct store_lookup lookup;
    struct store_task *task;
};

struct tasks_job {
    struct io_job job;
    struct store *store;
    store_task_callback *callback;
    void *arg;
    size_t count, read_count, reported_count;
    fp_error *error; /* of the lookup at `read_count` - 1, if its task is nullptr */
    struct task_lookup lookups[];
};

static const fp_error out_of_memory = {FP_ENOMEM, "the server is out of memory"};

/* An fp_error is too large to embed in each of a million pending reads. */
static fp_error *copy_error(const fp_error *error)
{
    fp_error *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, error, sizeof *copy) : nullptr;
}

static void run_tasks_job(struct io_job *base, fp_nanos deadline)
{
    struct tasks_job *job = (struct tasks_job *)base;
    do {
        struct task_lookup *entry = &job->lookups[job->read_count++];
        fp_error error;
        if (store_get_task(job->store, entry->lookup.task_id, &entry->task, &error) != FP_OK) {
            entry->task = nullptr;
            free(job->error);
            job->error = copy_error(&error);
            break;
        }
    } while (job->read_count < job->count && fp_now() < deadline);
    base->has_more_work = job->read_count < job->count;
}

static void complete_tasks_job(struct io_job *base)
{
    struct tasks_job *job = (struct tasks_job *)base;
    while (job->reported_count < job->read_count && !base->is_cancelled) {
        struct task_lookup *entry = &job->lookups[job->reported_count++];
        /* The slot stays set until the last callback, so that an earlier one can cancel the rest.
         */
        if (base->slot)
            *base->slot = job->reported_count < job->count ? base : nullptr;
        const fp_error *error = job->error ? job->error : &out_of_memory;
        job->callback(job->arg, entry->lookup.index, entry->task, entry->task ? nullptr : error);
        free(entry->task);
    }
}

static void destroy_tasks_job(struct io_job *base)
{
    struct tasks_job *job = (struct tasks_job *)base;
    for (size_t i = job->reported_count; i < job->read_count; i++)
        free(job->lookups[i].task);
    free(job->error);
    free(job);
}

bool store_read_tasks(struct store_reader reader, const struct store_lookup *lookups, size_t count,
                      store_task_callback *callback, void *arg, struct io_job **slot)
{
    static const struct io_job_operations operations = {run_tasks_job, complete_tasks_job,
                                                        destroy_tasks_job};
    struct tasks_job *job = malloc(sizeof *job + count * sizeof *job->lookups);
    if (!job)
        return false;
    *job =
        (struct tasks_job){.store = reader.store, .callback = callback, .arg = arg, .count = count};
    for (size_t i = 0; i < count; i++)
        job->lookups[i].lookup = lookups[i];
    io_queue_submit(reader.queue, &job->job, &operations, slot);
    return true;
}

/* Reading by key */

struct key_job {
    struct io_job job;
    struct store *store;
    store_task_callback *callback;
    void *arg;
    struct store_task *task;
    fp_error *error;
    bool has_failed;
    fp_bytes keys[2];
    uint8_t key_bytes[];
};

static void run_key_job(struct io_job *base, fp_nanos)
{
    struct key_job *job = (struct key_job *)base;
    fp_error error;
    for (size_t i = 0; i < ARRAY_LENGTH(job->keys) && !job->task && !job->has_failed; i++)
        job->has_failed = job->keys[i].len &&
                          store_find_key(job->store, job->keys[i], &job->task, &error) != FP_OK;
    if (job->has_failed) {
        job->task = nullptr;
        job->error = copy_error(&error);
    }
}

static void complete_key_job(struct io_job *base)
{
    struct key_job *job = (struct key_job *)base;
    const fp_error *error = job->error ? job->error : &out_of_memory;
    job->callback(job->arg, 0, job->task, job->has_failed ? error : nullptr);
}

static void destroy_key_job(struct io_job *base)
{
    struct key_job *job = (struct key_job *)base;
    free(job->task);
    free(job->error);
    free(job);
}

bool store_read_key(struct store_reader reader, fp_bytes request_key, fp_bytes key,
                    store_task_callback *callback, void *arg, struct io_job **slot)
{
    static const struct io_job_operations operations = {run_key_job, complete_key_job,
                                                        destroy_key_job};
    struct key_job *job = malloc(sizeof *job + request_key.len + key.len);
    if (!job)
        return false;
    *job = (struct key_job){.store = reader.store, .callback = callback, .arg = arg};
    if (request_key.len)
        job->keys[0] =
            (fp_bytes){memcpy(job->key_bytes, request_key.data, request_key.len), request_key.len};
    job->keys[1] = (fp_bytes){memcpy(job->key_bytes + request_key.len, key.data, key.len), key.len};
    io_queue_submit(reader.queue, &job->job, &operations, slot);
    return true;
}

/* Reading a page */

struct page_job {
    struct io_job job;
    struct store *store;
    store_page_callback *callback;
    void *arg;
    struct store_filter filter;
    uint64_t cursor;
    struct buffer tasks; /* struct store_task * */
    fp_status status;
    fp_error error;
    char names[]; /* what `filter` points to */
};

static fp_status add_to_page(const struct store_task *task, void *arg, fp_error *error)
{
    struct page_job *job = arg;
    struct store_task *copy = store_copy_task(task);
    if (copy && buffer_append(&job->tasks, &copy, sizeof copy))
        return FP_OK;
    free(copy);
    return fp_error_set(error, FP_ENOMEM, "%s", out_of_memory.message);
}

static struct store_page get_page(const struct page_job *job)
{
    return (struct store_page){(const void *)job->tasks.data,
                               job->tasks.len / sizeof(struct store_task *), job->cursor};
}

static void run_page_job(struct io_job *base, fp_nanos)
{
    struct page_job *job = (struct page_job *)base;
    job->status =
        store_list_tasks(job->store, &job->filter, &job->cursor, add_to_page, job, &job->error);
}

static void complete_page_job(struct io_job *base)
{
    struct page_job *job = (struct page_job *)base;
    struct store_page page = get_page(job);
    if (job->status == FP_OK)
        job->callback(job->arg, &page, nullptr);
    else
        job->callback(job->arg, nullptr, &job->error);
}

static void destroy_page_job(struct io_job *base)
{
    struct page_job *job = (struct page_job *)base;
    struct store_page page = get_page(job);
    for (size_t i = 0; i < page.count; i++)
        free(page.tasks[i]);
    buffer_fini(&job->tasks);
    free(job);
}

bool store_read_page(struct store_reader reader, const struct store_filter *filter, uint64_t cursor,
                     store_page_callback *callback, void *arg, struct io_job **slot)
{
    static const struct io_job_operations operations = {run_page_job, complete_page_job,
                                                        destroy_page_job};
    size_t pool_size = filter->pool ? strlen(filter->pool) + 1 : 0;
    size_t owner_size = filter->owner ? strlen(filter->owner) + 1 : 0;
    struct page_job *job = malloc(sizeof *job + pool_size + owner_size);
    if (!job)
        return false;
    *job = (struct page_job){.store = reader.store,
                             .callback = callback,
                             .arg = arg,
                             .filter = *filter,
                             .cursor = cursor};
    if (filter->pool)
        job->filter.pool = memcpy(job->names, filter->pool, pool_size);
    if (filter->owner)
        job->filter.owner = memcpy(job->names + pool_size, filter->owner, owner_size);
    io_queue_submit(reader.queue, &job->job, &operations, slot);
    return true;
}
