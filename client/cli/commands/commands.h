/* The entry point of each command. */
#ifndef FARPOOL_CLI_COMMANDS_H
#define FARPOOL_CLI_COMMANDS_H

#include "args/arguments.h"

command_fn command_run;                                                             /* run.c */
command_fn command_call, command_submit;                                            /* call.c */
command_fn command_await, command_logs;                                             /* await.c */
command_fn command_status, command_cancel, command_forget;                          /* status.c */
command_fn command_list;                                                            /* list.c */
command_fn command_map;                                                             /* map.c */
command_fn command_stats, command_pool_create, command_pool_set, command_pool_list; /* pools.c */
command_fn command_ping, command_functions, command_shutdown;                       /* servers.c */
command_fn command_token_create, command_token_set, command_token_list,
    command_token_revoke; /* tokens.c */
command_fn command_top;   /* top.c */
command_fn command_bench; /* bench.c */

int command_map_validate(const struct arguments *arguments);

#endif
