/* The supervisor is a subreaper, so every process that the program starts remains its descendant,
 * even after setsid or a double fork, and ECHILD from wait4 proves that all have exited. */
#include "execution/process/supervisor_main.h"

#include "execution/process/process_tag.h"
#include "execution/process/process_tree.h"
#include "execution/process/program.h"

#include <farpool/executor.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int CONTROL_FD = STDIN_FILENO;
constexpr int LOCK_FD = STDOUT_FILENO;
constexpr fp_nanos LINGER_CHECK_INTERVAL = 100 * FP_MILLISECOND;
constexpr fp_nanos SIGKILL_DELAY = 2 * FP_SECOND;
constexpr fp_nanos MAX_RESCAN_INTERVAL = FP_SECOND;

struct supervision {
    int sigchld_fd;
    struct launch_report *report;
    pid_t pid; /* of the first process, and of its process group */
    ino_t stdin_inode;
    bool has_exited; /* the first process */
    bool has_children;
    bool is_stop_requested;
};

static uint64_t convert_to_us(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1'000'000 + (uint64_t)time.tv_usec;
}

static void reap_children(struct supervision *supervision)
{
    struct launch_report *report = supervision->report;
    struct signalfd_siginfo info;
    [[maybe_unused]] ssize_t len = read(supervision->sigchld_fd, &info, sizeof info);
    int wait_status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &wait_status, WNOHANG, &usage)) > 0) {
        uint64_t max_rss_bytes = (uint64_t)usage.ru_maxrss << 10;
        if (max_rss_bytes > report->usage.peak_memory_bytes)
            report->usage.peak_memory_bytes = max_rss_bytes;
        report->cpu_us += convert_to_us(usage.ru_utime) + convert_to_us(usage.ru_stime);
        if (pid == supervision->pid && !supervision->has_exited) {
            report->wait_status = wait_status;
            supervision->has_exited = true;
        }
    }
    supervision->has_children = pid == 0;
}

/* Returns after a child's exit, the first stop request or `timeout`. */
static void wait_for_event(struct supervision *supervision, fp_nanos timeout)
{
    struct pollfd fds[] = {
        {supervision->sigchld_fd, POLLIN, 0},
        {supervision->is_stop_requested ? -1 : CONTROL_FD, POLLIN, 0},
    };
    poll(fds, 2, timeout == FP_FOREVER ? -1 : (int)(timeout / FP_MILLISECOND) + 1);
    supervision->is_stop_requested |= fds[1].revents != 0;
    reap_children(supervision);
}

/* Whether `pid` reads from a pipe that the command created and that has no writer left. Such a
 * process, like the one behind `> >(sort)`, is about to flush its output and exit. */
static bool is_draining_pipe(const struct supervision *supervision, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd/0", pid);
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISFIFO(info.st_mode) ||
        info.st_ino == supervision->stdin_inode)
        return false;
    struct pollfd reader = {open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), POLLIN, 0};
    if (reader.fd < 0)
        return false;
    poll(&reader, 1, 0);
    close(reader.fd);
    return reader.revents & POLLHUP;
}

static bool has_working_descendant(const struct supervision *supervision)
{
    struct process_list descendants = process_tree_list(getpid());
    bool is_working = false;
    /* State X means that the tree is changing, so the list may be incomplete. */
    for (size_t i = 0; !is_working && i < descendants.count; i++) {
        char state = process_tree_get_state(descendants.pids[i]);
        is_working = strchr("RDX", state) || is_draining_pipe(supervision, descendants.pids[i]);
    }
    free(descendants.pids);
    return is_working;
}

/* Returns when the descendants have exited or are idle, as a daemon is. */
static void linger_for_descendants(struct supervision *supervision)
{
    constexpr int IDLE_CHECK_COUNT = 2; /* consecutive; one check can fall between two processes */
    fp_nanos deadline = fp_deadline(LAUNCH_MAX_LINGER_SECONDS * FP_SECOND);
    fp_nanos next_check = fp_deadline(LINGER_CHECK_INTERVAL);
    for (int idle_count = 0; supervision->has_children && idle_count < IDLE_CHECK_COUNT;) {
        if (supervision->is_stop_requested) {
            supervision->report->was_stopped = true;
            return;
        }
        if (fp_remaining(deadline) == 0) {
            supervision->report->linger_timed_out = true;
            return;
        }
        if (fp_remaining(next_check) == 0) {
            idle_count = has_working_descendant(supervision) ? 0 : idle_count + 1;
            next_check = fp_deadline(LINGER_CHECK_INTERVAL);
        } else {
            wait_for_event(supervision, fp_remaining(next_check));
        }
    }
}

/* Signals each descendant once. The signal to the group also reaches a process that is being
 * forked. */
static void signal_descendants(const struct supervision *supervision, int signal_number)
{
    struct process_list descendants = process_tree_list(getpid());
    for (size_t i = 0; i < descendants.count; i++)
        if (getpgid(descendants.pids[i]) != supervision->pid)
            kill(descendants.pids[i], signal_number);
    kill(-supervision->pid, signal_number);
    for (size_t i = 0; signal_number != SIGKILL && i < descendants.count; i++)
        kill(descendants.pids[i], SIGCONT);
    free(descendants.pids);
}

/* Returns once no child remains. */
static void terminate_descendants(struct supervision *supervision)
{
    signal_descendants(supervision, SIGTERM);
    fp_nanos deadline = fp_deadline(SIGKILL_DELAY);
    while (supervision->has_children && fp_remaining(deadline) > 0)
        wait_for_event(supervision, fp_remaining(deadline));
    for (fp_nanos interval = FP_MILLISECOND; supervision->has_children;) {
        signal_descendants(supervision, SIGKILL);
        wait_for_event(supervision, interval);
        interval = interval < MAX_RESCAN_INTERVAL ? 2 * interval : interval;
    }
}

static void supervise_program(struct supervision *supervision, bool should_linger)
{
    while (!supervision->has_exited && !supervision->is_stop_requested)
        wait_for_event(supervision, FP_FOREVER);
    supervision->report->was_stopped = !supervision->has_exited;
    if (supervision->has_exited && should_linger)
        linger_for_descendants(supervision);
    if (supervision->has_children)
        terminate_descendants(supervision);
}

static void report_confinement_failure(struct launch_report *report, const fp_error *error)
{
    *report = (struct launch_report){.result = LAUNCH_CONFINEMENT_FAILED};
    memccpy(report->error_message, error->message, '\0', sizeof report->error_message - 1);
}

static void send_report(const struct launch_report *report)
{
    send(CONTROL_FD, report, sizeof *report, MSG_NOSIGNAL);
}

static void run_launch(struct launch *launch, const struct launch_descriptors *descriptors,
                       struct sandbox *sandbox, int sigchld_fd, struct launch_report *report)
{
    *report = (struct launch_report){};
    struct supervision supervision = {sigchld_fd, report, .pid = -1, .has_children = true};
    fp_error error;
    if (sandbox && sandbox_prepare(sandbox, launch, &error) != FP_OK)
        report_confinement_failure(report, &error);
    else
        supervision.pid = program_start(launch, descriptors, sandbox, report);
    struct stat stdin_info = {};
    fstat(descriptors->fds[0], &stdin_info);
    supervision.stdin_inode = stdin_info.st_ino;
    /* Stdin's writer must get EPIPE once the program closes it. The other descriptors stay open
     * until the report, which saves the server a wake-up for each end of file. */
    close(descriptors->fds[0]);
    if (supervision.pid > 0)
        supervise_program(&supervision, launch->should_linger);
    report->is_exiting = sandbox && !sandbox_clean_up(sandbox);
    send_report(report);
    for (int i = 1; i < descriptors->count + descriptors->has_cgroup; i++)
        close(descriptors->fds[i]);
}

/* On failure, fails the first launch and exits. */
static struct sandbox *apply_policy(struct launch *policy, uint64_t server_id)
{
    fp_error error;
    struct sandbox *sandbox = sandbox_new(policy, server_id, &error);
    if (sandbox)
        return sandbox;
    struct launch_report report;
    report_confinement_failure(&report, &error);
    report.is_exiting = true;
    struct launch_descriptors descriptors;
    if (launch_receive(CONTROL_FD, policy, &descriptors))
        send_report(&report);
    _exit(EXIT_FAILURE);
}

void supervisor_main(void)
{
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_NAME, SUPERVISOR_NAME);
    uint64_t server_id = process_tag_get_server_id(LOCK_FD);
    process_tag_set((struct process_tag){server_id, getpid(), false});
    sigset_t sigchld;
    sigemptyset(&sigchld);
    sigaddset(&sigchld, SIGCHLD);
    int sigchld_fd = signalfd(-1, &sigchld, SFD_CLOEXEC | SFD_NONBLOCK);
    struct launch_report *report =
        mmap(nullptr, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (sigchld_fd < 0 || report == MAP_FAILED || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        _exit(EXIT_FAILURE);

    struct launch launch = {};
    struct launch_descriptors descriptors;
    struct sandbox *sandbox = nullptr;
    while (!report->is_exiting && launch_receive(CONTROL_FD, &launch, &descriptors)) {
        if (launch.sandbox != SANDBOX_OFF && !sandbox) {
            close(descriptors.fds[0]);
            sandbox = apply_policy(&launch, server_id);
        } else {
            run_launch(&launch, &descriptors, sandbox, sigchld_fd, report);
        }
    }
    _exit(EXIT_SUCCESS);
}
