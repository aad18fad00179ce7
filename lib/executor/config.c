/* Presets and validation of fp_pool_config. */
#include <farpool/executor.h>

#include <inttypes.h>
#include <sys/param.h>

constexpr unsigned FORKJOIN_SPARES = 256;

fp_pool_config fp_preset_fixed(unsigned threads)
{
    return (fp_pool_config){.kind = FP_POOL_THREADS,
                            .core = threads,
                            .max = threads,
                            .keep_alive = 60 * FP_SECOND,
                            .queue = FP_QUEUE_UNBOUNDED};
}

fp_pool_config fp_preset_cached(void)
{
    fp_pool_config config = fp_preset_fixed(0);
    config.max = FP_MAX_THREADS;
    config.queue = FP_QUEUE_HANDOFF;
    return config;
}

fp_pool_config fp_preset_single(void)
{
    fp_pool_config config = fp_preset_fixed(1);
    config.frozen = true;
    return config;
}

fp_pool_config fp_preset_scheduled(unsigned threads)
{
    fp_pool_config config = fp_preset_fixed(threads);
    config.kind = FP_POOL_SCHEDULED;
    config.max = MAX(threads, 1);
    return config;
}

fp_pool_config fp_preset_forkjoin(unsigned parallelism)
{
    fp_pool_config config = fp_preset_fixed(parallelism ? parallelism : fp_usable_cpus());
    config.kind = FP_POOL_FORKJOIN;
    config.max = MIN(config.core, FP_MAX_THREADS - FORKJOIN_SPARES) + FORKJOIN_SPARES;
    config.core_timeout = true;
    return config;
}

static fp_status check_ranges(const fp_pool_config *config, fp_error *error)
{
    if ((unsigned)config->kind > FP_POOL_FORKJOIN)
        return fp_error_set(error, FP_EINVAL, "unknown kind of pool %d", (int)config->kind);
    if ((unsigned)config->reject > FP_REJECT_CUSTOM)
        return fp_error_set(error, FP_EINVAL, "unknown rejection policy %d", (int)config->reject);
    if (config->core > FP_MAX_THREADS || config->max > FP_MAX_THREADS)
        return fp_error_set(error, FP_EINVAL, "%u threads is over the limit of %u for core and max",
                            MAX(config->core, config->max), FP_MAX_THREADS);
    if (config->max == 0)
        return fp_error_set(error, FP_EINVAL, "max must be at least 1");
    if (config->max < config->core)
        return fp_error_set(error, FP_EINVAL,
                            "max (%u) is below core (%u); raise max or lower core", config->max,
                            config->core);
    if (config->keep_alive < 0)
        return fp_error_set(error, FP_EINVAL, "keep-alive must not be negative");
    if (config->block_timeout < 0)
        return fp_error_set(error, FP_EINVAL, "the block timeout must not be negative");
    if (config->queue < FP_QUEUE_UNBOUNDED)
        return fp_error_set(error, FP_EINVAL,
                            "queue (%" PRId64 ") must be a capacity, hand-off or unbounded",
                            config->queue);
    return FP_OK;
}

static const char *find_conflict(const fp_pool_config *config)
{
    bool handoff = config->queue == FP_QUEUE_HANDOFF;
    if (config->core_timeout && config->keep_alive == 0)
        return "core threads can time out only with a keep-alive above zero";
    if (config->reject == FP_REJECT_CUSTOM && !config->on_reject)
        return "the custom rejection policy needs an on_reject function";
    if (config->reject == FP_REJECT_DISCARD_OLDEST && handoff)
        return "discard-oldest has nothing to evict from a hand-off queue; give the queue a "
               "capacity or choose another policy";
    if (config->kind == FP_POOL_SCHEDULED && handoff)
        return "a scheduled pool cannot store timers in a hand-off queue; give the queue a "
               "capacity";
    if (config->kind == FP_POOL_FORKJOIN && config->core == 0)
        return "a fork/join pool needs a parallelism (core) of at least 1";
    if (config->kind != FP_POOL_THREADS && config->grow_first)
        return "only a thread pool can grow before queueing";
    return nullptr;
}

fp_status fp_pool_config_validate(const fp_pool_config *config, fp_error *error)
{
    if (!config)
        return fp_error_set(error, FP_EINVAL, "the pool's configuration is NULL");
    fp_status status = check_ranges(config, error);
    if (status != FP_OK)
        return status;
    const char *conflict = find_conflict(config);
    if (conflict)
        return fp_error_set(error, FP_EINVAL, "%s", conflict);
    if (config->kind == FP_POOL_THREADS && config->queue == FP_QUEUE_UNBOUNDED &&
        !config->grow_first && config->max > MAX(config->core, 1))
        return fp_error_set(error, FP_EINVAL,
                            "max (%u) can never be reached: threads beyond core (%u) start only "
                            "when the queue is full, and it is unbounded; bound the queue, make "
                            "max equal to core, or set grow_first (--grow-first)",
                            config->max, config->core);
    return FP_OK;
}
