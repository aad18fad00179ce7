#include "execution/sandbox/sandbox.h"

#include "execution/process/descriptor.h"
#include "execution/process/process_tag.h"
#include "execution/sandbox/landlock.h"
#include "execution/sandbox/mount_namespace.h"
#include "execution/sandbox/private_directory.h"
#include "execution/sandbox/syscall_filter.h"
#include "text/escape.h"
#include "text/file.h"

#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A root server's tasks keep these, so that they can use other users' files as before. */
constexpr uint32_t RETAINED_CAPABILITIES = 1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE |
                                           1 << CAP_FOWNER | 1 << CAP_FSETID |
                                           1 << CAP_NET_BIND_SERVICE;

struct sandbox {
    bool is_strict;
    bool uses_mounts;
    const char *private_directory; /* nullptr if tasks have none */
    struct path_rules rules;       /* immutable once the filter's thread has started */
    struct syscall_filter filter;

    int ruleset_fd;
    struct timespec ruleset_time; /* when building it began */
    int write_ruleset_fd;         /* -1 unless is_strict */

    pthread_mutex_t lock;       /* the filter's thread reads `writable` */
    struct path_rules writable; /* for the current launch, if is_strict */
};

static fp_status report_errno(const char *action, fp_error *error)
{
    return fp_error_set(error, FP_EIO, "cannot %s: %s", action, strerror(errno));
}

static bool is_change_allowed(void *arg, const char *path)
{
    struct sandbox *sandbox = arg;
    if (sandbox->private_directory && path_is_within(path, sandbox->private_directory))
        return true;
    if (path_rules_cover(&sandbox->rules, path, PATH_HIDDEN) ||
        path_rules_cover(&sandbox->rules, path, PATH_READ_ONLY) ||
        path_rules_has_protected_within(&sandbox->rules, path))
        return false;
    pthread_mutex_lock(&sandbox->lock);
    bool is_allowed =
        !sandbox->is_strict || path_rules_cover(&sandbox->writable, path, PATH_WRITABLE);
    pthread_mutex_unlock(&sandbox->lock);
    return is_allowed;
}

static fp_status add_paths(struct path_rules *rules, const struct launch *launch,
                           enum launch_tag tag, enum path_access access, bool must_exist,
                           fp_error *error)
{
    for (char *path = nullptr; (path = launch_get_next(launch, tag, path));)
        if (!path_rules_add(rules, path, access) && (must_exist || errno == ENOMEM))
            return file_report_errno("resolve", path, error);
    return FP_OK;
}

static fp_status create_private_directory(struct sandbox *sandbox, const char *root,
                                          fp_error *error)
{
    char path[PATH_MAX];
    mkdir(root, S_IRWXU);
    if (!private_directory_format_path(root, getpid(), path) ||
        (mkdir(path, S_IRWXU) != 0 && !(errno == EEXIST && private_directory_clear(path))) ||
        !path_rules_add(&sandbox->rules, path, PATH_WRITABLE))
        return file_report_errno("create a directory in", root, error);
    sandbox->private_directory = sandbox->rules.items[sandbox->rules.count - 1].path;
    return FP_OK;
}

static fp_status load_policy(struct sandbox *sandbox, const struct launch *policy, fp_error *error)
{
    sandbox->is_strict = policy->sandbox == SANDBOX_STRICT;
    sandbox->uses_mounts = launch_get_next(policy, POLICY_USE_MOUNTS, nullptr);
    struct path_rules *rules = &sandbox->rules;
    fp_status status = add_paths(rules, policy, POLICY_HIDDEN, PATH_HIDDEN, true, error);
    if (status == FP_OK)
        status = add_paths(rules, policy, POLICY_HIDDEN_IF_PRESENT, PATH_HIDDEN, false, error);
    if (status == FP_OK)
        status = add_paths(rules, policy, POLICY_READ_ONLY, PATH_READ_ONLY, false, error);
    if (status == FP_OK)
        status = add_paths(rules, policy, POLICY_WORKING_DIRECTORY, PATH_WORKING_DIRECTORY, false,
                           error);
    bool is_tmp_writable =
        !sandbox->is_strict &&
        (sandbox->uses_mounts || !path_rules_has_protected_within(rules, P_tmpdir));
    if (status == FP_OK && !is_tmp_writable)
        status = create_private_directory(
            sandbox, launch_get_next(policy, POLICY_PRIVATE_ROOT, nullptr), error);
    return status;
}

/* With no_new_privs, execve cannot regain a capability, even for root. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capget, &header, sets) != 0)
        return false;
    uint32_t retained = geteuid() == 0 ? sets[0].permitted & RETAINED_CAPABILITIES : 0;
    sets[0] = (struct __user_cap_data_struct){retained, retained, 0};
    sets[1] = (struct __user_cap_data_struct){};
    return syscall(SYS_capset, &header, sets) == 0;
}

static fp_status confine_supervisor(struct sandbox *sandbox, uint64_t server_id, fp_error *error)
{
    int abi = landlock_get_abi();
    if (abi < 0)
        return report_errno("use Landlock, which needs Linux 5.13 or later", error);
    if (!process_tag_set((struct process_tag){server_id, getpid(), true}))
        return report_errno("set RLIMIT_LOCKS", error);
    if (sandbox->uses_mounts && !mount_namespace_enter(&sandbox->rules, sandbox->private_directory))
        return report_errno("set up a mount namespace", error);
    if (!drop_capabilities())
        return report_errno("drop capabilities", error);
    bool filters_changes = sandbox->is_strict || !sandbox->uses_mounts;
    sandbox->filter = (struct syscall_filter){
        abi, sandbox->is_strict, filters_changes ? is_change_allowed : nullptr, sandbox, -1};
    return syscall_filter_install(&sandbox->filter)
               ? FP_OK
               : report_errno("install a seccomp filter", error);
}

struct sandbox *sandbox_new(const struct launch *policy, uint64_t server_id, fp_error *error)
{
    static struct sandbox sandbox = {
        .ruleset_fd = -1, .write_ruleset_fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    return load_policy(&sandbox, policy, error) == FP_OK &&
                   confine_supervisor(&sandbox, server_id, error) == FP_OK
               ? &sandbox
               : nullptr;
}

static bool is_unmodified_since(void *arg, const char *path)
{
    const struct timespec *time = arg;
    struct stat info;
    return stat(path, &info) == 0 &&
           (info.st_ctim.tv_sec != time->tv_sec ? info.st_ctim.tv_sec < time->tv_sec
                                                : info.st_ctim.tv_nsec < time->tv_nsec);
}

/* An exclusion ruleset lists the entries of some directories, so it is rebuilt when one changes. */
static bool update_ruleset(struct sandbox *sandbox)
{
    if (sandbox->ruleset_fd >= 0 &&
        (sandbox->uses_mounts || path_rules_for_each_ancestor(&sandbox->rules, is_unmodified_since,
                                                              &sandbox->ruleset_time)))
        return true;
    descriptor_close(&sandbox->ruleset_fd);
    clock_gettime(CLOCK_REALTIME_COARSE, &sandbox->ruleset_time); /* the clock of file times */
    int abi = sandbox->filter.landlock_abi;
    sandbox->ruleset_fd = sandbox->uses_mounts
                              ? landlock_build_isolation_ruleset(abi)
                              : landlock_build_exclusion_ruleset(abi, &sandbox->rules);
    return sandbox->ruleset_fd >= 0;
}

static fp_status update_write_ruleset(struct sandbox *sandbox, const struct launch *launch,
                                      fp_error *error)
{
    pthread_mutex_lock(&sandbox->lock);
    path_rules_fini(&sandbox->writable);
    fp_status status =
        add_paths(&sandbox->writable, launch, LAUNCH_WRITABLE, PATH_WRITABLE, true, error);
    if (status == FP_OK &&
        !path_rules_add(&sandbox->writable, sandbox->private_directory, PATH_WRITABLE))
        status = file_report_errno("resolve", sandbox->private_directory, error);
    pthread_mutex_unlock(&sandbox->lock);
    if (status != FP_OK)
        return status;
    descriptor_close(&sandbox->write_ruleset_fd);
    sandbox->write_ruleset_fd =
        landlock_build_write_ruleset(sandbox->filter.landlock_abi, &sandbox->writable);
    return sandbox->write_ruleset_fd >= 0 ? FP_OK : report_errno("build a Landlock ruleset", error);
}

/* A TMPDIR that the function or the task sets takes precedence. */
static void set_default_tmpdir(struct launch *launch, const char *path)
{
    static constexpr char PREFIX[] = "TMPDIR=";
    for (char *variable = nullptr; (variable = launch_get_next(launch, LAUNCH_VARIABLE, variable));)
        if (strncmp(variable, PREFIX, strlen(PREFIX)) == 0)
            return;
    char variable[sizeof PREFIX + PATH_MAX];
    snprintf(variable, sizeof variable, "%s%s", PREFIX, path);
    launch_add_string(launch, LAUNCH_VARIABLE, variable);
}

fp_status sandbox_prepare(struct sandbox *sandbox, struct launch *launch, fp_error *error)
{
    if (sandbox->private_directory)
        set_default_tmpdir(launch, sandbox->private_directory);
    if (launch->is_incomplete)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    if (!update_ruleset(sandbox))
        return report_errno("build a Landlock ruleset", error);
    return sandbox->is_strict ? update_write_ruleset(sandbox, launch, error) : FP_OK;
}

bool sandbox_enter(const struct sandbox *sandbox)
{
    return landlock_enforce(sandbox->ruleset_fd) &&
           (!sandbox->is_strict || landlock_enforce(sandbox->write_ruleset_fd));
}

bool sandbox_clean_up(struct sandbox *sandbox)
{
    return !sandbox->private_directory || private_directory_clear(sandbox->private_directory);
}
