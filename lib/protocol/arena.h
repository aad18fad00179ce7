/* Arena allocator for one unpacked protobuf message. Not thread-safe.
 *
 * protobuf-c can allocate fifty times its input size, so the arena has a limit. Its error paths
 * read uninitialized fields, so the arena is zeroed. */
#ifndef FARPOOL_PROTOCOL_ARENA_H
#define FARPOOL_PROTOCOL_ARENA_H

#include <farpool/status.h>
#include <protobuf-c/protobuf-c.h>

struct arena {
    struct arena_block *blocks;
    uint8_t *next, *end;
    size_t budget;
    alignas(void *) uint8_t inline_block[2048]; /* avoids malloc for a single small call */
};

/* Initializes `arena` and unpacks into it. Returns nullptr if the message is malformed, if it needs
 * more than 64 MiB plus twice its packed size, or if allocation fails. Call arena_fini in either
 * case. */
ProtobufCMessage *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type,
                               fp_bytes packed);

/* The steps of arena_unpack, to unpack a message of `packed_size` bytes in parts. */
void arena_init(struct arena *arena, size_t packed_size);
void *arena_allocate(struct arena *arena, size_t size);
ProtobufCMessage *arena_add(struct arena *arena, const ProtobufCMessageDescriptor *type,
                            fp_bytes packed);

void arena_fini(struct arena *arena);

#endif
