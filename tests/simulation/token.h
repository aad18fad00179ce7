/* The one token that every simulated client uses. Its --max-running survives restarts. */
#ifndef FARPOOL_SIMULATION_TOKEN_H
#define FARPOOL_SIMULATION_TOKEN_H

#include "auth/keyring.h"

extern struct keyring_client simulated_token;

/* `max_running` may be QUOTA_UNLIMITED. No process may be running. */
void token_reset(int64_t max_running);

#endif
