/* Selects this process's role: server, supervisor, plugin host, or a container's init. */
#include "execution/function_registry.h"
#include "execution/plugin/plugin_host.h"
#include "execution/process/supervisor.h"
#include "execution/process/supervisor_main.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int EXIT_SIGNAL_BASE = 128;

[[noreturn]] static void reap_and_forward_signals(pid_t server, const sigset_t *signals)
{
    for (;;) {
        siginfo_t received;
        int signal = sigwaitinfo(signals, &received);
        /* A signal from the kernel, such as a terminal's Ctrl-C, has reached the server already. */
        if (signal > 0 && signal != SIGCHLD && received.si_code != SI_KERNEL)
            kill(server, signal);
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == server)
                _exit(WIFEXITED(status) ? WEXITSTATUS(status)
                                        : EXIT_SIGNAL_BASE + WTERMSIG(status));
    }
}

/* PID 1 inherits every orphan in its container, and the kernel drops the signals that it does not
 * handle. With the server as its child, no wait for an orphan can take the status of a process that
 * the server or a plugin is waiting for. */
static void fork_from_init(void)
{
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    sigprocmask(SIG_SETMASK, &all_signals, &previous_mask);
    pid_t server = fork();
    if (server < 0) {
        perror("farpoold: cannot start the server's process");
        _exit(EXIT_FAILURE);
    }
    if (server > 0)
        reap_and_forward_signals(server, &all_signals);
    sigprocmask(SIG_SETMASK, &previous_mask, nullptr);
}

/* Otherwise a socket or the store could become descriptor 2 and receive the log. */
static void open_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

void execution_run_entry_point(int argc, char **argv)
{
    if (argc == 1 && strcmp(argv[0], SUPERVISOR_NAME) == 0)
        supervisor_main();
    if (argc == 3 && strcmp(argv[1], PLUGIN_HOST_SERVE) == 0)
        exit(plugin_host_serve(argv[2]));
    if (argc == 3 && strcmp(argv[1], PLUGIN_HOST_LIST) == 0)
        exit(plugin_host_list(argv[2]));

    open_standard_descriptors();
    supervisor_record_descriptor_limit();

    signal(SIGCHLD, SIG_DFL); /* SIG_IGN would reap children and free their pids */
    if (getpid() == 1)
        fork_from_init();
}
