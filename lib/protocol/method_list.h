/* The one list of methods. To add a method, declare it in the .proto, add its row here, and define
 * handle_NAME in server/api. */
#ifndef FARPOOL_PROTOCOL_METHOD_LIST_H
#define FARPOOL_PROTOCOL_METHOD_LIST_H

/* ROW(Call case, Call member, rpc name, CLI command, minimum role, whether it is idempotent) */
#define FOR_EACH_METHOD(ROW)                                                                       \
    ROW(HELLO, hello, Hello, "ping", VIEWER, true)                                                 \
    ROW(PING, ping, Ping, "ping", VIEWER, true)                                                    \
    ROW(ACKNOWLEDGE, acknowledge, Acknowledge, "await", VIEWER, false)                             \
    ROW(LIST_FUNCTIONS, list_functions, ListFunctions, "functions", VIEWER, true)                  \
    ROW(STATS, stats, Stats, "stats", VIEWER, true)                                                \
    ROW(INVOKE, invoke, Invoke, "call", CALLER, false)                                             \
    ROW(SUBMIT, submit, Submit, "submit", CALLER, true)                                            \
    ROW(AWAIT, await, Await, "await", CALLER, true)                                                \
    ROW(POLL, poll, Poll, "status", CALLER, true)                                                  \
    ROW(CANCEL, cancel, Cancel, "cancel", CALLER, true)                                            \
    ROW(READ_OUTPUT, read_output, ReadOutput, "logs", CALLER, true)                                \
    ROW(WRITE_INPUT, write_input, WriteInput, "run", CALLER, true)                                 \
    ROW(LIST_TASKS, list_tasks, ListTasks, "list", CALLER, true)                                   \
    ROW(FORGET, forget, Forget, "forget", CALLER, false)                                           \
    ROW(CREATE_POOL, create_pool, CreatePool, "pool create", ADMIN, false)                         \
    ROW(UPDATE_POOL, update_pool, UpdatePool, "pool set", ADMIN, true)                             \
    ROW(SHUTDOWN, shutdown, Shutdown, "shutdown", ADMIN, false)                                    \
    ROW(SHUTDOWN_NOW, shutdown_now, ShutdownNow, "shutdown --now", ADMIN, false)                   \
    ROW(AWAIT_TERMINATION, await_termination, AwaitTermination, "shutdown --wait", ADMIN, true)    \
    ROW(CREATE_TOKEN, create_token, CreateToken, "token create", ADMIN, false)                     \
    ROW(UPDATE_TOKEN, update_token, UpdateToken, "token set", ADMIN, true)                         \
    ROW(LIST_TOKENS, list_tokens, ListTokens, "token list", ADMIN, true)                           \
    ROW(REVOKE_TOKEN, revoke_token, RevokeToken, "token revoke", ADMIN, false)

#endif
