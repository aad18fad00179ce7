#include "runtime/runtime.h"

constexpr unsigned IO_THREAD_COUNT = 4;

fp_status runtime_start_pool(const char *name, fp_pool_config config, fp_pool **pool,
                             fp_error *error)
{
    config.name = name;
    fp_status status = fp_pool_create(&config, pool, error);
    if (status == FP_OK && fp_pool_prestart(*pool, 1) != 1)
        return fp_error_set(error, FP_ETHREAD,
                            "cannot start the %s thread; check the process limit (ulimit -u)",
                            name);
    return status;
}

fp_status runtime_init(struct runtime *runtime, fp_error *error)
{
    *runtime = (struct runtime){};
    event_lock_init(&runtime->lock);
    fp_status status =
        runtime_start_pool("timers", fp_preset_scheduled(1), &runtime->timer_pool, error);
    if (status != FP_OK)
        return status;
    return runtime_start_pool("io", fp_preset_fixed(IO_THREAD_COUNT), &runtime->io_pool, error);
}

void runtime_fini(struct runtime *runtime)
{
    fp_pool_destroy(runtime->timer_pool);
    fp_pool_destroy(runtime->io_pool);
    event_lock_fini(&runtime->lock);
}
