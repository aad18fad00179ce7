/* The simulated farpoold process. Not from a fiber. */
#ifndef FARPOOL_SIMULATION_PROCESS_H
#define FARPOOL_SIMULATION_PROCESS_H

#include "config/config.h"

/* `config` must outlive the process. */
void process_start(const struct config *config);

/* Runs its threads, if it is running, until the clock reaches `deadline` or it exits. */
void process_run_until(fp_nanos deadline);

bool process_is_running(void);

/* Sends SIGTERM. */
void process_terminate(void);

/* Sends SIGKILL. */
void process_kill(void);

#endif
