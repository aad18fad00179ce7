/* Runs the writer's transactions, retries them after a full disk or a corrupt page, and publishes
 * the store's size and health. For the writer only; every function blocks. */
#ifndef FARPOOL_STORAGE_SQLITE_TRANSACTION_H
#define FARPOOL_STORAGE_SQLITE_TRANSACTION_H

#include "storage/sqlite/store_internal.h"

/* Determines how much of the disk reserve a transaction may use. */
enum transaction_kind : uint8_t {
    TRANSACTION_ADMISSION, /* none; also refused if the database file is detached */
    TRANSACTION_UPDATE,    /* all but the part that is kept for deletions */
    TRANSACTION_DELETION,  /* all */
};

struct transaction {
    enum transaction_kind kind;
    /* Runs statements on store->writer, and may be called again after a rollback. */
    void (*execute)(struct sqlite_store *store, void *arg);
    void *arg;
    const struct commit_position *position; /* to store, or nullptr to keep the current one */
};

/* A failure changes nothing, and is logged. */
[[nodiscard]] fp_status transaction_run(struct sqlite_store *store,
                                        const struct transaction *transaction, fp_error *error);

/* Returns the store's size, including the changes of the open transaction. */
uint64_t transaction_get_size(struct sqlite_store *store);

/* The rest are called outside a transaction. */

/* Takes over checkpointing, allocates the disk reserve and publishes the size. Errors are sticky.
 */
void transaction_init(struct sqlite_store *store);

/* Copies the write-ahead log into the database and truncates it. Returns false on failure. */
bool transaction_truncate_wal(struct sqlite_store *store);

/* Clears `is_disk_full` and `is_failing` if their causes are gone. */
void transaction_probe_disk(struct sqlite_store *store);

/* Repairs the database and reloads the writer's state. Returns false if the repair failed now or
 * within REPAIR_RETRY_INTERVAL. */
constexpr fp_nanos REPAIR_RETRY_INTERVAL = 60 * FP_SECOND;
bool transaction_repair(struct sqlite_store *store);

#endif
