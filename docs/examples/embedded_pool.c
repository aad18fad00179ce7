/* The executor inside a program, with no server: a bounded pool, futures and cancellation. */
#include <farpool/executor.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Computes 1 + ... + n, and polls `token` so that it can be cancelled. */
static fp_status compute_sum(void *arg, fp_token *token, void **value)
{
    uint64_t n = *(const uint64_t *)arg;
    uint64_t *total = calloc(1, sizeof *total);
    if (!total)
        return FP_ENOMEM;
    *value = total;
    for (uint64_t i = 0; i < n; i++) {
        if (i % 4096 == 0 && fp_token_cancelled(token))
            return FP_ECANCELLED;
        *total += i + 1;
    }
    return FP_OK;
}

static fp_future *submit_sum(fp_pool *pool, uint64_t *n)
{
    fp_job job = {.run = compute_sum, .arg = n, .destroy_value = free};
    fp_future *future;
    fp_status status = fp_pool_submit(pool, &job, &future);
    if (status != FP_OK) {
        fprintf(stderr, "cannot submit: %s\n", fp_status_text(status));
        exit(1);
    }
    return future;
}

int main(void)
{
    fp_pool_config config = fp_preset_fixed(fp_usable_cpus());
    config.queue = 100;
    fp_pool *pool;
    fp_error error;
    if (fp_pool_create(&config, &pool, &error) != FP_OK) {
        fprintf(stderr, "cannot create the pool: %s\n", error.message);
        return 1;
    }

    uint64_t limits[] = {100, 200, UINT64_MAX};
    fp_future *futures[3];
    for (int i = 0; i < 3; i++)
        futures[i] = submit_sum(pool, &limits[i]);
    fp_future_cancel(futures[2], true);

    for (int i = 0; i < 3; i++) {
        void *total;
        fp_status status = fp_future_get(futures[i], FP_FOREVER, &total);
        if (status == FP_OK)
            printf("%" PRIu64 "\n", *(uint64_t *)total);
        else
            printf("%s\n", fp_status_text(status));
        fp_future_release(futures[i]);
    }

    /* Waits for every task to return, so none reads `limits` afterwards. */
    fp_pool_destroy(pool);
    return 0;
}
