#include "heap.h"

#include "fiber.h"
#include "history.h"
#include "wrap.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_BLOCKS = 8192;

static void *blocks[MAX_BLOCKS];
static size_t block_count;

static void *track_block(void *block)
{
    CHECK(block_count < MAX_BLOCKS, "the server has more than %zu heap blocks", MAX_BLOCKS);
    if (block && fiber_get_current())
        blocks[block_count++] = block;
    return block;
}

/* Most blocks are short-lived, so the search starts with the newest. */
static void untrack_block(const void *block)
{
    for (size_t i = block ? block_count : 0; i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
    }
}

WRAP(void *, malloc, size_t size)
{
    return track_block(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return track_block(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return track_block(__real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, void *block, size_t size)
{
    untrack_block(block);
    return track_block(__real_realloc(block, size));
}

WRAP(char *, strdup, const char *string)
{
    return track_block(__real_strdup(string));
}

WRAP(int, vasprintf, char **result, const char *format, va_list arguments)
{
    int len = __real_vasprintf(result, format, arguments);
    if (len >= 0)
        track_block(*result);
    return len;
}

WRAP(int, asprintf, char **result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments);
    int len = __wrap_vasprintf(result, format, arguments);
    va_end(arguments);
    return len;
}

WRAP(void, free, void *block)
{
    untrack_block(block);
    __real_free(block);
}

size_t heap_free_all(void)
{
    size_t count = block_count;
    while (block_count > 0)
        __real_free(blocks[--block_count]);
    return count;
}
