/* The database's tables and their migrations. */
#ifndef FARPOOL_STORAGE_SQLITE_SCHEMA_H
#define FARPOOL_STORAGE_SQLITE_SCHEMA_H

#include "storage/sqlite/database.h"

constexpr uint64_t SCHEMA_PAGE_SIZE = 4096;

/* Sets `*is_empty` to whether the database has no tables. FP_ESTATE if it belongs to another
 * application. Changes nothing. */
[[nodiscard]] fp_status schema_identify(struct database *database, bool *is_empty, fp_error *error);

/* Configures the connection for writing, and creates or migrates the tables. A newer schema is
 * FP_ESTATE. */
[[nodiscard]] fp_status schema_migrate(struct database *database, bool is_empty, fp_error *error);

#endif
