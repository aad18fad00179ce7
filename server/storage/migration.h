/* Upgrades a SQL schema by running the scripts that it has not had yet. It is independent of the
 * database, which it reaches through a driver. */
#ifndef FARPOOL_STORAGE_MIGRATION_H
#define FARPOOL_STORAGE_MIGRATION_H

#include <farpool/status.h>

/* Each function receives migration_plan.connection. */
struct migration_driver {
    /* Begins a transaction that excludes other migrations. */
    fp_status (*begin)(void *connection, fp_error *error);
    /* An empty database has version 0. */
    fp_status (*get_version)(void *connection, uint32_t *version, fp_error *error);
    /* Runs `script` and stores `version`. */
    fp_status (*apply)(void *connection, const char *script, uint32_t version, fp_error *error);
    fp_status (*commit)(void *connection, fp_error *error);
    void (*rollback)(void *connection);
};

struct migration_plan {
    const struct migration_driver *driver;
    void *connection;
    const char *store_name;     /* for messages */
    const char *const *scripts; /* scripts[N] upgrades version N to N + 1 */
    uint32_t script_count;      /* also the latest version */
};

/* Upgrades the schema to the latest version in one transaction, so a failure or a crash changes
 * nothing. FP_ESTATE if the schema is newer than that. Blocks. */
[[nodiscard]] fp_status migration_run(const struct migration_plan *plan, fp_error *error);

#endif
