#include "token.h"

#include "history.h"
#include "model.h"
#include "wrap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct keyring_client simulated_token = {.name = "simulated", .role = PB_ROLE(ADMIN)};

void token_reset(int64_t max_running)
{
    simulated_token.quotas = QUOTAS_UNLIMITED;
    simulated_token.quotas.max_running = max_running;
    TRACE("--max-running is %" PRId64, max_running);
}

WRAP(fp_status, keyring_list, struct keyring *, struct keyring_client **clients, size_t *count)
{
    model.max_running = simulated_token.quotas.max_running; /* only a starting server calls it */
    *clients = malloc(sizeof **clients);
    **clients = simulated_token;
    *count = 1;
    return FP_OK;
}

WRAP(bool, keyring_find, struct keyring *, const uint8_t[KEY_SIZE], struct keyring_client *client)
{
    *client = simulated_token;
    return true;
}

WRAP(bool, keyring_find_by_name, struct keyring *, const char *, struct keyring_client *client)
{
    *client = simulated_token;
    return true;
}

WRAP(fp_status, keyring_update, struct keyring *, const char *, const pb_quotas *changes,
     fp_error *error)
{
    TRACE("  --max-running becomes %" PRId64, changes->max_running);
    model.max_running = MAX(model.max_running, changes->max_running);
    return quotas_apply(&simulated_token.quotas, changes, error);
}
