/* An unsynced, memory-mapped record of the attempts that really started.
 *
 * The store's start records are written ahead, so after a crash they also cover tasks that never
 * began. This log survives the process but not the kernel, so it is trusted only under the boot id
 * that wrote it. It also counts the crashes that happened during in-process plugin functions.
 *
 * Thread-safe unless stated otherwise. Writing can page-fault, so the scheduler's lock is not
 * held, except for start_log_release_slot and during recovery. */
#ifndef FARPOOL_STORAGE_START_LOG_H
#define FARPOOL_STORAGE_START_LOG_H

#include <farpool/status.h>

struct start_log;

typedef uint32_t start_log_slot; /* 0 is none */

/* Opens or creates the log in `directory`, which the store has locked, and loads what the previous
 * process left. If the file cannot be allocated, the log is empty and records nothing. */
[[nodiscard]] fp_status start_log_open(const char *directory, struct start_log **result,
                                       fp_error *error);

/* No other call may be in progress. Accepts nullptr. */
void start_log_close(struct start_log *log);

/* Whether it is certain that no earlier process started the task under its stored start record. */
bool start_log_proves_not_started(const struct start_log *log, uint64_t task_id);

/* How many earlier processes ended abnormally in, or possibly because of, this task's function. */
unsigned start_log_get_crash_count(const struct start_log *log, uint64_t task_id);

/* For recovery: keeps the record that an earlier process may have started the task, in case this
 * one crashes before it commits the consequence. */
start_log_slot start_log_retain_start(struct start_log *log, uint64_t task_id);

/* Makes the log trusted by the next process. Call it after the last start_log_retain_start, and
 * before any function runs. */
void start_log_activate(struct start_log *log);

/* Records a start, before the function runs. */
start_log_slot start_log_record_start(struct start_log *log, uint64_t task_id);

/* Lets `*slot` be overwritten, once the store has the attempt's outcome, and sets it to 0. */
void start_log_release_slot(struct start_log *log, start_log_slot *slot);

/* Bracket, on one thread, a function that can crash the process and is rerun after a crash. */
start_log_slot start_log_enter_function(struct start_log *log, uint64_t task_id);
void start_log_leave_function(struct start_log *log, start_log_slot slot);

/* Installs handlers that attribute a fatal signal to the function that the faulting thread is in,
 * and then let the signal take its previous effect. Without them, or after SIGKILL, a crash counts
 * against every function in progress. Call it once, before any function runs. */
void start_log_install_signal_handlers(void);

#endif
