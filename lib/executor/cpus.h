#ifndef FARPOOL_EXECUTOR_CPUS_H
#define FARPOOL_EXECUTOR_CPUS_H

/* Returns the lowest CPU quota, rounded up to whole CPUs, of the cgroups in the file `membership`
 * (in the format of /proc/self/cgroup) and their ancestors under `mount`. Returns UINT_MAX if there
 * is no quota. */
unsigned fpx_cgroup_read_cpu_quota(const char *membership, const char *mount);

#endif
