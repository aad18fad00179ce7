/* Calls, through the dispatcher, into a real scheduler with a real store. Every reply must be well
 * formed, and a closed session must leave nothing behind.
 *
 * The input is a series of calls: a byte for the method, a byte for the length, and the request. A
 * byte 0xff and the 15 after it stand for a recent handle. Only calls that neither run nor stop
 * anything are made as an admin, so no command is ever run. */
#include "../unit/service_fixture.h"
#include "protocol/arena.h"
#include "require.h"
#include "text/escape.h"
#include "text/handle.h"

#include <stdio.h>
#include <string.h>

constexpr size_t MAX_CALLS = 256;
constexpr size_t HANDLE_WIDTH = 16;
constexpr size_t RECENT_HANDLE_COUNT = 4;

struct sent_call {
    struct test_client *client;
    uint64_t id;
};

static char recent_handles[RECENT_HANDLE_COUNT][HANDLE_TEXT_SIZE];
static size_t handle_count;

/* Spaces pad a handle, so the message keeps its length. */
static void substitute_handles(uint8_t *body, size_t length)
{
    for (size_t offset = 0; offset + HANDLE_WIDTH <= length; offset++) {
        if (body[offset] != 0xff)
            continue;
        char padded[2 * HANDLE_TEXT_SIZE];
        snprintf(padded, sizeof padded, "%-16s",
                 recent_handles[body[offset + 1] % RECENT_HANDLE_COUNT]);
        memcpy(body + offset, padded, HANDLE_WIDTH);
    }
}

static bool is_safe_for_admin(const pb_call *call)
{
    return call->method_case == PB(CALL__METHOD_UPDATE_POOL) ||
           call->method_case == PB(CALL__METHOD_CREATE_POOL) ||
           call->method_case == PB(CALL__METHOD_CREATE_TOKEN) ||
           call->method_case == PB(CALL__METHOD_LIST_TOKENS) ||
           call->method_case == PB(CALL__METHOD_AWAIT_TERMINATION);
}

static struct sent_call send_call(struct test_client *admin, struct test_client *caller,
                                  uint8_t method, const uint8_t *body, uint8_t length)
{
    unsigned tag = (method % 32U) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    uint8_t packed[3 + 127] = {(uint8_t)(tag | 0x80), (uint8_t)(tag >> 7), length};
    memcpy(packed + 3, body, length);
    substitute_handles(packed + 3, length);
    struct arena arena;
    pb_call *call =
        (pb_call *)arena_unpack(&arena, &pb(call__descriptor), (fp_bytes){packed, 3U + length});
    struct sent_call sent = {};
    if (call) {
        call->deadline_ms = method >= 200;
        sent.client = is_safe_for_admin(call) ? admin : caller;
        sent.id = test_client_send(sent.client, call);
    }
    arena_fini(&arena);
    return sent;
}

static void check_reply(const pb_reply *reply)
{
    require((reply->code == PB(CODE__OK)) == !*reply->message);
    require(reply->code != PB(CODE__UNKNOWN) && reply->code != PB(CODE__INTERNAL));
    require(utf8_is_valid(reply->message, strlen(reply->message)));
    if (reply->body_case == PB(REPLY__BODY_TASK))
        snprintf(recent_handles[handle_count++ % RECENT_HANDLE_COUNT], HANDLE_TEXT_SIZE, "%s",
                 reply->task->handle);
}

/* Keeps one input's sleeps from filling the pools for the next. */
static void cancel_running_tasks(void)
{
    static const struct principal admin = {"", PB_ROLE(ADMIN)};
    struct event_lock *lock = &service_fixture_get_runtime()->lock;
    struct pool_snapshot *pools;
    size_t count;
    event_lock_acquire(lock);
    require(scheduler_snapshot_pools(service_fixture_get_scheduler(), "", &admin, &pools, &count,
                                     nullptr) == FP_OK);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < pools[i].running_count; j++)
            scheduler_cancel_task((struct task *)pools[i].running_tasks[j], true);
    }
    event_lock_release(lock);
    free(pools);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char directory[] = "fuzz-state-XXXXXX";
    if (!service_fixture_get_scheduler())
        service_fixture_start(mkdtemp(directory), "--threads", "2", "--queue", "3", "--retention",
                              "2s", "--max-scheduled", "1000", nullptr);
    struct test_client *admin = test_client_open("fuzz-admin", PB_ROLE(ADMIN));
    struct test_client *caller = test_client_open("fuzz-caller", PB_ROLE(CALLER));
    struct sent_call calls[MAX_CALLS];
    size_t count = 0;
    while (count < MAX_CALLS && size >= 2 && data[1] % 128U <= size - 2) {
        uint8_t length = data[1] % 128;
        calls[count++] = send_call(admin, caller, data[0], data + 2, length);
        data += 2 + length;
        size -= 2U + length;
    }
    for (size_t i = 0; i < count; i++) {
        const pb_reply *reply =
            calls[i].client ? test_client_find_reply(calls[i].client, calls[i].id) : nullptr;
        if (reply)
            check_reply(reply);
    }
    test_client_close(admin);
    test_client_close(caller);
    cancel_running_tasks();
    return 0;
}
