#ifndef FARPOOL_SIMULATION_WORKLOAD_H
#define FARPOOL_SIMULATION_WORKLOAD_H

/* Draws a configuration and a sequence of calls and faults, and runs them. Then ends the faults,
 * and requires that every call is answered, every handle resolves and the server exits. */
void workload_run(void);

#endif
