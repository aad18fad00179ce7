/* The description of a command. Parsing and --help derive from it, and the man pages and shell
 * completions from --help. */
#ifndef FARPOOL_CLI_COMMAND_H
#define FARPOOL_CLI_COMMAND_H

#include "args/options.h"

struct arguments;

enum operand_kind : uint8_t {
    OPERANDS_NONE,
    OPERANDS_POOL_NAME,
    OPERANDS_TOKEN_NAME,
    OPERANDS_HANDLE,
    OPERANDS_HANDLES, /* "-" reads handles from stdin */
    OPERANDS_TASK,    /* FUNCTION [INPUT], or -- COMMAND [ARG]... */
    OPERANDS_COMMAND, /* the first operand ends the options, with or without -- */
};

/* Returns the exit code, after reporting any error. */
typedef int command_fn(fp_client *client, struct arguments *arguments);

/* A command table is an array of these that ends with a null `name`. */
struct command {
    const char *name; /* one word, or a group and a subcommand separated by a space */
    command_fn *run;
    /* Optional validation before connecting. Returns an exit code, after reporting any error. */
    int (*validate)(const struct arguments *arguments);
    enum operand_kind operands;
    option_set options;          /* in addition to OPTS_COMMON */
    option_set required_options; /* at least one is required, unless it is 0 */
    const char *foreign_names;   /* its names in other tools, each surrounded by spaces */
    const char *summary;
    const char *description; /* one paragraph per line */
    const char *examples;    /* one per line */
};

/* Returns the second word of the command's name if the first is `group`, or else nullptr. */
const char *command_get_subcommand(const struct command *command, const char *group);

/* Whether `word` is the first word of a two-word command, as "pool" is. */
bool command_is_group(const struct command *commands, const char *word);

/* Finds the command named by the start of the null-terminated `words`, or returns nullptr. Sets
 * `*word_count` to the number of words in its name. */
const struct command *command_find(const struct command *commands, char *const *words,
                                   int *word_count);

#endif
