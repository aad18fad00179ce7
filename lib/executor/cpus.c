#include "executor/cpus.h"

#include <farpool/executor.h>

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* sched_getaffinity rejects a mask smaller than the kernel's, which has at most 8192 CPUs. */
constexpr int AFFINITY_SETS = 8192 / CPU_SETSIZE;

/* Reads the first two integers of a file. A missing or non-numeric field ("max") is read as 0. */
static void read_numbers(const char *directory, const char *name, long long numbers[2])
{
    char path[PATH_MAX];
    char line[64];
    numbers[0] = numbers[1] = 0;
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, nullptr, 10);
    }
    fclose(file);
}

static unsigned read_directory_quota(const char *directory, bool unified)
{
    long long numbers[2];
    read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    long long period = numbers[1];
    if (!unified) {
        read_numbers(directory, "cpu.cfs_period_us", numbers);
        period = numbers[0];
    }
    if (quota <= 0 || period <= 0)
        return UINT_MAX;
    return (unsigned)MIN((quota - 1) / period + 1, UINT_MAX);
}

/* Visits `group` and its ancestors up to `mount`. That also finds the quota of a container whose
 * cgroup is mounted at `mount` while `group` is the host's path. */
static unsigned read_hierarchy_quota(const char *mount, char *group, bool unified)
{
    unsigned cpus = UINT_MAX;
    for (;;) {
        char directory[PATH_MAX];
        int length =
            snprintf(directory, sizeof directory, "%s%s%s", mount, unified ? "" : "/cpu", group);
        unsigned quota =
            length < (int)sizeof directory ? read_directory_quota(directory, unified) : UINT_MAX;
        cpus = MIN(cpus, quota);
        char *slash = strrchr(group, '/');
        if (!slash)
            return cpus;
        *slash = '\0';
    }
}

static bool has_cpu_controller(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

unsigned fpx_cgroup_read_cpu_quota(const char *membership, const char *mount)
{
    unsigned cpus = UINT_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return cpus;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:GROUP */
        *strchrnul(line, '\n') = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool unified = *controllers == '\0';
        if (unified || has_cpu_controller(controllers)) {
            unsigned quota = read_hierarchy_quota(mount, group, unified);
            cpus = MIN(cpus, quota);
        }
    }
    fclose(file);
    return cpus;
}

unsigned fp_usable_cpus(void)
{
    cpu_set_t mask[AFFINITY_SETS];
    if (sched_getaffinity(0, sizeof mask, mask) != 0)
        return 1;
    unsigned allowed = (unsigned)CPU_COUNT_S(sizeof mask, mask);
    unsigned quota = fpx_cgroup_read_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN(allowed, quota);
}
