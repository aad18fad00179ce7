#include "storage/migration.h"

#include "log/log.h"
#include "text/escape.h"

#include <inttypes.h>

static fp_status apply_scripts(const struct migration_plan *plan, uint32_t version, fp_error *error)
{
    if (version > plan->script_count)
        return fp_error_set(error, FP_ESTATE,
                            "the store %s was written by a newer farpoold (schema version %" PRIu32
                            "; this one supports up to %" PRIu32 "); upgrade farpoold",
                            ESCAPED(plan->store_name), version, plan->script_count);
    fp_status status = FP_OK;
    for (; status == FP_OK && version < plan->script_count; version++)
        status = plan->driver->apply(plan->connection, plan->scripts[version], version + 1, error);
    return status;
}

fp_status migration_run(const struct migration_plan *plan, fp_error *error)
{
    const struct migration_driver *driver = plan->driver;
    uint32_t version = 0;
    fp_status status = driver->begin(plan->connection, error);
    if (status == FP_OK)
        status = driver->get_version(plan->connection, &version, error);
    if (status == FP_OK)
        status = apply_scripts(plan, version, error);
    if (status == FP_OK)
        status = driver->commit(plan->connection, error);
    if (status != FP_OK)
        driver->rollback(plan->connection);
    else if (version > 0 && version < plan->script_count)
        log_info("migrated the store", LOG_NUMBER("from_version", version),
                 LOG_NUMBER("to_version", plan->script_count));
    return status;
}
