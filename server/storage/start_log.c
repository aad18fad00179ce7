#include "storage/start_log.h"

#include "base/array.h"
#include "log/log.h"
#include "text/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr uint32_t SLOT_COUNT = 16384;
constexpr size_t CRASH_ENTRY_COUNT = 64;
constexpr size_t BOOT_ID_SIZE = 40;
constexpr uint64_t IN_FUNCTION = UINT64_C(1) << 63; /* above every task id */

struct crash_entry {
    uint64_t task_id;
    uint64_t count;
};

/* The file's layout, in this machine's byte order. All zero is an untrusted, empty log. */
struct start_log_file {
    char boot_id[BOOT_ID_SIZE];
    _Atomic uint64_t has_overflowed; /* a start found no free slot */
    _Atomic uint64_t faulting_task_id;
    uint64_t next_crash_index;
    struct crash_entry crashes[CRASH_ENTRY_COUNT];
    _Atomic uint64_t slots[SLOT_COUNT]; /* task ids; a stale one only errs towards "started" */
};

struct previous_start {
    uint64_t task_id; /* first, for compare_ids */
    uint32_t index;
};

struct start_log {
    struct start_log_file *file; /* nullptr if it could not be allocated */
    char boot_id[BOOT_ID_SIZE];
    bool is_trusted;
    struct previous_start previous_starts[SLOT_COUNT]; /* sorted by task_id */
    size_t previous_start_count;
    _Atomic uint32_t cursor;
    atomic_bool is_slot_in_use[SLOT_COUNT];
};

static thread_local struct start_log_file *volatile current_file;
static thread_local volatile uint64_t current_task_id;

/* Loading */

static int compare_ids(const void *left, const void *right)
{
    uint64_t left_id = *(const uint64_t *)left, right_id = *(const uint64_t *)right;
    return (left_id > right_id) - (left_id < right_id);
}

static struct crash_entry *find_crash_entry(struct start_log_file *file, uint64_t task_id)
{
    for (size_t i = 0; i < CRASH_ENTRY_COUNT; i++) {
        if (file->crashes[i].task_id == task_id)
            return &file->crashes[i];
    }
    return nullptr;
}

static void count_crash(struct start_log_file *file, uint64_t task_id)
{
    struct crash_entry *entry = find_crash_entry(file, task_id);
    if (!entry) {
        entry = &file->crashes[file->next_crash_index++ % CRASH_ENTRY_COUNT];
        *entry = (struct crash_entry){.task_id = task_id};
    }
    entry->count++;
}

static void load_slots(struct start_log *log)
{
    struct start_log_file *file = log->file;
    bool is_same_boot = *log->boot_id && memcmp(file->boot_id, log->boot_id, BOOT_ID_SIZE) == 0;
    log->is_trusted = is_same_boot && !file->has_overflowed;
    if (!log->is_trusted) {
        memset(file->boot_id, 0, BOOT_ID_SIZE);
        file->has_overflowed = false;
    }
    uint64_t faulting_task_id = atomic_exchange(&file->faulting_task_id, 0);
    if (faulting_task_id)
        count_crash(file, faulting_task_id);
    for (uint32_t i = 0; i < SLOT_COUNT; i++) {
        uint64_t value = file->slots[i];
        if (value & IN_FUNCTION) {
            file->slots[i] = 0;
            if (!faulting_task_id)
                count_crash(file, value & ~IN_FUNCTION);
        } else if (value) {
            log->previous_starts[log->previous_start_count++] = (struct previous_start){value, i};
        }
    }
    qsort(log->previous_starts, log->previous_start_count, sizeof *log->previous_starts,
          compare_ids);
}

/* The blocks are allocated first, since a store to a hole on a full disk raises SIGBUS. */
static struct start_log_file *map_file(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor < 0)
        return nullptr;
    void *mapping = MAP_FAILED;
    if ((errno = posix_fallocate(descriptor, 0, sizeof(struct start_log_file))) == 0)
        mapping = mmap(nullptr, sizeof(struct start_log_file), PROT_READ | PROT_WRITE, MAP_SHARED,
                       descriptor, 0);
    int saved_errno = errno;
    close(descriptor);
    errno = saved_errno;
    return mapping == MAP_FAILED ? nullptr : mapping;
}

fp_status start_log_open(const char *directory, struct start_log **result, fp_error *error)
{
    char path[PATH_MAX];
    fp_status status = path_join(directory, "start.log", path, error);
    if (status != FP_OK)
        return status;
    struct start_log *log = calloc(1, sizeof *log);
    if (!log)
        return fp_error_set(error, FP_ENOMEM, "out of memory");
    char *boot_id;
    if (file_read("/proc/sys/kernel/random/boot_id", BOOT_ID_SIZE - 1, &boot_id, nullptr,
                  nullptr) == FP_OK) {
        memcpy(log->boot_id, boot_id, strlen(boot_id) + 1);
        free(boot_id);
    }
    log->file = map_file(path);
    if (log->file) {
        load_slots(log);
    } else {
        log_warn("cannot map the start log; after a crash, more tasks may be reported as lost",
                 LOG_TEXT("path", path), LOG_TEXT("cause", strerror(errno)));
        /* The next process must not trust a file that lacks this process's starts. */
        if (unlink(path) != 0 && errno != ENOENT) {
            free(log);
            return fp_error_set(error, FP_EIO, "cannot map or remove %s: %s", path,
                                strerror(errno));
        }
    }
    *result = log;
    return FP_OK;
}

void start_log_close(struct start_log *log)
{
    if (log && log->file)
        munmap(log->file, sizeof *log->file);
    free(log);
}

static const struct previous_start *find_previous_start(const struct start_log *log,
                                                        uint64_t task_id)
{
    return bsearch(&task_id, log->previous_starts, log->previous_start_count,
                   sizeof *log->previous_starts, compare_ids);
}

bool start_log_proves_not_started(const struct start_log *log, uint64_t task_id)
{
    return log->is_trusted && !find_previous_start(log, task_id);
}

unsigned start_log_get_crash_count(const struct start_log *log, uint64_t task_id)
{
    const struct crash_entry *entry = log->file ? find_crash_entry(log->file, task_id) : nullptr;
    return entry ? (unsigned)entry->count : 0;
}

/* Recording */

void start_log_activate(struct start_log *log)
{
    if (log->file)
        memcpy(log->file->boot_id, log->boot_id, BOOT_ID_SIZE);
}

static start_log_slot write_free_slot(struct start_log *log, uint64_t value)
{
    for (uint32_t tries = 0; log->file && tries < SLOT_COUNT; tries++) {
        uint32_t index = log->cursor++ % SLOT_COUNT;
        if (!atomic_exchange(&log->is_slot_in_use[index], true)) {
            atomic_store_explicit(&log->file->slots[index], value, memory_order_release);
            return index + 1;
        }
    }
    return 0;
}

start_log_slot start_log_record_start(struct start_log *log, uint64_t task_id)
{
    start_log_slot slot = write_free_slot(log, task_id);
    if (!slot && log->file)
        log->file->has_overflowed = true;
    return slot;
}

start_log_slot start_log_retain_start(struct start_log *log, uint64_t task_id)
{
    const struct previous_start *start =
        log->is_trusted ? find_previous_start(log, task_id) : nullptr;
    if (!start || atomic_exchange(&log->is_slot_in_use[start->index], true))
        return start_log_record_start(log, task_id);
    return start->index + 1;
}

void start_log_release_slot(struct start_log *log, start_log_slot *slot)
{
    if (*slot)
        atomic_store_explicit(&log->is_slot_in_use[*slot - 1], false, memory_order_release);
    *slot = 0;
}

/* Crash attribution */

start_log_slot start_log_enter_function(struct start_log *log, uint64_t task_id)
{
    current_task_id = task_id;
    current_file = log->file;
    return write_free_slot(log, task_id | IN_FUNCTION);
}

void start_log_leave_function(struct start_log *log, start_log_slot slot)
{
    current_file = nullptr;
    if (slot)
        atomic_store_explicit(&log->file->slots[slot - 1], 0, memory_order_relaxed);
    start_log_release_slot(log, &slot);
}

static struct sigaction previous_actions[NSIG];

static void handle_fatal_signal(int number)
{
    if (current_file)
        current_file->faulting_task_id = current_task_id;
    sigaction(number, &previous_actions[number], nullptr);
    raise(number);
}

void start_log_install_signal_handlers(void)
{
    static constexpr int signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    struct sigaction action = {.sa_handler = handle_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_LENGTH(signals); i++)
        sigaction(signals[i], &action, &previous_actions[signals[i]]);
}
