#ifndef FARPOOL_BASE_CONTAINER_OF_H
#define FARPOOL_BASE_CONTAINER_OF_H

#include <stddef.h>

/* The `type` whose `member` is at `pointer`. */
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

#endif
