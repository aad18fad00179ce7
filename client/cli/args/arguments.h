/* The parsed and validated command line. */
#ifndef FARPOOL_CLI_ARGUMENTS_H
#define FARPOOL_CLI_ARGUMENTS_H

#include "args/command.h"
#include "args/handle_list.h"

struct arguments {
    const struct command *command; /* nullptr only with --help or --version */
    const char *group;             /* without a command: the group that --help describes, if any */
    struct options options;        /* a TASK operand is in options.task */
    struct string_list operands;
    struct handle_list handles;
};

#define HAS_OPTION(arguments, name)                                                                \
    (((arguments)->options.present & OPTION_BIT(OPTION_##name)) != 0)

/* Returns 0, or an exit code after reporting the error. Reads stdin for a HANDLE of "-". The caller
 * calls arguments_fini in either case. */
[[nodiscard]] int arguments_parse(struct arguments *arguments, const struct command *commands,
                                  int argc, char **argv);

void arguments_fini(struct arguments *arguments);

#endif
