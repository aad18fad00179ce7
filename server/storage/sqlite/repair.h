/* Rebuilds a database that has corrupt pages, which would otherwise fail every write to their
 * B-trees. The readable tasks are inserted into a temporary database, which regenerates the
 * indexes, and that is copied over the original in one transaction. An unreadable task stays in the
 * bitmap index without a row, and is reported as damaged. */
#ifndef FARPOOL_STORAGE_SQLITE_REPAIR_H
#define FARPOOL_STORAGE_SQLITE_REPAIR_H

#include "storage/sqlite/database.h"

/* Call it outside a transaction. It blocks for a time proportional to the database's size, and
 * needs twice that size of free disk; other connections can read meanwhile. A failure changes
 * nothing. */
[[nodiscard]] fp_status repair_database(struct database *database, fp_error *error);

#endif
