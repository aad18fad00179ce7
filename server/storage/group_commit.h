/* The store's writer. One thread commits, as one transaction, all that changed during the previous
 * commit, and runs the store's maintenance between commits. It never waits for changes to
 * accumulate. Functions need the lock held unless they state otherwise. */
#ifndef FARPOOL_STORAGE_GROUP_COMMIT_H
#define FARPOOL_STORAGE_GROUP_COMMIT_H

#include "runtime/runtime.h"
#include "storage/task_store.h"

struct group_commit;

struct commit_source {
    /* Lock held. Fills `batch`, which stays valid until `finish`. Returns false to fail the commit
     * for lack of memory. */
    bool (*collect)(void *arg, struct store_batch *batch);
    /* Lock held; may yield it. `error` is nullptr if the batch is synced. After a failure, the next
     * commit is delayed. */
    void (*finish)(void *arg, const fp_error *error);
    void *arg;
};

/* Lock not held. Starts a thread, which leaves the store alone until group_commit_start. */
[[nodiscard]] fp_status group_commit_new(struct runtime *runtime, struct store *store,
                                         struct commit_source source, struct group_commit **result,
                                         fp_error *error);

void group_commit_start(struct group_commit *group_commit);

/* Lock not held. Makes any requested commit once, and joins the thread. Accepts nullptr. */
void group_commit_free(struct group_commit *group_commit);

/* Leads to one `collect` that starts after this call. */
void group_commit_request(struct group_commit *group_commit);

#endif
