/* User-visible names of states, reasons and roles. Thread-safe.
 *
 * A name is a static string, "unknown" for a value out of range. Parsers ignore letter case, accept
 * '-' for '_', and fail with an FP_EINVAL message that lists the choices. */
#ifndef FARPOOL_PROTOCOL_ENUM_NAMES_H
#define FARPOOL_PROTOCOL_ENUM_NAMES_H

#include "protocol/messages.h"

/* scheduled, queued, running, cancelling, succeeded, failed, cancelled, timed_out or lost. */
const char *state_get_name(pb_state state);
[[nodiscard]] fp_status state_parse(const char *text, pb_state *state, fp_error *error);

/* requested, discarded, evicted, drained, dependency_failed, interrupted, error, exit_code, signal,
 * timeout, server_stopped or out_of_memory; "" for REASON_NONE. */
const char *reason_get_name(pb_reason reason);
[[nodiscard]] fp_status reason_parse(const char *text, pb_reason *reason, fp_error *error);

/* viewer, caller or admin. */
const char *role_get_name(pb_role role);
[[nodiscard]] fp_status role_parse(const char *text, pb_role *role, fp_error *error);

/* Finds `text` among `count` choices, skipping nullptr elements. `kind` is the noun used in the
 * error message. */
[[nodiscard]] fp_status choice_parse(const char *text, const char *kind, const char *const *choices,
                                     size_t count, size_t *index, fp_error *error);

#endif
