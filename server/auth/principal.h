/* An authenticated client. Immutable, so thread-safe. */
#ifndef FARPOOL_AUTH_PRINCIPAL_H
#define FARPOOL_AUTH_PRINCIPAL_H

#include "protocol/messages.h"

#include <string.h>

struct principal {
    const char *name; /* of its token; the owner of the tasks that it submits */
    pb_role role;
};

/* An admin may access every task, and a caller only its own. */
static inline bool principal_may_access(const struct principal *principal, const char *owner)
{
    return principal->role == PB_ROLE(ADMIN) ||
           (principal->role == PB_ROLE(CALLER) && strcmp(principal->name, owner) == 0);
}

#endif
