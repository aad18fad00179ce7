/* Prints a string that a task of an in-process pool returned. */
#include <farpool/executor.h>

#include <stdio.h>

static fp_status return_argument(void *arg, fp_token *token, void **value)
{
    (void)token;
    *value = arg;
    return FP_OK;
}

int main(void)
{
    static char text[] = "local";
    fp_pool_config config = fp_preset_fixed(2);
    fp_pool *pool;
    fp_future *future;
    void *value;
    if (fp_pool_create(&config, &pool, NULL) ||
        fp_pool_submit(pool, &(fp_job){.run = return_argument, .arg = text}, &future) ||
        fp_future_get(future, FP_FOREVER, &value))
        return 1;
    puts(value);
    fp_future_release(future);
    return fp_pool_close(pool, FP_FOREVER) || fp_pool_destroy(pool);
}
