/* A bounded queue of lines and the thread that writes them to stderr, so that a blocked stderr
 * blocks no caller. The thread starts with the first line, has every signal blocked, and sleeps
 * with no timer while the queue is empty. Thread-safe; the lock is a leaf. */
#ifndef FARPOOL_LOG_LOG_QUEUE_H
#define FARPOOL_LOG_LOG_QUEUE_H

#include <stdint.h>

/* Returns a line to free that reports `dropped_count`, or nullptr. */
typedef char *log_drop_formatter(uint64_t dropped_count);

/* Copies `line`, or counts it as dropped if the queue is full. Never blocks on stderr, unless the
 * thread cannot be created. */
void log_queue_push(const char *line, log_drop_formatter *format_drop_report);

/* Implements log_flush. */
void log_queue_flush(void);

#endif
