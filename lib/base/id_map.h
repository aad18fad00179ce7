/* An intrusive hash table for mostly consecutive ids, such as those of calls and tasks. It uses 24
 * bytes per entry (uthash uses 64), and consecutive ids share cache lines. Not thread-safe. */
#ifndef FARPOOL_BASE_ID_MAP_H
#define FARPOOL_BASE_ID_MAP_H

#include "base/container_of.h"

#include <stddef.h>
#include <stdint.h>

struct id_entry {
    uint64_t id;
    struct id_entry *next;
};

/* Zero-initialized, it is empty. */
struct id_map {
    struct id_entry **buckets; /* nullptr while `first` is the only bucket */
    struct id_entry *first;
    size_t mask;
    size_t count;
};

/* Cannot fail: if the table cannot grow, its chains get longer. Duplicate ids are allowed. */
void id_map_add(struct id_map *map, struct id_entry *entry);
struct id_entry *id_map_find(struct id_map *map, uint64_t id);
/* `entry` must be in the map. */
void id_map_remove(struct id_map *map, struct id_entry *entry);

/* Visits the entries in unspecified order. `visit` may remove only `entry`. */
void id_map_for_each(struct id_map *map, void (*visit)(struct id_entry *entry, void *arg),
                     void *arg);

/* Frees the buckets, not the entries. */
void id_map_fini(struct id_map *map);

#endif
