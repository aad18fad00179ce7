/* A task store in memory, which survives the simulated server. It checks the contract of
 * task_store.h, and injects slow and failed commits, a full disk, expiry and eviction. */
#ifndef FARPOOL_SIMULATION_MEMORY_STORE_H
#define FARPOOL_SIMULATION_MEMORY_STORE_H

#include "storage/task_store.h"

struct store_faults {
    fp_nanos max_latency;      /* of a commit or a read */
    unsigned failure_percent;  /* of commits */
    unsigned deletion_percent; /* of maintenance steps, which then expire or evict a task */
    bool is_full;              /* commits still work */
};

/* May be changed at any time. */
extern struct store_faults store_faults;

/* Empties the store and its backup, and clears `store_faults`. */
void memory_store_reset(void);

void memory_store_back_up(void);

/* While the store is not open. With `is_detected`, the next server is told that commits were lost,
 * as after the truncation of the write-ahead log. */
void memory_store_restore(bool is_detected);

#endif
