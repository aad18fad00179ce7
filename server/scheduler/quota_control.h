/* Changes to a token's quotas, their effects on its tasks, and reports of its use. Lock held. */
#ifndef FARPOOL_SCHEDULER_QUOTA_CONTROL_H
#define FARPOOL_SCHEDULER_QUOTA_CONTROL_H

#include "scheduler/admission.h"

/* See the scheduler_ functions of the same names. */
[[nodiscard]] bool quota_control_set_quotas(struct admission *admission, const char *name,
                                            const struct quotas *quotas);
[[nodiscard]] bool quota_control_cancel_owner(struct admission *admission, const char *name,
                                              uint64_t *cancelled_count);
struct owner_usage quota_control_get_usage(const struct admission *admission, const char *name);
[[nodiscard]] bool quota_control_snapshot_usage(const struct admission *admission,
                                                struct usage_snapshot *snapshot);

#endif
