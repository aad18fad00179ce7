/* Selects the implementation of task_store.h. No other file outside sqlite/ names one. */
#include "storage/sqlite/sqlite_store.h"

fp_status store_open(const struct store_settings *settings, struct store **store, fp_error *error)
{
    return sqlite_store_open(settings, store, error);
}
