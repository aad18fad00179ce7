#include "scheduler/pool.h"

#include "base/container_of.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Runs inside pool_submit. Admission implements block and caller-runs without blocking a thread. */
static fp_reject_policy choose_reject_policy(void *context, const fp_job *, fp_status)
{
    const struct pool *pool = context;
    fp_reject_policy policy = pool->settings.config.reject;
    bool discards = policy == FP_REJECT_DISCARD || policy == FP_REJECT_DISCARD_OLDEST;
    return discards && !pool->must_not_discard ? policy : FP_REJECT_ABORT;
}

static fp_pool_config get_executor_config(struct pool *pool, const struct pool_settings *settings)
{
    fp_pool_config config = settings->config;
    config.name = pool->name;
    config.reject = FP_REJECT_CUSTOM;
    config.on_reject = choose_reject_policy;
    config.reject_context = pool;
    config.hooks = (fp_pool_hooks){.idle = completion_batch_flush, .context = pool->batch};
    return config;
}

fp_status pool_new(const pb_pool_spec *spec, struct task_runner *runner,
                   struct completion_batch *batch, struct pool **result, fp_error *error)
{
    struct pool_settings settings;
    if (name_validate("pool", spec->name, error) != FP_OK ||
        pool_settings_resolve(nullptr, spec, &settings, error) != FP_OK)
        return FP_EINVAL;
    struct pool *pool = malloc(sizeof *pool);
    if (!pool)
        return fp_error_set(error, FP_ENOMEM, "the server is out of memory");
    *pool = (struct pool){
        .runner = runner, .batch = batch, .settings = settings, .state = FP_POOL_RUNNING};
    snprintf(pool->name, sizeof pool->name, "%s", spec->name);
    fp_pool_config config = get_executor_config(pool, &settings);
    fp_status status = fp_pool_create(&config, &pool->executor, error);
    if (status == FP_OK)
        *result = pool;
    else
        free(pool);
    return status;
}

void pool_free(struct pool *pool)
{
    assert(pool->task_count == 0);
    fp_pool_destroy(pool->executor);
    free(pool);
}

fp_status pool_update(struct pool *pool, const pb_pool_spec *spec, fp_error *error)
{
    struct pool_settings settings;
    fp_status status = pool_settings_resolve(&pool->settings, spec, &settings, error);
    if (status != FP_OK)
        return status;
    fp_pool_config config = get_executor_config(pool, &settings);
    status = fp_pool_reconfigure(pool->executor, &config, error);
    if (status == FP_OK)
        pool->settings = settings;
    return status;
}

static void flush_executor(struct event *event)
{
    struct pool *pool = CONTAINER_OF(event, struct pool, flush_event);
    pool->is_flush_posted = false;
    fp_pool_flush(pool->executor);
}

fp_status pool_submit(struct pool *pool, fp_job *job, bool must_not_discard, fp_future **future)
{
    /* One wake-up serves all jobs from this hold of the lock. */
    if (!pool->is_flush_posted) {
        pool->is_flush_posted = true;
        event_lock_post(&pool->batch->runtime->lock, &pool->flush_event, flush_executor);
    }
    job->flags |= FP_JOB_MORE;
    pool->must_not_discard = must_not_discard;
    return fp_pool_submit(pool->executor, job, future);
}

uint64_t pool_get_queued_count(const struct pool *pool)
{
    return pool->list_lengths[TASK_LIST_QUEUED] + pool->list_lengths[TASK_LIST_UNRECORDED] +
           pool->list_lengths[TASK_LIST_RECORDED] + pool->list_lengths[TASK_LIST_STARTABLE];
}

unsigned pool_get_width(const struct pool *pool)
{
    const fp_pool_config *config = &pool->settings.config;
    if (config->kind == FP_POOL_THREADS &&
        (config->grow_first || config->queue == FP_QUEUE_HANDOFF))
        return config->max;
    return config->core ? config->core : 1;
}

void histogram_add(struct histogram *histogram, int64_t duration_us)
{
    uint64_t us = (uint64_t)MAX(duration_us, 0); /* the wall clock may have been set back */
    size_t bucket = us ? 64 - (size_t)__builtin_clzll(us) : 0;
    histogram->counts[MIN(bucket, HISTOGRAM_BUCKET_COUNT - 1)]++;
    histogram->sum_us += us;
}
