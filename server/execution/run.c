#include "execution/run.h"

#include "text/escape.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static_assert((int)SANDBOX_STANDARD == (int)PB_SANDBOX(STANDARD) &&
              (int)SANDBOX_STRICT == (int)PB_SANDBOX(STRICT));

enum sandbox_level run_get_sandbox(const struct run *run)
{
    enum sandbox_level configured = run->function ? run->function->policy.sandbox : SANDBOX_OFF;
    enum sandbox_level requested =
        run->options ? (enum sandbox_level)run->options->sandbox : SANDBOX_OFF;
    return requested > configured ? requested : configured;
}

void run_fail(struct run *run, pb_reason reason, const char *format, ...)
{
    if (run->outcome.reason != PB_REASON(NONE))
        return;
    char raw[RUN_MESSAGE_SIZE], escaped[RUN_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    run->outcome.reason = reason;
    run->outcome.message = strdup(escape_string(raw, escaped, sizeof escaped));
}

void run_set_progress(struct run *run, double fraction)
{
    double clamped = fraction > 1 ? 1 : fraction > 0 ? fraction : 0;
    atomic_store_explicit(&run->progress, (float)clamped, memory_order_relaxed);
}
