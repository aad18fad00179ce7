#include "execution/resources/container_memory.h"

#include "execution/process/kernel_file.h"
#include "execution/resources/cgroup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

constexpr uint64_t UNLIMITED = (uint64_t)1 << 60; /* v1 shows no limit as a larger number */

struct memory_files {
    const char *controller, *limit, *usage, *swap_limit, *swap_usage, *events;
    const char *reclaimable_keys[3]; /* in memory.stat */
    bool swap_includes_memory;
};

static const struct memory_files v1_files = {
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.memsw.limit_in_bytes",
    "memory.memsw.usage_in_bytes",
    "memory.oom_control",
    {"total_active_file ", "total_inactive_file "},
    true,
};
static const struct memory_files v2_files = {
    "",
    "memory.max",
    "memory.current",
    "memory.swap.max",
    "memory.swap.current",
    "memory.events",
    {"active_file ", "inactive_file ", "slab_reclaimable "},
    false,
};

/* Returns `fallback` if the file is absent or says "max". */
static uint64_t read_number(const char *directory, const char *name, uint64_t fallback)
{
    char text[32], *end;
    kernel_file_read(text, sizeof text, "%s/%s", directory, name);
    uint64_t number = strtoull(text, &end, 10);
    return end == text ? fallback : number;
}

static uint64_t subtract_saturating(uint64_t left, uint64_t right)
{
    return left > right ? left - right : 0;
}

/* A container without a cgroup namespace shows the host's path, of which only a prefix exists. */
static void find_lowest_limit(struct container_memory *container, const struct memory_files *files)
{
    char path[PATH_MAX];
    if (!cgroup_get_own_directory(files->controller, path))
        return;
    for (uint64_t lowest = UNLIMITED; strlen(path) >= strlen(CGROUP_MOUNT_POINT);
         *strrchr(path, '/') = '\0') {
        uint64_t limit = read_number(path, files->limit, UNLIMITED);
        if (limit < lowest) {
            lowest = limit;
            container->files = files;
            memcpy(container->directory, path, strlen(path) + 1);
        }
    }
}

void container_memory_init(struct container_memory *container)
{
    container->files = nullptr;
    find_lowest_limit(container, &v2_files);
    if (!container->files)
        find_lowest_limit(container, &v1_files);
}

static uint64_t get_available_swap(const struct container_memory *container, uint64_t unused_memory)
{
    const struct memory_files *files = container->files;
    struct sysinfo system;
    if (sysinfo(&system) != 0 || system.freeswap == 0)
        return 0;
    uint64_t allowed =
        subtract_saturating(read_number(container->directory, files->swap_limit, UNLIMITED),
                            read_number(container->directory, files->swap_usage, 0));
    allowed = subtract_saturating(allowed, files->swap_includes_memory ? unused_memory : 0);
    uint64_t free_swap = (uint64_t)system.freeswap * system.mem_unit;
    return allowed < free_swap ? allowed : free_swap;
}

struct container_usage container_memory_get_usage(const struct container_memory *container)
{
    const struct memory_files *files = container->files;
    struct container_usage usage = {.limit_bytes =
                                        read_number(container->directory, files->limit, UNLIMITED)};
    uint64_t unused =
        subtract_saturating(usage.limit_bytes, read_number(container->directory, files->usage, 0));
    usage.available_bytes = unused + get_available_swap(container, unused);
    char text[4096];
    kernel_file_read(text, sizeof text, "%s/memory.stat", container->directory);
    for (size_t i = 0; i < 3 && files->reclaimable_keys[i]; i++)
        usage.available_bytes += kernel_file_get_value(text, files->reclaimable_keys[i]);
    return usage;
}

uint64_t container_memory_get_oom_kill_count(const struct container_memory *container)
{
    char text[256];
    kernel_file_read(text, sizeof text, "%s/%s", container->directory, container->files->events);
    return kernel_file_get_value(text, "oom_kill ");
}
