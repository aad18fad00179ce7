/* The interface to durable storage of tasks and pools. A store persists and looks up; it does not
 * schedule, and it has no threads.
 *
 * One thread at a time, the writer, calls the functions under "Writer". Those under "Readers" are
 * thread-safe and may block on a disk read, but never on a sync. They see a commit only after it is
 * durable, and always after store_commit has returned.
 *
 * Besides the errors that it names, a function may fail with FP_EIO or FP_ENOMEM. Times are
 * microseconds since the Unix epoch, or 0 if unset. */
#ifndef FARPOOL_STORAGE_TASK_STORE_H
#define FARPOOL_STORAGE_TASK_STORE_H

#include "protocol/messages.h"

/* A longer input is stored out of line, and read only by store_load_input. */
constexpr size_t STORE_INLINE_INPUT = 1024;

/* What a task counts towards its owner's size, besides its spec and its input or output. */
constexpr uint64_t STORE_TASK_OVERHEAD = 128;

/* The byte between the scope and the name in store_task.key. */
constexpr char STORE_KEY_SEPARATOR = '=';
constexpr char STORE_REQUEST_ID_SEPARATOR = '#';

/* A request id deduplicates while its task is stored, and for at least this much of the server's
 * running time after the task is deleted. */
constexpr fp_nanos STORE_REQUEST_ID_WINDOW = 3600 * FP_SECOND;

struct store_settings {
    const char *directory; /* created if it is missing */
    uint64_t max_size;     /* of the database's contents and the spool files together */
    fp_nanos retention;    /* how long a task is kept after it finishes */
};

/* A task's output or log: inline `bytes`, or a synced spool file with `spooled_length` bytes. */
struct store_stream {
    fp_bytes bytes;
    uint64_t spooled_length;
};

/* The mutable part of a task. An update replaces all of it. */
struct store_status {
    pb_state state;
    pb_state result_state; /* of the latest finished attempt or run, while `state` is not final */
    pb_reason reason;
    bool may_have_started;
    bool consumed_stdin;
    bool stdin_ended; /* live stdin was closed without data */
    int32_t exit_code;
    int32_t signal;
    uint32_t attempts;
    uint64_t runs;
    uint64_t failures;
    int64_t started_us;
    int64_t finished_us; /* with a final state, the start of the retention period */
    int64_t due_us;
    uint64_t cpu_us;
    uint64_t peak_memory_bytes;
    uint64_t evicted_length; /* set by the store: the bytes of output and log that it deleted */
    uint64_t generation;     /* spool_key.generation of `output` and `log` */
    const char *message;     /* nullptr is stored as "" */
    struct store_stream output;
    struct store_stream log;
};

struct store_task {
    uint64_t id; /* chosen by the caller, counting up from store_get_first_task_id */
    const char *owner;
    const char *pool;
    /* Optional: SCOPE '=' KEY for an idempotency key, or SCOPE '#' ID for a request id. The caller
     * guarantees that store_find_key does not find it. Keys that differ only in an increasing last
     * byte share an index entry, so pass the request id as sent, not a hash of it. */
    fp_bytes key;
    /* Optional: SCOPE '#' ID for a submission that has a request id as well as an idempotency key.
     * store_find_key finds the task under both, so a resend is recognized after a forget. */
    fp_bytes request_key;
    fp_bytes digest; /* optional and opaque */
    fp_bytes spec;   /* the packed Task, without its input */
    /* Dropped when the task finishes. In a task that was read, an out-of-line input has its length
     * and null data. */
    fp_bytes input;
    int64_t submitted_us;
    struct store_status status;
    bool is_deleted; /* set by the store: the output is gone, and only the key or request id is kept
                      */
};

struct store_update {
    uint64_t id; /* of an unfinished task that is stored or is inserted by the same batch */
    struct store_status status;
    /* As in the insert, for store_get_owner_size. With no `owner`, that size does not change. */
    const char *owner;
    uint64_t input_length;
};

struct store_pool {
    pb_pool_spec spec;
    bool was_terminated;
};

/* Applied in the order of its members. Any array may be empty. Ascending ids are the fastest. */
struct store_batch {
    const struct store_task *inserts; /* may already have a final state */
    size_t insert_count;
    const struct store_update *updates;
    size_t update_count;
    /* Finished tasks whose results were delivered, which makes them evictable at max_size. Other
     * ids are ignored. These can be deferred to a later commit unless the store is full. */
    const uint64_t *fetched;
    size_t fetched_count;
    /* Finished tasks to delete, with their idempotency keys and spool files. Other ids are ignored.
     */
    const uint64_t *forgotten;
    size_t forgotten_count;
    const char *const *deleted_pools;
    size_t deleted_pool_count;
    const struct store_pool *pools; /* each replaces the pool stored under its name */
    size_t pool_count;
};

struct store_filter {
    /* STATE_UNSPECIFIED matches any. A state that is not final matches every unfinished task,
     * because only the scheduler knows their current states. */
    pb_state state;
    const char *pool;  /* nullptr matches any */
    const char *owner; /* nullptr matches any */
    size_t limit;      /* maximum number of tasks in a page; at least 1 */
};

/* The first argument is valid only during the call. A status other than FP_OK stops the iteration
 * and becomes its result. */
typedef fp_status store_visitor(const struct store_task *task, void *arg, fp_error *error);
typedef fp_status store_pool_visitor(const struct store_pool *pool, void *arg, fp_error *error);

/* An implementation embeds this and sets every member, none of which changes after open. Callers
 * use the functions below. */
struct store {
    const struct store_operations *operations;
    const char *id;
    const char *spool_directory;
    uint64_t first_task_id;
    bool has_lost_commits;
};

/* Each member implements the store_ function of the same name. */
struct store_operations {
    void (*close)(struct store *store);
    fp_status (*commit)(struct store *store, const struct store_batch *batch, fp_error *error);
    fp_nanos (*run_maintenance)(struct store *store, int64_t now_us);
    fp_status (*recover_tasks)(struct store *store, store_visitor *visit, void *arg,
                               fp_error *error);
    fp_status (*recover_pools)(struct store *store, store_pool_visitor *visit, void *arg,
                               fp_error *error);
    uint64_t (*get_size)(const struct store *store);
    bool (*is_full)(const struct store *store);
    bool (*is_failing)(const struct store *store);
    fp_status (*check_writable)(struct store *store, fp_error *error);
    uint64_t (*get_owner_size)(struct store *store, const char *owner);
    fp_status (*check_owner)(struct store *store, const char *owner, fp_error *error);
    bool (*is_key_absent)(struct store *store, fp_bytes key);
    fp_status (*find_key)(struct store *store, fp_bytes key, struct store_task **task,
                          fp_error *error);
    fp_status (*get_task)(struct store *store, uint64_t task_id, struct store_task **task,
                          fp_error *error);
    fp_status (*load_input)(struct store *store, uint64_t task_id, void *data, size_t len,
                            fp_error *error);
    fp_status (*list_tasks)(struct store *store, const struct store_filter *filter,
                            uint64_t *cursor, store_visitor *visit, void *arg, fp_error *error);
};

/* Opens the implementation that `settings` selects, migrates an older schema, and deletes spool
 * files that no stored status references. FP_ESTATE if the directory is in use or has a newer
 * schema; FP_EIO if the database is missing or unreadable, in which case nothing is changed. */
[[nodiscard]] fp_status store_open(const struct store_settings *settings, struct store **store,
                                   fp_error *error);

/* No other call may be in progress. Accepts nullptr. */
void store_close(struct store *store);

/* Writer */

/* Applies `batch` atomically and durably, and keeps no pointer into it. A failure is logged, and
 * changes nothing except that `forgotten` tasks may be deleted; a later commit may succeed. After a
 * successful commit the store owns the spool files that a status references, and deletes them with
 * the task or when an update has another generation. */
[[nodiscard]] fp_status store_commit(struct store *store, const struct store_batch *batch,
                                     fp_error *error);

/* Runs one bounded step of expiry, eviction, vacuuming or recovery from a disk failure, if any is
 * due. Returns the time until the next step is due, which may be 0 or FP_FOREVER. Call it after
 * opening, after each commit and when that time has elapsed; it is cheap when nothing is due. */
fp_nanos store_run_maintenance(struct store *store, int64_t now_us);

/* Visits the unfinished tasks in order of id. Corrupt tasks are logged and skipped. `visit` may
 * call the readers' functions. */
[[nodiscard]] fp_status store_recover_tasks(struct store *store, store_visitor *visit, void *arg,
                                            fp_error *error);

/* Visits the stored pools in order of creation. */
[[nodiscard]] fp_status store_recover_pools(struct store *store, store_pool_visitor *visit,
                                            void *arg, fp_error *error);

/* Thread-safe and non-blocking: these read only memory. */

/* The prefix of every handle. */
const char *store_get_id(const struct store *store);

/* The directory to pass to spool_open. */
const char *store_get_spool_directory(const struct store *store);

/* The first task id that this run of the server may issue. Ids are consecutive from there. */
uint64_t store_get_first_task_id(const struct store *store);

/* Whether store_open detected that commits were lost, so that any unfinished task may have run. */
bool store_has_lost_commits(const struct store *store);

uint64_t store_get_size(const struct store *store);

/* Whether max_size is reached or the disk is full, with nothing to evict. Commits still work. */
bool store_is_full(const struct store *store);

/* Whether a write failed and store_run_maintenance, which retries each second, has not yet
 * succeeded. */
bool store_is_failing(const struct store *store);

/* FP_OK, or FP_EFULL with the reason why no new task may be admitted. */
[[nodiscard]] fp_status store_check_writable(struct store *store, fp_error *error);

/* The total over the owner's tasks of STORE_TASK_OVERHEAD, the spec, and the input of an unfinished
 * task or the output of a finished one. */
uint64_t store_get_owner_size(struct store *store, const char *owner);

/* FP_EFULL if the store is at max_size, and `owner` has at least an equal share of it and no
 * result to evict. Its new tasks would evict the results of others. */
[[nodiscard]] fp_status store_check_owner(struct store *store, const char *owner, fp_error *error);

/* The total length of both streams. */
uint64_t store_get_output_size(const struct store_status *status);

/* True only if store_find_key would find nothing; false means unknown. */
bool store_is_key_absent(struct store *store, fp_bytes key);

/* Readers */

/* Sets `*task` to the task whose `key` or `request_key` is `key`, or to nullptr. The caller frees
 * it. If the task's result is deleted but `key` must still deduplicate, `is_deleted` is set; for a
 * request id, such a task may have only its `id`, with empty strings and an empty digest. */
[[nodiscard]] fp_status store_find_key(struct store *store, fp_bytes key, struct store_task **task,
                                       fp_error *error);

/* The caller frees `*task`. FP_ENOTFOUND if this store has no record of issuing `task_id`,
 * FP_EEXPIRED if the task was deleted, and FP_EIO if it is corrupt. The message names the cause.
 * A task with an idempotency key is still found after eviction, with `is_deleted` set. */
[[nodiscard]] fp_status store_get_task(struct store *store, uint64_t task_id,
                                       struct store_task **task, fp_error *error);

/* Reads the `len` bytes of an out-of-line input into `data`. */
[[nodiscard]] fp_status store_load_input(struct store *store, uint64_t task_id, void *data,
                                         size_t len, fp_error *error);

/* Visits one page of the tasks with ids above `*cursor`, in order, and advances `*cursor`, or sets
 * it to 0 after the last page. The work is bounded, so a page may be empty. `visit` runs under the
 * store's read lock: it must not call the store, or take a lock that is held around a read. */
[[nodiscard]] fp_status store_list_tasks(struct store *store, const struct store_filter *filter,
                                         uint64_t *cursor, store_visitor *visit, void *arg,
                                         fp_error *error);

/* Returns a deep copy in one allocation, which the caller frees, or nullptr if out of memory. */
struct store_task *store_copy_task(const struct store_task *task);

#endif
