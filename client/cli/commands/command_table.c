#include "commands/command_table.h"

#include "commands/commands.h"

#define STDIN_HANDLES_HELP "A HANDLE of - reads handles from stdin, one per line."

const struct command command_table[] = {
    {
        .name = "run",
        .run = command_run,
        .operands = OPERANDS_COMMAND,
        .options = OPT(NO_STDIN) | OPTS_TASK | OPTS_PERIODIC,
        .foreign_names = " exec ",
        .summary = "run a command as if it were local",
        .description = "Runs COMMAND on the server, without a shell, and forwards its stdin, "
                       "stdout, stderr and exit code. Ctrl-C cancels it, and so does writing to a "
                       "closed pipe. It keeps running across a reconnection.\n"
                       "Streamed stdin is not stored, so a command that has read some is not "
                       "retried. Use -n with --retries.",
        .examples = "tar c src | farpool run -- sha256sum\n"
                    "farpool run --timeout 10m -- sh -c 'make && make test'",
    },
    {
        .name = "call",
        .run = command_call,
        .operands = OPERANDS_TASK,
        .options = OPTS_TASK,
        .foreign_names = " invoke ",
        .summary = "run a function and print its result",
        .description =
            "Runs a task and prints its result; its log goes to stderr. Stdin is read only for an "
            "INPUT of -; to stream stdin to a command, use run. Unless --key is given, the task is "
            "not stored, and is cancelled if this process exits.",
        .examples = "farpool call sum 100\n"
                    "farpool call echo - < photo.jpg > copy.jpg",
    },
    {
        .name = "submit",
        .run = command_submit,
        .operands = OPERANDS_TASK,
        .options = OPTS_TASK | OPTS_PERIODIC | OPT(JSON),
        .foreign_names = " add enqueue schedule ",
        .summary = "store a task and print its handle",
        .description = "Prints the task's handle once it is on the server's disk, and does not "
                       "wait for it to run. Any client can use the handle later. An INPUT of - "
                       "reads stdin. A command gets an empty stdin.",
        .examples = "handle=$(farpool submit sum 100)\n"
                    "farpool submit --after \"$handle\" --retries 3 -- make all\n"
                    "farpool submit --fixed-rate 1h -- ./backup.sh",
    },
    {
        .name = "status",
        .run = command_status,
        .operands = OPERANDS_HANDLES,
        .options = OPT(JSON),
        .foreign_names = " poll show info ",
        .summary = "show the current state of tasks",
        .description = "Prints a line for each task: its handle, its state, and details as "
                       "NAME=VALUE. The exit code is 0 whatever the states. " STDIN_HANDLES_HELP,
        .examples = "farpool status k3f9a2-1042",
    },
    {
        .name = "await",
        .run = command_await,
        .operands = OPERANDS_HANDLES,
        .options = OPT(ANY) | OPT(WAIT_TIMEOUT) | OPT(JSON),
        .foreign_names = " wait get result join ",
        .summary = "wait for tasks and print their results",
        .description =
            "Prints each task's result or output in the order given, with nothing "
            "between them. The first task that did not succeed determines the exit code. "
            "Ctrl-C stops waiting, and cancels nothing. " STDIN_HANDLES_HELP,
        .examples = "farpool await k3f9a2-1042 k3f9a2-1043\n"
                    "farpool await --any --wait 30s --json - < handles.txt",
    },
    {
        .name = "map",
        .run = command_map,
        .validate = command_map_validate,
        .operands = OPERANDS_TASK,
        .options = OPTS_RANGE(JOBS, NO_PROGRESS) | (OPTS_TASK & ~OPT(KEY)),
        .foreign_names = " xargs parallel each ",
        .summary = "run a task for each line of stdin",
        .description =
            "Runs the task once for each line, or item. Blank lines, a BOM and the CR of CRLF are "
            "dropped. "
            "In the task, --env, --cwd and --label, {} is the item, {.} the item without its "
            "extension, {/} its base name, {//} its directory, {/.} its base name without the "
            "extension, and {#} its sequence number. With no placeholder, the item is a command's "
            "last argument, or the end of a function's input.\n"
            "An item is data. In a script for sh -c it is quoted for its context. A placeholder in "
            "the inline script of another interpreter, such as python3 -c, is an error: pass the "
            "item as an argument.\n"
            "Results come in input order, and a function's ends with a newline. A failed item is "
            "reported by its line number while the others continue, and the exit code is then 123. "
            "Ctrl-C cancels all. Nothing is stored.",
        .examples = "seq 1000 | farpool map sum\n"
                    "find . -name '*.c' -print0 | farpool map -0 -- cc -c {} -o {.}.o\n"
                    "farpool map --colsep , -- convert {1} -resize {2} small/{1/} < sizes.csv",
    },
    {
        .name = "cancel",
        .run = command_cancel,
        .operands = OPERANDS_HANDLES,
        .options = OPT(NO_INTERRUPT) | OPT(JSON),
        .foreign_names = " kill stop abort ",
        .summary = "stop tasks",
        .description = "Asks each task to stop and prints its handle and state. A running task is "
                       "\"cancelling\" until it has stopped; await waits for that. A finished task "
                       "is not changed. " STDIN_HANDLES_HELP,
        .examples = "farpool cancel k3f9a2-1042\n"
                    "farpool list -q --state queued | farpool cancel -",
    },
    {
        .name = "logs",
        .run = command_logs,
        .operands = OPERANDS_HANDLE,
        .options = OPT(FOLLOW),
        .foreign_names = " tail output follow attach ",
        .summary = "print a task's output so far",
        .description =
            "Prints the task's output to stdout, and its stderr or log to stderr, from "
            "the start of its latest attempt. The exit code is 0 whatever the task's result, "
            "and Ctrl-C leaves it running.",
        .examples = "farpool logs -f k3f9a2-1042",
    },
    {
        .name = "forget",
        .run = command_forget,
        .operands = OPERANDS_HANDLES,
        .foreign_names = " rm remove delete clean ",
        .summary = "delete finished tasks and their output",
        .description = "Deletes each task with its output, and frees its key. The task must have "
                       "finished. " STDIN_HANDLES_HELP,
        .examples = "farpool list -q --state succeeded | farpool forget -",
    },
    {
        .name = "list",
        .run = command_list,
        .options = OPT(STATE) | OPT(QUIET) | OPT(POOL_FILTER) | OPT(JSON),
        .foreign_names = " ls ps tasks jobs queue ",
        .summary = "list stored tasks",
        .description = "Lists the tasks of submit and run on every server, oldest first. Those of "
                       "call and map are not stored.",
        .examples = "farpool list --state failed",
    },
    {
        .name = "stats",
        .run = command_stats,
        .options = OPT(POOL_FILTER) | OPT(JSON),
        .foreign_names = " metrics ",
        .summary = "show each pool's threads, queue and counters",
        .description =
            "Prints a line for each pool of each server. Counters start at 0 with the server.",
        .examples = "farpool stats --json",
    },
    {
        .name = "top",
        .run = command_top,
        .options = OPT(POOL_FILTER) | OPT(INTERVAL),
        .foreign_names = " watch monitor ",
        .summary = "watch servers, pools and running tasks",
        .description = "Shows each pool's threads, queue, throughput and latency, and the running "
                       "tasks, until you press q. Percentiles are rounded up to a power of two, "
                       "and cover the latest interval that had tasks.",
    },
    {
        .name = "functions",
        .run = command_functions,
        .options = OPT(JSON),
        .summary = "list the functions that can be called",
        .description = "Lists the built-in functions, plugin functions, named commands and workers "
                       "that this token may run.",
    },
    {
        .name = "ping",
        .run = command_ping,
        .options = OPT(JSON),
        .foreign_names = " health whoami servers ",
        .summary = "check that the servers respond",
        .description = "Prints each server's version and state, and this client's token name and "
                       "role. The exit "
                       "code is 125 if any did not respond.",
        .examples = "farpool ping --server build1:7477 --token-file admin.token",
    },
    {
        .name = "pool create",
        .run = command_pool_create,
        .operands = OPERANDS_POOL_NAME,
        .options = OPTS_POOL_SETTINGS | OPT(JSON),
        .summary = "create a named pool",
        .description =
            "Creates a pool on every server and prints its settings. It persists across restarts.",
        .examples = "farpool pool create io --core 4 --max 64 --queue 100 --reject block\n"
                    "farpool pool create math --preset forkjoin",
    },
    {
        .name = "pool set",
        .run = command_pool_set,
        .operands = OPERANDS_POOL_NAME,
        .options = OPTS_POOL_SETTINGS | OPT(JSON),
        .required_options = OPTS_POOL_SETTINGS,
        .foreign_names = " resize ",
        .summary = "change a pool's settings",
        .description = "Changes the given settings on every server, atomically on each, "
                       "and prints the result. No task is interrupted.",
        .examples = "farpool pool set default --threads 16",
    },
    {
        .name = "pool list",
        .run = command_pool_list,
        .options = OPT(JSON),
        .foreign_names = " pools ",
        .summary = "show each pool's settings",
        .description = "Prints a line for each pool of each server.",
    },
    {
        .name = "shutdown",
        .run = command_shutdown,
        .options = OPT(NOW) | OPT(WAIT) | OPT(POOL_FILTER) | OPT(JSON),
        .foreign_names = " drain quit ",
        .summary = "shut down the servers, or one pool",
        .description =
            "Refuses new tasks and lets accepted ones finish. Without --pool, every "
            "server then exits, once their results have been fetched or 10 s have passed.",
        .examples = "farpool shutdown --wait\n"
                    "farpool shutdown --now --pool io > never-ran.txt",
    },
    {
        .name = "token create",
        .run = command_token_create,
        .operands = OPERANDS_TOKEN_NAME,
        .options = OPT(ROLE) | OPTS_QUOTAS | OPT(JSON),
        .required_options = OPT(ROLE),
        .summary = "create a token and print it",
        .description =
            "Prints a new token. The servers store only its public key, so it cannot be shown "
            "again. An admin may do everything, which includes running any command. A caller runs "
            "functions and sees its own tasks. A viewer reads statistics.",
        .examples = "(umask 077; farpool token create ci --role caller > ci.token)\n"
                    "farpool token create team --role caller --functions resize --max-running 4 "
                    "--expires 90d",
    },
    {
        .name = "token set",
        .run = command_token_set,
        .operands = OPERANDS_TOKEN_NAME,
        .options = OPTS_QUOTAS,
        .required_options = OPTS_QUOTAS,
        .summary = "change a token's quotas",
        .description = "Changes the given quotas on every server, also for open connections. Each "
                       "server applies them separately. No running task is interrupted.",
        .examples = "farpool token set team --max-running 1 --max-store 1GiB\n"
                    "farpool token set team --max-running unlimited --pools '*'",
    },
    {
        .name = "token list",
        .run = command_token_list,
        .options = OPT(JSON),
        .foreign_names = " tokens ",
        .summary = "list the tokens, with their quotas and use",
        .description = "Lists the tokens that each server accepts. RUNNING, QUEUED and STORE show "
                       "the use and, after a slash, any quota.",
    },
    {
        .name = "token revoke",
        .run = command_token_revoke,
        .operands = OPERANDS_TOKEN_NAME,
        .options = OPT(CANCEL_TASKS),
        .summary = "revoke a token",
        .description = "Removes the token from every server and closes its connections. Its "
                       "submitted tasks continue unless --cancel-tasks is given.",
        .examples = "farpool token revoke ci",
    },
    {
        .name = "bench",
        .run = command_bench,
        .options = OPT(DURATION) | OPT(SIZE) | OPT(POOL) | OPT(JSON),
        .foreign_names = " benchmark perf ",
        .summary = "measure latency and throughput",
        .description = "Runs echo one at a time, then pipelined, then durably, and checks every "
                       "result. It loads the servers fully while it runs, and forgets the tasks "
                       "that it stored.",
        .examples = "farpool bench --size 4KiB --duration 5s --json",
    },
    {},
};
