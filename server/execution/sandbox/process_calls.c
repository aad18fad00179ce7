#include "execution/sandbox/process_calls.h"

#include "base/array.h"
#include "execution/process/process_tag.h"
#include "execution/process/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioprio.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

struct process_call {
    int number;
    int pid_index;
    int signal_index;    /* -1 if no argument is a signal */
    bool is_signal;      /* Landlock restricts it from LANDLOCK_SIGNAL_ABI */
    bool accepts_groups; /* a pid of 0 or less is a process group */
    unsigned condition_count;
    struct scmp_arg_cmp condition;
};

#define IF_NONZERO(index) .condition_count = 1, .condition = {index, SCMP_CMP_NE, 0, 0}

static const struct process_call calls[] = {
    {SCMP_SYS(kill), 0, 1, .is_signal = true, .accepts_groups = true},
    {SCMP_SYS(tkill), 0, 1, .is_signal = true},
    {SCMP_SYS(tgkill), 1, 2, .is_signal = true},
    {SCMP_SYS(rt_sigqueueinfo), 0, 1, .is_signal = true},
    {SCMP_SYS(rt_tgsigqueueinfo), 1, 2, .is_signal = true},
    {SCMP_SYS(fcntl), 2, -1, .is_signal = true, .accepts_groups = true, .condition_count = 1,
     .condition = {1, SCMP_CMP_MASKED_EQ, UINT32_MAX, F_SETOWN}},
    {SCMP_SYS(prlimit64), 0, -1, IF_NONZERO(2)},
    {SCMP_SYS(sched_setaffinity), 0, -1, IF_NONZERO(0)},
    {SCMP_SYS(sched_setscheduler), 0, -1, IF_NONZERO(0)},
    {SCMP_SYS(sched_setparam), 0, -1, IF_NONZERO(0)},
    {SCMP_SYS(sched_setattr), 0, -1, IF_NONZERO(0)},
    {SCMP_SYS(setpriority), 1, -1, .is_signal = false},
    {SCMP_SYS(ioprio_set), 1, -1, .is_signal = false},
};

int process_calls_add_rules(scmp_filter_ctx filter, bool includes_signals)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(calls); i++)
        if (includes_signals || !calls[i].is_signal)
            result = seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, calls[i].number,
                                            calls[i].condition_count, &calls[i].condition);
    return result;
}

/* The functions below return 0 to allow the call, or the errno value to fail it with. */

static int check_process(pid_t pid)
{
    struct process_tag tag, own_tag;
    if (!process_tag_get(pid, &tag))
        return ESRCH;
    bool is_supervisor_thread = tgkill(getpid(), pid, 0) == 0;
    return process_tag_get(getpid(), &own_tag) && tag.server_id == own_tag.server_id &&
                   tag.supervisor_pid == getpid() && !is_supervisor_thread
               ? 0
               : EPERM;
}

/* A group lies within one session, and a descendant's session contains only descendants and the
 * supervisor, whose group the filter stops them from joining. So one member decides. */
static int check_group(pid_t group)
{
    if (group == getpid())
        return EPERM;
    struct process_list descendants = process_tree_list(getpid());
    bool has_member = false;
    for (size_t i = 0; !has_member && i < descendants.count; i++)
        has_member = getpgid(descendants.pids[i]) == group;
    free(descendants.pids);
    if (has_member)
        return 0;
    return kill(-group, 0) != 0 && errno == ESRCH ? ESRCH : EPERM;
}

static int check_call(const struct process_call *call, const struct seccomp_notif *request)
{
    const __u64 *arguments = request->data.args;
    if ((call->number == SCMP_SYS(prlimit64) && (int)arguments[1] == RLIMIT_LOCKS) ||
        (call->number == SCMP_SYS(setpriority) && (int)arguments[0] != PRIO_PROCESS) ||
        (call->number == SCMP_SYS(ioprio_set) && (int)arguments[0] != IOPRIO_WHO_PROCESS))
        return EPERM;
    pid_t pid = (pid_t)arguments[call->pid_index];
    /* 0 is the caller, or the caller's group. */
    if (pid == 0 || (call->signal_index >= 0 && (int)arguments[call->signal_index] == 0))
        return 0;
    if (pid > 0)
        return check_process(pid);
    return call->accepts_groups && pid != -1 && pid != INT32_MIN ? check_group(-pid) : EPERM;
}

bool process_calls_handle(const struct seccomp_notif *request, struct seccomp_notif_resp *response)
{
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        if (calls[i].number == request->data.nr) {
            response->error = -check_call(&calls[i], request);
            response->flags = response->error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
            return true;
        }
    }
    return false;
}
