#include "temp_directory.h"

#include "transport/http/metrics.h"

static char *render_metrics(pb_pool_stats *pool)
{
    struct pool_snapshot snapshot = {.stats = *pool};
    char *text = nullptr;
    size_t len;
    FILE *stream = open_memstream(&text, &len);
    assert_non_null(stream);
    metrics_write(stream,
                  &(struct metrics){.connection_count = 3, .pools = &snapshot, .pool_count = 1});
    assert_int_equal(fclose(stream), 0);
    return text;
}

static void test_buckets_are_cumulative_in_seconds(void **)
{
    uint64_t counts[40] = {[0] = 1, [2] = 2, [3] = 4, [20] = 8, [39] = 16};
    pb_histogram run = PB(HISTOGRAM__INIT);
    run.n_counts = 40;
    run.counts = counts;
    run.sum_us = 1500001;
    pb_pool_stats pool = PB(POOL_STATS__INIT);
    pool.name = "io";
    pool.run = &run;

    char *text = render_metrics(&pool);
    assert_contains(text, "farpool_pool_run_seconds_bucket{pool=\"io\",le=\"4e-06\"} 3\n"
                          "farpool_pool_run_seconds_bucket{pool=\"io\",le=\"1.6e-05\"} 7\n");
    assert_contains(text, "le=\"1.048576\"} 15\n");
    assert_contains(text, "le=\"4294.967296\"} 15\n"
                          "farpool_pool_run_seconds_bucket{pool=\"io\",le=\"+Inf\"} 31\n"
                          "farpool_pool_run_seconds_sum{pool=\"io\"} 1.500001\n"
                          "farpool_pool_run_seconds_count{pool=\"io\"} 31\n");
    free(text);
}

static void test_unused_pool_has_every_series(void **)
{
    pb_pool_stats pool = PB(POOL_STATS__INIT);
    pool.name = "io";
    pool.state = "running";
    char *text = render_metrics(&pool);
    assert_contains(text, "\nfarpool_connections 3\n");
    assert_contains(text, "\nfarpool_pool_running{pool=\"io\"} 1\n");
    assert_contains(text, "\nfarpool_pool_rejected_total{pool=\"io\"} 0\n");
    assert_contains(text, "\nfarpool_pool_wait_seconds_bucket{pool=\"io\",le=\"1.048576\"} 0\n");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_buckets_are_cumulative_in_seconds),
        cmocka_unit_test(test_unused_pool_has_every_series),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
