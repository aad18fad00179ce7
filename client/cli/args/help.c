#include "args/help.h"

#include "base/array.h"

#include <string.h>

static constexpr int WIDTH = 80;
static constexpr int OPTION_COLUMN = 29;
static constexpr int COMMAND_COLUMN = 16;
static constexpr int EXIT_CODE_COLUMN = 12;

static const char *const exit_codes[][2] = {
    {"0", "success"},
    {"N", "a command's own exit code, or 128 plus the signal that killed it"},
    {"1", "a function failed"},
    {"75", "the --wait timeout expired"},
    {"123", "some items of map failed"},
    {"124", "the task timed out"},
    {"125",
     "an error in farpool: usage, no server, access denied, task rejected or lost, unknown handle"},
    {"126, 127", "the command could not be executed, or was not found"},
    {"130", "the task was cancelled"},
};

/* Word-wraps `text`, with the cursor already at column `indent`. A newline starts a paragraph. */
static void print_wrapped(FILE *file, const char *text, int indent)
{
    int column = indent;
    while (*text) {
        int len = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + len >= WIDTH)
            column = fprintf(file, "\n%*s", indent, "") - 1;
        column += fprintf(file, "%s%.*s", column > indent ? " " : "", len, text);
        text += len;
        if (*text == '\n')
            column = fprintf(file, "\n\n%*s", indent, "") - 2;
        text += *text != '\0';
    }
    fputc('\n', file);
}

static void print_entry(FILE *file, const char *term, int column, const char *description)
{
    fprintf(file, "  %-*s  ", column - 4, term);
    print_wrapped(file, description, column);
}

static void print_options(FILE *file, const char *heading, option_set options)
{
    if (options)
        fprintf(file, "\n%s:\n", heading);
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!(options & OPTION_BIT(id)))
            continue;
        struct option_spec spec = option_get_spec(id);
        char letter[] = {'-', spec.letter, ',', '\0'};
        char term[WIDTH];
        snprintf(term, sizeof term, "%3s --%s%s%s", spec.letter ? letter : "", spec.name,
                 spec.value ? " " : "", spec.value ? spec.value : "");
        print_entry(file, term, OPTION_COLUMN, spec.help);
    }
}

const char *help_get_operand_syntax(enum operand_kind operands)
{
    static const char *const syntax[] = {
        [OPERANDS_NONE] = "",
        [OPERANDS_POOL_NAME] = "NAME",
        [OPERANDS_TOKEN_NAME] = "NAME",
        [OPERANDS_HANDLE] = "HANDLE",
        [OPERANDS_HANDLES] = "HANDLE...",
        [OPERANDS_TASK] = "FUNCTION [INPUT]",
        [OPERANDS_COMMAND] = "-- COMMAND [ARG]...",
    };
    return syntax[operands];
}

void help_print_overview(FILE *file, const struct command *commands)
{
    fputs("Usage: farpool COMMAND [OPTION]... [ARGUMENT]...\n\n", file);
    print_wrapped(file,
                  "Runs commands and functions in the thread pools of one or more farpoold "
                  "servers. To start a local server, run farpoold with no arguments.\n"
                  "'farpool COMMAND --help' describes a command. A duration, DUR, is written like "
                  "250ms, 30s, 5m, 2h or 1d.",
                  0);
    fputs("\nCommands:\n", file);
    for (const struct command *command = commands; command->name; command++)
        print_entry(file, command->name, COMMAND_COLUMN, command->summary);
    print_options(file, "Common options", OPTS_COMMON);
    fputs("\nExit status:\n", file);
    for (size_t i = 0; i < ARRAY_LENGTH(exit_codes); i++)
        print_entry(file, exit_codes[i][0], EXIT_CODE_COLUMN, exit_codes[i][1]);
}

void help_print_group(const struct command *commands, const char *group)
{
    printf("Usage: farpool %s COMMAND [OPTION]... [NAME]\n\n"
           "'farpool %s COMMAND --help' describes a command.\n\nCommands:\n",
           group, group);
    for (const struct command *command = commands; command->name; command++)
        if (command_get_subcommand(command, group))
            print_entry(stdout, command->name, COMMAND_COLUMN, command->summary);
}

static void print_usage(const char *prefix, const struct command *command,
                        enum operand_kind operands)
{
    printf("%s farpool %s [OPTION]...%s%s\n", prefix, command->name,
           operands == OPERANDS_NONE ? "" : " ", help_get_operand_syntax(operands));
}

void help_print_command(const struct command *command)
{
    print_usage("Usage:", command, command->operands);
    if (command->operands == OPERANDS_TASK)
        print_usage("   or:", command, OPERANDS_COMMAND);
    putchar('\n');
    print_wrapped(stdout, command->description, 0);
    print_options(stdout, "Options", command->options);
    print_options(stdout, "Common options", OPTS_COMMON & ~OPT(VERSION));
    if (command->examples)
        puts("\nExamples:");
    for (const char *line = command->examples; line && *line;) {
        int len = (int)strcspn(line, "\n");
        printf("  %.*s\n", len, line);
        line += len + (line[len] != '\0');
    }
}
