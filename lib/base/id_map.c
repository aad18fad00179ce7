#include "base/id_map.h"

#include <assert.h>
#include <stdlib.h>

constexpr size_t MIN_BUCKET_COUNT = 16;

static struct id_entry **get_bucket(struct id_map *map, size_t index)
{
    return map->buckets ? &map->buckets[index] : &map->first;
}

/* Consecutive ids map to consecutive buckets; hashing the high bits distributes strided ids. */
static struct id_entry **find_bucket(struct id_map *map, uint64_t id)
{
    uint64_t high_bits_hash = ((id >> 6) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    return get_bucket(map, (id + high_bits_hash) & map->mask);
}

static void link_entry(struct id_entry *entry, void *map)
{
    struct id_entry **bucket = find_bucket(map, entry->id);
    entry->next = *bucket;
    *bucket = entry;
}

static void grow_map(struct id_map *map)
{
    size_t buckets = map->buckets ? 2 * (map->mask + 1) : MIN_BUCKET_COUNT;
    struct id_map grown = {.mask = buckets - 1, .count = map->count};
    grown.buckets = calloc(buckets, sizeof *grown.buckets);
    if (!grown.buckets)
        return;
    id_map_for_each(map, link_entry, &grown);
    free(map->buckets);
    *map = grown;
}

void id_map_add(struct id_map *map, struct id_entry *entry)
{
    if (map->count++ > map->mask + 2)
        grow_map(map);
    link_entry(entry, map);
}

struct id_entry *id_map_find(struct id_map *map, uint64_t id)
{
    struct id_entry *entry = *find_bucket(map, id);
    while (entry && entry->id != id)
        entry = entry->next;
    return entry;
}

void id_map_remove(struct id_map *map, struct id_entry *entry)
{
    struct id_entry **link = find_bucket(map, entry->id);
    while (*link != entry) {
        assert(*link);
        link = &(*link)->next;
    }
    *link = entry->next;
    map->count--;
}

void id_map_for_each(struct id_map *map, void (*visit)(struct id_entry *entry, void *arg),
                     void *arg)
{
    for (size_t i = 0; i <= map->mask; i++) {
        for (struct id_entry *entry = *get_bucket(map, i), *next; entry; entry = next) {
            next = entry->next;
            visit(entry, arg);
        }
    }
}

void id_map_fini(struct id_map *map)
{
    free(map->buckets);
    *map = (struct id_map){0};
}
