/* A mock server that replies to Hello and Ping, and leaves every other call to the test. It exposes
 * what a client sends, and reproduces event orders that are rare with a real server. */
#ifndef FARPOOL_TESTS_SCRIPTED_SERVER_H
#define FARPOOL_TESTS_SCRIPTED_SERVER_H

#include "protocol/messages.h"
#include "transport/token.h"

#include <farpool/client.h>

struct scripted_server;

struct scripted_options {
    const char *url;
    const char *store_id;
    const struct keypair *keys; /* for tcp:// */
    uint64_t load;
    bool is_not_accepting;
    bool acknowledge_results;
};

/* The server reports one thread, and accepts one connection at a time. */
struct scripted_server *scripted_start(struct scripted_options options);
/* Closes the connection without a notice. Accepts nullptr. */
void scripted_stop(struct scripted_server *server);
int scripted_get_port(struct scripted_server *server);

/* Returns the next call, which is valid until scripted_stop. Fails the test on a timeout. */
const pb_call *scripted_take_call(struct scripted_server *server);
/* Returns the number of calls received and not yet taken. */
size_t scripted_count_pending_calls(struct scripted_server *server);

void scripted_send_reply(struct scripted_server *server, const pb_reply *reply);
/* An error for a call, or a notice if `id` is 0. */
void scripted_send_error(struct scripted_server *server, uint64_t id, fp_status status,
                         bool never_started);
/* Replies to an Invoke with its input. */
void scripted_send_echo(struct scripted_server *server, const pb_call *call);
/* Replies to a Submit with a queued task. */
void scripted_send_handle(struct scripted_server *server, const pb_call *call, uint64_t task_id);

/* Returns once the client and the connected servers have received all earlier messages. */
void scripted_wait_for_delivery(fp_client *client);

#endif
