#include "execution/sandbox/syscall_filter.h"

#include "base/array.h"
#include "execution/sandbox/landlock.h"
#include "execution/sandbox/process_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Newer than Debian 12's libseccomp. These numbers are the same on every current architecture. */
enum : int {
    SYSCALL_FCHMODAT2 = 452,
    SYSCALL_SETXATTRAT = 463,
    SYSCALL_REMOVEXATTRAT = 466,
    SYSCALL_OPEN_TREE_ATTR = 467,
    SYSCALL_FILE_SETATTR = 469,
};

/* Fails a call with `error_number` if `mask` is 0, or if (argument & mask) == value. */
struct denial {
    int number;
    int error_number;
    unsigned argument_index;
    uint32_t mask, value;
};

#define ALWAYS .mask = 0
#define IF_EQUAL(index, value) (index), UINT32_MAX, (value)

/* ENOSYS makes libraries fall back to an older call, which the filter can inspect. */
static const struct denial base_denials[] = {
    {SCMP_SYS(io_uring_setup), ENOSYS, ALWAYS}, /* its operations bypass seccomp */
    {SCMP_SYS(clone3), ENOSYS, ALWAYS},         /* CLONE_INTO_CGROUP would evade the limits */
    /* Landlock denies mount(2), but not these, which could create a writable cgroupfs. */
    {SCMP_SYS(fsopen), EPERM, ALWAYS},
    {SCMP_SYS(fspick), EPERM, ALWAYS},
    {SCMP_SYS(open_tree), EPERM, ALWAYS},
    {SYSCALL_OPEN_TREE_ATTR, EPERM, ALWAYS},
    {SCMP_SYS(mount_setattr), EPERM, ALWAYS},
    {SCMP_SYS(setns), EPERM, ALWAYS},
    {SCMP_SYS(setrlimit), EPERM, IF_EQUAL(0, RLIMIT_LOCKS)}, /* see process_tag.h */
};

static const struct denial signal_denials[] = {
    {SCMP_SYS(pidfd_send_signal), ENOSYS, ALWAYS},
    {SCMP_SYS(fcntl), EPERM, IF_EQUAL(1, F_SETOWN_EX)},
    {SCMP_SYS(ioctl), EPERM, IF_EQUAL(1, FIOSETOWN)},
    {SCMP_SYS(ioctl), EPERM, IF_EQUAL(1, SIOCSPGRP)},
};

/* An ACL is an extended attribute that sets the mode. After ENOTSUP, programs use chmod. */
static const struct denial metadata_denials[] = {
    {SCMP_SYS(setxattr), ENOTSUP, ALWAYS},     {SCMP_SYS(lsetxattr), ENOTSUP, ALWAYS},
    {SCMP_SYS(fsetxattr), ENOTSUP, ALWAYS},    {SCMP_SYS(removexattr), ENOTSUP, ALWAYS},
    {SCMP_SYS(lremovexattr), ENOTSUP, ALWAYS}, {SCMP_SYS(fremovexattr), ENOTSUP, ALWAYS},
    {SCMP_SYS(utime), ENOSYS, ALWAYS},         {SCMP_SYS(utimes), ENOSYS, ALWAYS},
    {SCMP_SYS(futimesat), ENOSYS, ALWAYS},     {SYSCALL_SETXATTRAT, ENOSYS, ALWAYS},
    {SYSCALL_REMOVEXATTRAT, ENOSYS, ALWAYS},   {SYSCALL_FCHMODAT2, ENOSYS, ALWAYS},
    {SYSCALL_FILE_SETATTR, ENOSYS, ALWAYS},
};

/* O_TRUNC also truncates in the two access modes that do not ask Landlock for write access. */
static const struct denial truncate_denials[] = {
    {SCMP_SYS(open), EACCES, 1, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY},
    {SCMP_SYS(open), EACCES, 1, O_TRUNC | O_ACCMODE, O_TRUNC | O_ACCMODE},
    {SCMP_SYS(openat), EACCES, 2, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY},
    {SCMP_SYS(openat), EACCES, 2, O_TRUNC | O_ACCMODE, O_TRUNC | O_ACCMODE},
    {SCMP_SYS(openat2), ENOSYS, ALWAYS},
};

/* One end of a datagram pair can send to any address. AF_UNIX treats SOCK_RAW as SOCK_DGRAM, and
 * the mask matches both. */
static const struct denial network_denials[] = {
    {SCMP_SYS(socket), EACCES, ALWAYS},
    {SCMP_SYS(socketpair), EACCES, 1, SOCK_DGRAM, SOCK_DGRAM},
};

/* Returns 0 or a negative errno value, as do the next functions. */
static int add_denials(scmp_filter_ctx context, const struct denial *denials, size_t count)
{
    int result = 0;
    for (const struct denial *denial = denials; result == 0 && denial < denials + count; denial++) {
        struct scmp_arg_cmp condition = {denial->argument_index, SCMP_CMP_MASKED_EQ, denial->mask,
                                         denial->value};
        result = seccomp_rule_add_array(context, SCMP_ACT_ERRNO((uint32_t)denial->error_number),
                                        denial->number, denial->mask ? 1 : 0, &condition);
    }
    return result;
}

#define ADD_DENIALS(context, array) add_denials((context), (array), ARRAY_LENGTH(array))

static int add_rules(scmp_filter_ctx context, const struct syscall_filter *filter)
{
    bool filters_signals = filter->landlock_abi < LANDLOCK_SIGNAL_ABI;
    bool filters_truncate =
        filter->is_change_allowed && filter->landlock_abi < LANDLOCK_TRUNCATE_ABI;
    const struct denial group_denials[] = {
        {SCMP_SYS(setpgid), EPERM, IF_EQUAL(1, (uint32_t)getpid())}};
    int result = ADD_DENIALS(context, base_denials);
    if (result == 0)
        result = process_calls_add_rules(context, filters_signals);
    if (result == 0 && filters_signals)
        result = ADD_DENIALS(context, signal_denials);
    if (result == 0 && filters_signals)
        result = ADD_DENIALS(context, group_denials);
    if (result == 0 && filter->is_change_allowed)
        result = file_calls_add_rules(context, filters_truncate);
    if (result == 0 && filter->is_change_allowed)
        result = ADD_DENIALS(context, metadata_denials);
    if (result == 0 && filters_truncate)
        result = ADD_DENIALS(context, truncate_denials);
    if (result == 0 && filter->denies_network)
        result = ADD_DENIALS(context, network_denials);
    return result;
}

/* Returns the descriptor that receives notifications. */
static int load_filter(const struct syscall_filter *filter)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);
    if (!context)
        return -ENOMEM;
    seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_attr_set(context, SCMP_FLTATR_API_SYSRAWRC, 1);
    seccomp_attr_set(context, SCMP_FLTATR_CTL_SSB, 1); /* or older kernels slow down speculation */
    int result = add_rules(context, filter);
    if (result == 0)
        result = seccomp_load(context);
    if (result == 0)
        result = seccomp_notify_fd(context);
    seccomp_release(context);
    return result;
}

static void handle_notification(const struct syscall_filter *filter,
                                const struct seccomp_notif *request)
{
    struct seccomp_notif_resp response = {.id = request->id};
    if ((pid_t)request->pid == getpid())
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (!process_calls_handle(request, &response) &&
             !file_calls_handle(request, &response, filter->is_change_allowed, filter->arg))
        response.error = -ENOSYS;
    ioctl(filter->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Held by the main thread until it has set listener_fd. */
static pthread_mutex_t install_lock = PTHREAD_MUTEX_INITIALIZER;

static void *serve_notifications(void *arg)
{
    const struct syscall_filter *filter = arg;
    pthread_mutex_lock(&install_lock);
    pthread_mutex_unlock(&install_lock);
    while (filter->listener_fd >= 0) {
        struct seccomp_notif request = {};
        if (ioctl(filter->listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0)
            handle_notification(filter, &request);
        else if (errno != ENOENT && errno != EINTR) /* ENOENT: the caller was interrupted */
            abort();
    }
    return nullptr;
}

bool syscall_filter_install(struct syscall_filter *filter)
{
    pthread_t thread;
    pthread_mutex_lock(&install_lock);
    int result = -pthread_create(&thread, nullptr, serve_notifications, filter);
    if (result == 0) {
        pthread_detach(thread);
        result = load_filter(filter);
    }
    filter->listener_fd = result;
    pthread_mutex_unlock(&install_lock);
    errno = result < 0 ? -result : 0;
    return result >= 0;
}
