/* Waiting for a 32-bit word to change. Thread-safe. */
#ifndef FARPOOL_RUNTIME_FUTEX_H
#define FARPOOL_RUNTIME_FUTEX_H

#include <stdint.h>

/* Blocks until `*word` differs from `value`. */
void word_wait_while_equal(_Atomic uint32_t *word, uint32_t value);

/* Wakes one thread that waits on `word`. Call it after changing `*word`. */
void word_wake_waiter(_Atomic uint32_t *word);

#endif
