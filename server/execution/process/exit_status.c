#include "execution/process/exit_status.h"

#include "execution/process/thread_limit.h"
#include "text/escape.h"
#include "text/quantity.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

constexpr int EXIT_CANNOT_EXECUTE = 126;
constexpr int EXIT_NOT_FOUND = 127;

[[gnu::format(printf, 2, 3)]] static struct exit_status format_status(struct exit_status status,
                                                                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status.text, sizeof status.text, format, arguments);
    va_end(arguments);
    return status;
}

static struct exit_status convert_wait_status(int wait_status)
{
    if (WIFEXITED(wait_status)) {
        int code = WEXITSTATUS(wait_status);
        return format_status(
            (struct exit_status){code ? PB_REASON(EXIT_CODE) : PB_REASON(NONE), .exit_code = code},
            "exited with code %d", code);
    }
    struct exit_status status = {PB_REASON(SIGNAL), .signal = WTERMSIG(wait_status)};
    const char *name = sigabbrev_np(status.signal);
    return name ? format_status(status, "was killed by SIG%s (signal %d)", name, status.signal)
                : format_status(status, "was killed by signal %d", status.signal);
}

static struct exit_status convert_violation(const struct resource_usage *usage)
{
    struct exit_status status = {.reason = PB_REASON(OUT_OF_MEMORY)};
    char limit[QUANTITY_TEXT_SIZE];
    size_format(usage->violated_limit, limit);
    if (usage->violation == VIOLATION_MEMORY)
        return format_status(status, "was killed for exceeding its memory limit of %s", limit);
    if (usage->violation == VIOLATION_CONTAINER_MEMORY)
        return format_status(status,
                             "was killed as the largest task when the server's container was near "
                             "its memory limit of %s",
                             limit);
    status.reason = PB_REASON(ERROR);
    return format_status(status, "exceeded max-processes, its limit of %ju processes and threads",
                         (uintmax_t)usage->violated_limit);
}

static const char *get_last_directory(const struct launch *launch)
{
    const char *last = "";
    for (char *path = nullptr; (path = launch_get_next(launch, LAUNCH_DIRECTORY, path));)
        last = path;
    return last;
}

struct exit_status exit_status_from_report(const struct launch_report *report,
                                           const struct launch *launch)
{
    struct exit_status not_started = {PB_REASON(ERROR), .exit_code = EXIT_CANNOT_EXECUTE};
    const char *cause = strerror(report->error_number);
    char limit[128];
    if (report->usage.violation)
        return convert_violation(&report->usage);
    switch (report->result) {
    case LAUNCH_STARTED:
        return convert_wait_status(report->wait_status);
    case LAUNCH_SPAWN_FAILED:
        if (report->error_number == EAGAIN)
            return format_status(
                not_started,
                "could not be started: the server's threads and processes have reached %s",
                thread_limit_describe(limit, sizeof limit));
        return format_status(not_started, "could not be started: %s (on the server)", cause);
    case LAUNCH_CHDIR_FAILED:
        return format_status(not_started, "could not be started in '%s' on the server: %s",
                             ESCAPED(get_last_directory(launch)), cause);
    case LAUNCH_EXEC_FAILED:
        if (report->error_number != ENOENT)
            return format_status(not_started, "could not be executed: %s", cause);
        not_started.exit_code = EXIT_NOT_FOUND;
        return format_status(not_started,
                             "was not found on the server, or its #! interpreter was not");
    case LAUNCH_CONFINEMENT_FAILED:
        return format_status(not_started,
                             "was not started, since the server cannot enforce its %s: %s",
                             launch->sandbox ? "sandbox" : "limits",
                             *report->error_message ? report->error_message : cause);
    case LAUNCH_SUPERVISOR_DIED:
        break;
    }
    return format_status((struct exit_status){.reason = PB_REASON(ERROR)},
                         "was killed because its supervisor died");
}
