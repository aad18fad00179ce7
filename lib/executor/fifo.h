/* A FIFO queue stored in chunks, so that most pushes do not allocate. A task uses one cell; a job
 * without a task is stored by value in WORK_CELLS cells. Removing a task leaves a tombstone, and a
 * chunk is recycled when it has no job. Zero-initialized, it is empty. Not thread-safe. */
#ifndef FARPOOL_EXECUTOR_FIFO_H
#define FARPOOL_EXECUTOR_FIFO_H

#include "executor/task.h"

union cell {
    struct pool_task *task; /* nullptr for a tombstone */
    fp_run_fn *run;         /* a job without a task: this cell and the next three */
    void *arg;
    void (*release)(void *arg, const fp_outcome *outcome);
    void (*destroy_value)(void *value);
};

constexpr unsigned CHUNK_CELLS = 256;
constexpr unsigned WORK_CELLS = 4;

static_assert(CHUNK_CELLS - 1 <= UINT8_MAX, "pool_task.cell must hold any cell index");

struct fifo_chunk {
    struct pool_link link;
    unsigned head; /* index of the first cell not yet popped */
    unsigned tail; /* index of the first unused cell */
    unsigned job_count;
    uint8_t task_cells[CHUNK_CELLS / 8]; /* bitmap of the cells that hold a task */
    union cell cells[CHUNK_CELLS];
};

struct fifo {
    struct pool_list chunks;
    size_t count;
    struct pool_list free_chunks; /* empty chunks, kept for reuse */
};

/* Returns nullptr if out of memory. */
struct fifo_chunk *fpx_fifo_add_chunk(struct fifo *fifo);
void fpx_fifo_recycle_chunk(struct fifo *fifo, struct fifo_chunk *chunk);

/* Appends a job of `cells` cells, for the caller to fill. Returns nullptr if out of memory. */
static inline union cell *fpx_fifo_extend(struct fifo *fifo, unsigned cells)
{
    struct fifo_chunk *chunk = list_get_last(&fifo->chunks);
    if (!chunk || chunk->tail > CHUNK_CELLS - cells)
        chunk = fpx_fifo_add_chunk(fifo);
    if (!chunk)
        return nullptr;
    chunk->job_count++;
    fifo->count++;
    chunk->tail += cells;
    return &chunk->cells[chunk->tail - cells];
}

/* Appends a job without a task. Returns FP_OK or FP_ENOMEM. */
static inline fp_status fpx_fifo_push_work(struct fifo *fifo, struct work work)
{
    union cell *cells = fpx_fifo_extend(fifo, WORK_CELLS);
    if (!cells)
        return FP_ENOMEM;
    cells[0].run = work.run;
    cells[1].arg = work.arg;
    cells[2].release = work.release;
    cells[3].destroy_value = work.destroy_value;
    return FP_OK;
}

static inline void fpx_fifo_release_entry(struct fifo *fifo, struct fifo_chunk *chunk)
{
    fifo->count--;
    if (--chunk->job_count == 0)
        fpx_fifo_recycle_chunk(fifo, chunk);
}

/* The queue must not be empty. */
static inline void fpx_fifo_pop(struct fifo *fifo, struct work *work)
{
    struct fifo_chunk *chunk = list_get_first(&fifo->chunks);
    unsigned head = chunk->head;
    while (!chunk->cells[head].task)
        head++;
    const union cell *cells = &chunk->cells[head];
    if (chunk->task_cells[head / 8] & 1U << head % 8) {
        *work = fpx_work_from_task(cells->task);
        chunk->head = head + 1;
    } else {
        *work = (struct work){cells[0].run, cells[1].arg, cells[2].release, cells[3].destroy_value};
        chunk->head = head + WORK_CELLS;
    }
    fpx_fifo_release_entry(fifo, chunk);
}

/* FP_OK or FP_ENOMEM. */
fp_status fpx_fifo_push_task(struct fifo *fifo, struct pool_task *task);

void fpx_fifo_remove(struct fifo *fifo, struct pool_task *task);

static inline bool fpx_fifo_should_trim(const struct fifo *fifo)
{
    return list_get_first(&fifo->free_chunks) != list_get_last(&fifo->free_chunks);
}

/* Frees `free_chunks`. An empty queue owns no other memory. */
void fpx_fifo_trim(struct fifo *fifo);

#endif
