#include "job_fixture.h"

#include "executor/cpus.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_file(const char *path, const char *text)
{
    char directory[64];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        mkdir(directory, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0);
    assert_true(file && fclose(file) == 0);
}

TEST(the_lowest_v2_quota_among_the_ancestors_counts_rounded_up)
{
    write_file("v2/self", "0::/pods/a:b\n");
    write_file("v2/pods/a:b/cpu.max", "max 100000\n");
    assert_int_equal(fpx_cgroup_read_cpu_quota("v2/self", "v2"), UINT_MAX);
    write_file("v2/pods/cpu.max", "250000 100000\n");
    assert_int_equal(fpx_cgroup_read_cpu_quota("v2/self", "v2"), 3);
    write_file("v2/pods/a:b/cpu.max", "1000 100000\n");
    assert_int_equal(fpx_cgroup_read_cpu_quota("v2/self", "v2"), 1);
}

TEST(a_v1_quota_is_found_when_the_group_is_mounted_as_the_root)
{
    write_file("v1/self", "5:cpuset:/other\n4:cpuacct,cpu:/docker/1234\nnonsense\n0::/\n");
    write_file("v1/cpu/other/cpu.cfs_quota_us", "1\n");
    write_file("v1/cpu/other/cpu.cfs_period_us", "1\n");
    write_file("v1/cpu/cpu.cfs_period_us", "50000\n");
    write_file("v1/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(fpx_cgroup_read_cpu_quota("v1/self", "v1"), UINT_MAX);
    write_file("v1/cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(fpx_cgroup_read_cpu_quota("v1/self", "v1"), 4);
    assert_int_equal(fpx_cgroup_read_cpu_quota("absent", "v1"), UINT_MAX);
}

TEST(usable_cpus_follow_the_affinity_mask_and_a_pool_works_on_one)
{
    cpu_set_t all;
    cpu_set_t one = {0};
    sched_getaffinity(0, sizeof all, &all);
    assert_in_range(fp_usable_cpus(), 1, CPU_COUNT(&all));
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(fp_usable_cpus(), 1);
    fp_pool *pool = create_pool(fp_preset_fixed(2));
    struct test_job *jobs = create_test_jobs(500);
    for (int i = 0; i < 500; i++) {
        submit_job(pool, &jobs[i]);
        assert_ok(fp_future_get(jobs[i].future, TIMEOUT, nullptr));
    }
    sched_setaffinity(0, sizeof all, &all);
}

TEST(deadlines_saturate)
{
    assert_true(fp_deadline(FP_FOREVER - 1) == FP_FOREVER);
    assert_true(fp_remaining(FP_FOREVER) == FP_FOREVER);
    assert_int_equal(fp_remaining(fp_deadline(INT64_MIN)), 0);
    assert_int_equal(fp_remaining(INT64_MIN), 0);
    assert_in_range(fp_remaining(fp_deadline(HOUR)), HOUR - TIMEOUT, HOUR);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_lowest_v2_quota_among_the_ancestors_counts_rounded_up),
        CASE(a_v1_quota_is_found_when_the_group_is_mounted_as_the_root),
        CASE(usable_cpus_follow_the_affinity_mask_and_a_pool_works_on_one),
        CASE(deadlines_saturate),
    };
    char temp_directory[] = "/tmp/farpool-cgroup-XXXXXX";
    if (!mkdtemp(temp_directory) || chdir(temp_directory) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    nftw(temp_directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return failures;
}
