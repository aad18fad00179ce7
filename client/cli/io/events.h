/* Waiting for wake-ups from the library's threads, stdin and signals.
 *
 * Signal dispositions are process-wide, so this module's state is global. */
#ifndef FARPOOL_CLI_EVENTS_H
#define FARPOOL_CLI_EVENTS_H

#include <farpool/status.h>

/* Timeout for library calls, which a signal does not interrupt. */
static constexpr fp_nanos SIGNAL_CHECK_PERIOD = 50 * FP_MILLISECOND;

/* Installs handlers for SIGINT, SIGQUIT, SIGTERM and SIGHUP, unless they are ignored, as under
 * nohup, and ignores SIGPIPE. The first signal is only recorded; a second one other than SIGHUP
 * terminates the process. Call it before events_wake and events_wait. */
[[nodiscard]] fp_status events_init(fp_error *error);

/* Returns the first signal caught, or 0. */
int events_get_signal(void);

/* If a signal was caught, terminates the process with it. A shell stops its script or loop only if
 * the child died of the signal; an exit code of 130 would let it continue. */
void events_raise_caught_signal(void);

/* While `is_fatal`, the first signal terminates the process too. For a library call that has no
 * timeout, when there is no task to cancel. */
void events_set_signals_fatal(bool is_fatal);

/* Ends the current or the next events_wait. Thread-safe and async-signal-safe. */
void events_wake(void);

/* Waits for a wake-up, a signal, the monotonic `deadline` or, if `watch_stdin`, input. Returns
 * whether stdin is readable. May return spuriously. Only one thread may call it. */
bool events_wait(bool watch_stdin, fp_nanos deadline);

#endif
