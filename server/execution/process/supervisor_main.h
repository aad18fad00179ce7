/* A supervisor: a small process that runs one program at a time and outlives its descendants. */
#ifndef FARPOOL_EXECUTION_PROCESS_SUPERVISOR_MAIN_H
#define FARPOOL_EXECUTION_PROCESS_SUPERVISOR_MAIN_H

static constexpr char SUPERVISOR_NAME[] = "fp-supervisor"; /* its argv[0] */

/* Descriptor 0 is the socket of launch.h, and 1 is the locked file STATE/children.lock. The process
 * must lead a session, with every signal blocked and none ignored. */
[[noreturn]] void supervisor_main(void);

#endif
