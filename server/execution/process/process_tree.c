#include "execution/process/process_tree.h"

#include "base/buffer.h"
#include "execution/process/kernel_file.h"
#include "execution/process/process_tag.h"

#include <farpool/executor.h>

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr fp_nanos RESCAN_INTERVAL = 10 * FP_MILLISECOND;

/* A /proc of another PID namespace would name the wrong processes. */
static bool is_proc_usable(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 &&
           strtol(self, nullptr, 10) == getpid();
}

/* Returns the next numeric entry, or 0 at the end. Accepts nullptr. */
static pid_t read_pid_entry(DIR *directory)
{
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, nullptr, 10);
        if (pid > 0)
            return pid;
    }
    return 0;
}

static void append_thread_children(pid_t pid, pid_t thread_id, struct buffer *pids)
{
    char path[64], *word = nullptr;
    size_t capacity = 0;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, thread_id);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (getdelim(&word, &capacity, ' ', file) > 0) {
        pid_t child = (pid_t)strtol(word, nullptr, 10);
        if (child <= 0 || !buffer_append(pids, &child, sizeof child))
            break;
    }
    free(word);
    fclose(file);
}

static void append_children(pid_t pid, struct buffer *pids)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    for (pid_t thread_id; (thread_id = read_pid_entry(threads));)
        append_thread_children(pid, thread_id, pids);
    if (threads)
        closedir(threads);
}

static bool has_ancestor(pid_t pid, uint64_t server_id, pid_t supervisor_pid)
{
    struct process_tag tag;
    if (pid == supervisor_pid || pid == getpid() || !process_tag_get(pid, &tag))
        return false;
    if (supervisor_pid && getsid(pid) == supervisor_pid)
        return true;
    return server_id && tag.server_id == server_id &&
           (!supervisor_pid || tag.supervisor_pid == supervisor_pid);
}

static struct process_list scan_processes(uint64_t server_id, pid_t supervisor_pid)
{
    struct buffer pids = {};
    DIR *proc = is_proc_usable() ? opendir("/proc") : nullptr;
    for (pid_t pid; (pid = read_pid_entry(proc));)
        if (has_ancestor(pid, server_id, supervisor_pid) && !buffer_append(&pids, &pid, sizeof pid))
            break;
    if (proc)
        closedir(proc);
    return (struct process_list){(pid_t *)pids.data, pids.len / sizeof(pid_t)};
}

struct process_list process_tree_list(pid_t supervisor_pid)
{
    if (!is_proc_usable() || access("/proc/thread-self/children", F_OK) != 0) {
        struct process_tag tag; /* a kernel without CONFIG_PROC_CHILDREN */
        return scan_processes(process_tag_get(supervisor_pid, &tag) ? tag.server_id : 0,
                              supervisor_pid);
    }
    struct buffer pids = {};
    append_children(supervisor_pid, &pids);
    for (size_t i = 0; i < pids.len / sizeof(pid_t); i++)
        append_children(((pid_t *)pids.data)[i], &pids);
    return (struct process_list){(pid_t *)pids.data, pids.len / sizeof(pid_t)};
}

char process_tree_get_state(pid_t pid)
{
    /* "PID (NAME) STATE ...", where NAME may contain any byte. */
    char text[128];
    kernel_file_read(text, sizeof text, "/proc/%d/stat", pid);
    const char *name_end = strrchr(text, ')');
    return name_end && strlen(name_end) > 2 ? name_end[2] : 'X';
}

pid_t process_tree_kill_orphans(uint64_t server_id, pid_t supervisor_pid, fp_nanos deadline)
{
    for (;;) {
        struct process_list orphans = scan_processes(server_id, supervisor_pid);
        pid_t live_pid = 0;
        for (size_t i = 0; i < orphans.count; i++) {
            /* A process whose main thread has exited is shown as a zombie, so kill those too. */
            if (!strchr("ZX", process_tree_get_state(orphans.pids[i])))
                live_pid = orphans.pids[i];
            kill(orphans.pids[i], SIGKILL);
        }
        free(orphans.pids);
        if (!live_pid || fp_remaining(deadline) == 0)
            return live_pid;
        fp_token_sleep(nullptr, RESCAN_INTERVAL);
    }
}
