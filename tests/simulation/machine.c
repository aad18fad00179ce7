#include "machine.h"

#include "auth/keyring.h"
#include "execution/function_registry.h"
#include "execution/run.h"
#include "fiber.h"
#include "history.h"
#include "log/log.h"
#include "model.h"
#include "storage/start_log.h"
#include "text/file.h"
#include "wrap.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct function_behavior function_behavior;

/* ---- Functions ---- */

/* `default_spec` is a packed Task: field 1, the length of the name, and the name. */
#define FUNCTION(function_name, length, is_idempotent)                                             \
    {.name = (function_name),                                                                      \
     .default_spec = {"\x0a" length function_name, sizeof(function_name) + 1},                     \
     .idempotent = (is_idempotent),                                                                \
     .can_crash_server = true}

static const struct function functions[] = {FUNCTION(IDEMPOTENT_FUNCTION, "\x0a", true),
                                            FUNCTION(NON_IDEMPOTENT_FUNCTION, "\x0e", false)};

WRAP(fp_status, registry_new, const struct config *, struct registry **registry, fp_error *)
{
    *registry = nullptr;
    return FP_OK;
}

WRAP(const struct function *, registry_find, const struct registry *, const char *name)
{
    return &functions[strcmp(name, functions[0].name) != 0];
}

WRAP(fp_status, registry_validate_task, const struct registry *registry, const pb_task *task,
     pb_role, const struct function **function, fp_error *)
{
    *function = registry_find(registry, task->function);
    return FP_OK;
}

WRAP(void, registry_release_connection, const struct registry *, uint64_t)
{
}

/* Outputs the first byte of its input, and may be slow to stop. */
WRAP(const char *, registry_get_pool_name, const struct registry *, const pb_task *task)
{
    return task->pool;
}

WRAP(void, run_execute, struct registry *, struct run *run)
{
    uint64_t task_id = run->output->key.task_id;
    TRACE("  task %" PRIu64 " (definition %u) starts", task_id, *(const uint8_t *)run->input.data);
    struct model_task *task = model_record_attempt_start(task_id, run->input);
    fp_nanos duration = random_duration(function_behavior.max_duration);
    bool was_interrupted = fp_token_sleep(run->token, duration) != FP_OK;
    if (was_interrupted && random_chance(50))
        fiber_sleep(duration);
    bool has_succeeded = !(was_interrupted && random_chance(70)) &&
                         !random_chance(function_behavior.failure_percent);
    CHECK(output_append(run->output, STREAM_OUTPUT, run->input.data, 1) &&
              output_finish(run->output, nullptr) == FP_OK,
          "task %" PRIu64 " cannot write its output", task_id);
    if (!has_succeeded)
        run_fail(run, PB_REASON(ERROR), "injected failure");
    run->outcome.finished_before_stop = !was_interrupted && random_chance(50);
    TRACE("  task %" PRIu64 " (definition %u) %s", task_id, task->definition->index,
          has_succeeded ? "succeeds" : "fails");
    model_record_attempt_end(task, has_succeeded);
}

/* ---- The start log, which is the only file that the server opens ---- */

static alignas(64) char start_log_file[160 << 10];
static char boot_id[2];

WRAP(int, open, const char *, int, ...)
{
    return INT_MAX;
}

WRAP(int, posix_fallocate, int, off_t, off_t size)
{
    CHECK((size_t)size <= sizeof start_log_file, "the start log has %jd bytes", (intmax_t)size);
    return 0;
}

WRAP(void *, mmap, void *, size_t, int, int, int, off_t)
{
    return start_log_file;
}

WRAP(int, munmap, void *, size_t)
{
    return 0;
}

WRAP(int, close, int)
{
    return 0;
}

WRAP(fp_status, file_read, const char *, size_t, char **text, size_t *, fp_error *)
{
    *text = strdup(boot_id);
    return FP_OK;
}

WRAP(void, start_log_install_signal_handlers, void)
{
}

void machine_reset(void)
{
    memset(start_log_file, 0, sizeof start_log_file);
    boot_id[0] = '0';
}

void machine_reboot(void)
{
    constexpr size_t HEADER_SIZE = 64;
    TRACE("the machine reboots");
    memset(start_log_file + HEADER_SIZE, 0, sizeof start_log_file - HEADER_SIZE);
    boot_id[0]++;
    model_record_reboot();
}

/* ---- What the histories do not use: spooled output, tokens and random keys ---- */

WRAP(fp_status, spool_open, const char *, struct spool **spool, fp_error *)
{
    *spool = nullptr;
    return FP_OK;
}

WRAP(fp_status, keyring_open, const char *, struct keyring **keyring, fp_error *)
{
    *keyring = nullptr;
    return FP_OK;
}

WRAP(const struct keypair *, keyring_get_server_keys, const struct keyring *)
{
    static const struct keypair keys;
    return &keys;
}

WRAP(void, randombytes_buf, void *data, size_t len)
{
    memset(data, 0, len);
}

/* ---- The log ---- */

WRAP(void, log_write, enum log_level, const char *message, const struct log_field *)
{
    TRACE("  log: %s", message);
}

WRAP(void, log_flush, void)
{
}
