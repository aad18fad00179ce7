/* Tracks the memory that fibers allocate, so that a crash can free it and an exit can check it. */
#ifndef FARPOOL_SIMULATION_HEAP_H
#define FARPOOL_SIMULATION_HEAP_H

#include <stddef.h>

/* Frees every block that the server has allocated and not freed, and returns their number. */
size_t heap_free_all(void);

#endif
