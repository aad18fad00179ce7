#include "protocol/arena.h"

#include <stdlib.h>

constexpr size_t BASE_BUDGET = (size_t)64 << 20;
constexpr size_t BLOCK_SIZE = (size_t)32 << 10;
constexpr size_t ALIGNMENT = sizeof(uint64_t);

struct arena_block {
    struct arena_block *next;
    uint64_t bytes[];
};

static void *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = size <= arena->budget ? calloc(1, sizeof *block + size) : nullptr;
    if (!block)
        return nullptr;
    arena->budget -= size;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    if (size > (size_t)(arena->end - arena->next)) {
        if (size > BLOCK_SIZE / 4)
            return add_block(arena, size);
        uint8_t *block = add_block(arena, BLOCK_SIZE);
        if (!block)
            return nullptr;
        arena->next = block;
        arena->end = block + BLOCK_SIZE;
    }
    void *memory = arena->next;
    arena->next += size;
    return memory;
}

static void *allocate_for_protobuf(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void skip_free(void *, void *)
{
}

void arena_init(struct arena *arena, size_t packed_size)
{
    *arena = (struct arena){
        .next = arena->inline_block,
        .end = arena->inline_block + sizeof arena->inline_block,
        .budget = BASE_BUDGET + 2 * packed_size,
    };
}

ProtobufCMessage *arena_add(struct arena *arena, const ProtobufCMessageDescriptor *type,
                            fp_bytes packed)
{
    ProtobufCAllocator allocator = {allocate_for_protobuf, skip_free, arena};
    return protobuf_c_message_unpack(type, &allocator, packed.len, packed.data);
}

ProtobufCMessage *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type,
                               fp_bytes packed)
{
    arena_init(arena, packed.len);
    return arena_add(arena, type, packed);
}

void arena_fini(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    arena->blocks = nullptr;
}
