/* What the simulated server finds outside its store: functions, the start log's file and the log.
 */
#ifndef FARPOOL_SIMULATION_MACHINE_H
#define FARPOOL_SIMULATION_MACHINE_H

#include <farpool/status.h>

struct function_behavior {
    fp_nanos max_duration;
    unsigned failure_percent;
};

/* Applies to both functions, and may be changed at any time. */
extern struct function_behavior function_behavior;

/* Deletes the start log. */
void machine_reset(void);

/* Changes the boot id, and loses some of the start log's contents. No process may be running. */
void machine_reboot(void);

#endif
