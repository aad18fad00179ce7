/* The API and the scheduler in this process, with a real store and no transport. A failure to set
 * them up aborts. One service exists at a time, and one thread uses these functions. */
#ifndef FARPOOL_TESTS_SERVICE_FIXTURE_H
#define FARPOOL_TESTS_SERVICE_FIXTURE_H

#include "api/api.h"

/* Takes farpoold's flags, ending with nullptr. */
void service_fixture_start(const char *state_directory, ...);

/* Stops as after SIGTERM with no grace period. All clients have been closed. */
void service_fixture_stop(void);

struct scheduler *service_fixture_get_scheduler(void);
struct runtime *service_fixture_get_runtime(void);

enum store_gate : uint8_t {
    STORE_GATE_READS,
    STORE_GATE_COMMITS,
};

/* While a gate is closed, those operations of the store block. */
void service_fixture_close_gate(enum store_gate gate);
void service_fixture_wait_until_blocked(enum store_gate gate);
void service_fixture_open_gate(enum store_gate gate);

struct test_client;

/* Creates the token `name` if it is new. */
struct test_client *test_client_open(const char *name, pb_role role);
void test_client_close(struct test_client *client);

/* Dispatches the call, and returns the id that it assigned. */
uint64_t test_client_send(struct test_client *client, pb_call *call);

/* The reply, valid until the client is closed, or nullptr if there is none yet. */
const pb_reply *test_client_find_reply(struct test_client *client, uint64_t call_id);
const pb_reply *test_client_wait(struct test_client *client, uint64_t call_id);

/* The number of replies so far. */
uint64_t test_client_get_reply_count(struct test_client *client);

#endif
