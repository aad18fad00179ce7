#include "scheduler/task_index.h"

#include "base/container_of.h"
#include "text/handle.h"

fp_status task_index_parse_handle(const struct task_index *index, const char *text,
                                  uint64_t *task_id, fp_error *error)
{
    struct handle handle;
    fp_status status = handle_parse(text, &handle, error);
    if (status != FP_OK)
        return status;
    *task_id = handle.task_id;
    if (strcmp(handle.store_id, index->store_id) == 0)
        return FP_OK;
    char canonical[HANDLE_TEXT_SIZE];
    return fp_error_set(error, FP_ENOTFOUND,
                        "unknown handle %s: this server's handles start with %s",
                        handle_format(handle.store_id, handle.task_id, canonical), index->store_id);
}

struct task *task_index_find(struct task_index *index, const struct principal *principal,
                             uint64_t task_id)
{
    struct id_entry *entry = id_map_find(&index->tasks, task_id);
    struct task *task = entry ? CONTAINER_OF(entry, struct task, entry) : nullptr;
    bool is_visible =
        task && task->is_persisted && (!principal || principal_may_access(principal, task->owner));
    return is_visible ? task : nullptr;
}

fp_status task_index_check_record(const struct task_index *index, const struct principal *principal,
                                  const struct store_task *record, fp_error *error)
{
    if (pb_state_is_final(record->status.state) &&
        (!principal || principal_may_access(principal, record->owner)))
        return FP_OK;
    char handle[HANDLE_TEXT_SIZE];
    return fp_error_set(error, FP_ENOTFOUND, "unknown handle %s: it was not issued to this token",
                        handle_format(index->store_id, record->id, handle));
}
