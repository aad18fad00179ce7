#include "execution/resources/tree_usage.h"

#include "execution/process/kernel_file.h"
#include "execution/process/process_tree.h"

#include <farpool/executor.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* A child of vfork shows its parent's memory as its own until it calls execve. */
constexpr fp_nanos VFORK_DELAY = 10 * FP_MILLISECOND;

static struct tree_usage sum_usage(struct process_list processes, bool is_proportional)
{
    struct tree_usage usage = {.is_exact = is_proportional || processes.count <= 1};
    for (size_t i = 0; i < processes.count; i++) {
        char text[4096];
        kernel_file_read(text, sizeof text, "/proc/%d/status", processes.pids[i]);
        usage.thread_count += kernel_file_get_value(text, "Threads:");
        uint64_t kib =
            kernel_file_get_value(text, "RssAnon:") + kernel_file_get_value(text, "RssShmem:");
        if (is_proportional &&
            kernel_file_read(text, sizeof text, "/proc/%d/smaps_rollup", processes.pids[i]))
            kib = kernel_file_get_value(text, "Pss_Anon:") +
                  kernel_file_get_value(text, "Pss_Shmem:");
        usage.memory_bytes += kib << 10;
    }
    return usage;
}

struct tree_usage tree_usage_measure(pid_t supervisor_pid, uint64_t peak_bytes,
                                     uint64_t limit_bytes)
{
    struct process_list processes = process_tree_list(supervisor_pid);
    struct tree_usage usage = sum_usage(processes, false);
    bool may_exceed_limit = usage.memory_bytes > limit_bytes;
    if (!usage.is_exact && may_exceed_limit)
        fp_token_sleep(nullptr, VFORK_DELAY);
    if (!usage.is_exact && (may_exceed_limit || usage.memory_bytes > peak_bytes + peak_bytes / 8))
        usage = sum_usage(processes, true);
    free(processes.pids);
    return usage;
}

void tree_usage_kill(pid_t supervisor_pid)
{
    struct process_list processes = process_tree_list(supervisor_pid);
    for (size_t i = 0; i < processes.count; i++) {
        pid_t group = getpgid(processes.pids[i]);
        kill(group > 1 && group != supervisor_pid ? -group : processes.pids[i], SIGKILL);
    }
    free(processes.pids);
}
