#include "io/events.h"

#include "base/array.h"
#include "io/diagnostics.h"

#include <farpool/executor.h>

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Signals within this interval count as one: timeout(1) signals both its child and its group. */
static constexpr fp_nanos DUPLICATE_SIGNAL_INTERVAL = 100 * FP_MILLISECOND;

static int wake_fd = -1;
static atomic_bool wake_pending; /* avoids a system call for every wake-up but the first */
static atomic_bool signals_are_fatal;
static atomic_int first_signal;
static _Atomic fp_nanos first_signal_time;

void events_wake(void)
{
    if (!atomic_exchange(&wake_pending, true))
        eventfd_write(wake_fd, 1);
}

/* Terminates the process with the signal's default action. Async-signal-safe. */
[[noreturn]] static void raise_fatal_signal(int signal_number)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal_number);
    signal(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    raise(signal_number);
    _exit(EXIT_SIGNAL_BASE + signal_number); /* process 1 of a container ignores the signal */
}

void events_raise_caught_signal(void)
{
    if (first_signal != 0)
        raise_fatal_signal(first_signal);
}

static void handle_signal(int signal_number)
{
    int saved_errno = errno;
    if (first_signal == 0 && !signals_are_fatal) {
        first_signal_time = fp_now();
        first_signal = signal_number;
    } else if (signals_are_fatal || (signal_number != SIGHUP &&
                                     fp_now() - first_signal_time > DUPLICATE_SIGNAL_INTERVAL)) {
        raise_fatal_signal(signal_number);
    }
    events_wake();
    errno = saved_errno;
}

fp_status events_init(fp_error *error)
{
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return fp_error_set(error, FP_EIO, "cannot create an eventfd: %s", strerror(errno));

    static const int caught_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    /* No SA_RESTART: a signal must interrupt a write to a stalled reader. */
    struct sigaction action = {.sa_handler = handle_signal};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < ARRAY_LENGTH(caught_signals); i++) {
        struct sigaction previous;
        if (sigaction(caught_signals[i], nullptr, &previous) == 0 && previous.sa_handler != SIG_IGN)
            sigaction(caught_signals[i], &action, nullptr);
    }
    signal(SIGPIPE, SIG_IGN);
    return FP_OK;
}

int events_get_signal(void)
{
    return first_signal;
}

void events_set_signals_fatal(bool is_fatal)
{
    signals_are_fatal = is_fatal;
}

bool events_wait(bool watch_stdin, fp_nanos deadline)
{
    assert(wake_fd >= 0);
    struct pollfd descriptors[] = {
        {.fd = wake_fd, .events = POLLIN},
        {.fd = watch_stdin ? STDIN_FILENO : -1, .events = POLLIN},
    };
    fp_nanos remaining = fp_remaining(deadline);
    struct timespec timeout = {remaining / FP_SECOND, remaining % FP_SECOND};
    if (ppoll(descriptors, 2, remaining == FP_FOREVER ? nullptr : &timeout, nullptr) <= 0)
        return false;

    if (descriptors[0].revents) {
        eventfd_t count;
        eventfd_read(wake_fd, &count);
        /* An exchange, to synchronize with every events_wake that found the flag set. */
        atomic_exchange(&wake_pending, false);
    }
    return descriptors[1].revents != 0;
}
