#include "executor/fifo.h"

#include <stdlib.h>
#include <string.h>

/* A chunk was usually last written by another core. Prefetching all of it avoids a cache miss for
 * every second job while the pool is locked. */
static void prefetch_chunk(const struct fifo_chunk *chunk)
{
    for (const char *line = (const char *)chunk; line < (const char *)(chunk + 1);
         line += FPX_CACHE_LINE) {
#ifdef __x86_64__
        __asm__ volatile("prefetchw %0" : : "m"(*line)); /* the builtin emits a read prefetch */
#else
        __builtin_prefetch(line, 1);
#endif
    }
}

struct fifo_chunk *fpx_fifo_add_chunk(struct fifo *fifo)
{
    struct fifo_chunk *chunk = list_get_last(&fifo->free_chunks);
    if (chunk)
        list_remove(&fifo->free_chunks, &chunk->link);
    else
        chunk = malloc(sizeof *chunk);
    if (!chunk)
        return nullptr;
    if (fifo->count > 0)
        prefetch_chunk(chunk);
    chunk->head = chunk->tail = chunk->job_count = 0;
    memset(chunk->task_cells, 0, sizeof chunk->task_cells);
    list_append(&fifo->chunks, &chunk->link);
    return chunk;
}

void fpx_fifo_recycle_chunk(struct fifo *fifo, struct fifo_chunk *chunk)
{
    list_remove(&fifo->chunks, &chunk->link);
    list_append(&fifo->free_chunks, &chunk->link);
    if (fifo->count > 0)
        prefetch_chunk(list_get_first(&fifo->chunks));
}

fp_status fpx_fifo_push_task(struct fifo *fifo, struct pool_task *task)
{
    union cell *cell = fpx_fifo_extend(fifo, 1);
    if (!cell)
        return FP_ENOMEM;
    cell->task = task;
    task->chunk = list_get_last(&fifo->chunks);
    task->cell = (uint8_t)(cell - task->chunk->cells);
    task->chunk->task_cells[task->cell / 8] |= 1U << task->cell % 8;
    return FP_OK;
}

void fpx_fifo_remove(struct fifo *fifo, struct pool_task *task)
{
    task->chunk->cells[task->cell].task = nullptr;
    fpx_fifo_release_entry(fifo, task->chunk);
}

void fpx_fifo_trim(struct fifo *fifo)
{
    for (struct fifo_chunk *chunk; (chunk = list_pop_first(&fifo->free_chunks));)
        free(chunk);
}
