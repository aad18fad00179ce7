#include "args/arguments.h"

#include "args/help.h"
#include "args/usage_errors.h"
#include "io/diagnostics.h"
#include "text/name.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static constexpr int LONG_OPTION_BASE = 256; /* getopt_long returns this plus the option's id */
static constexpr int OPERAND_CODE = 1;       /* getopt_long returns this for an operand */

struct argument_parser {
    const struct command *commands;
    struct arguments *arguments;
    option_set allowed;
    bool stops_at_operand;
    bool has_leading_separator; /* "--" precedes every operand */
};

struct getopt_tables {
    char short_options[2 * OPTION_COUNT + 3];
    struct option long_options[OPTION_COUNT + 1];
};

static void build_getopt_tables(struct getopt_tables *tables, option_set allowed)
{
    *tables = (struct getopt_tables){.short_options = "-:"};
    char *letter = tables->short_options + 2;
    struct option *name = tables->long_options;
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!(allowed & OPTION_BIT(id)))
            continue;
        struct option_spec spec = option_get_spec(id);
        bool accepts_boolean = OPTION_BIT(id) & OPTS_POOL_SETTINGS;
        int has_arg = spec.value        ? required_argument
                      : accepts_boolean ? optional_argument
                                        : no_argument;
        *name++ = (struct option){spec.name, has_arg, nullptr, LONG_OPTION_BASE + id};
        if (spec.letter)
            *letter++ = spec.letter;
        if (spec.letter && spec.value)
            *letter++ = ':';
    }
}

static enum option_id get_option_id(int code)
{
    if (code >= LONG_OPTION_BASE)
        return code - LONG_OPTION_BASE;
    enum option_id id = 0;
    while (option_get_spec(id).letter != code)
        id++;
    return id;
}

static int parse_option(struct argument_parser *parser, int code, const char *word)
{
    const struct command *command = parser->arguments->command;
    if (code == ':') {
        struct option_spec spec = option_get_spec(get_option_id(optopt));
        return report_usage_error(command, "--%s needs a value: --%s %s", spec.name, spec.name,
                                  spec.value);
    }
    if (code == '?' && optopt >= LONG_OPTION_BASE)
        return report_usage_error(command, "--%s takes no value",
                                  option_get_spec(get_option_id(optopt)).name);
    if (code == '?')
        return report_unknown_option(parser->commands, command,
                                     optopt ? (char[]){'-', (char)optopt, '\0'} : word);

    fp_error error;
    if (options_set(&parser->arguments->options, get_option_id(code), optarg, &error) != FP_OK)
        return report_error("--%s: %s", option_get_spec(get_option_id(code)).name, error.message);
    return 0;
}

/* Parses from argv[1], and sets `*next_index` to the index of the first unparsed word. */
static int parse_options(struct argument_parser *parser, int argc, char **argv, int *next_index)
{
    struct string_list *operands = &parser->arguments->operands;
    struct getopt_tables tables;
    build_getopt_tables(&tables, parser->allowed);
    optind = 0;
    for (int word_index = 1;; word_index = optind) {
        int code = getopt_long(argc, argv, tables.short_options, tables.long_options, nullptr);
        if (code == -1) {
            parser->has_leading_separator = optind > word_index && operands->count == 0;
            *next_index = optind;
            return 0;
        }
        if (code == OPERAND_CODE && parser->stops_at_operand) {
            *next_index = word_index;
            return 0;
        }
        if (code == OPERAND_CODE)
            string_list_append(operands, optarg);
        else if (parse_option(parser, code, argv[word_index]) != 0)
            return EXIT_CLIENT_ERROR;
    }
}

static int parse_handles(struct arguments *arguments)
{
    fp_error error;
    fp_status status = FP_OK;
    for (size_t i = 0; status == FP_OK && i < arguments->operands.count; i++) {
        const char *operand = arguments->operands.items[i];
        if (arguments->command->operands == OPERANDS_HANDLES && strcmp(operand, "-") == 0)
            status = handle_list_read_stdin(&arguments->handles, &error);
        else
            status = handle_list_append(&arguments->handles, operand, &error);
    }
    handle_list_finish(&arguments->handles);
    return report_status(status, &error);
}

static int parse_function(struct arguments *arguments)
{
    const struct command *command = arguments->command;
    const char **words = arguments->operands.items;
    if (arguments->operands.count > 2)
        return report_usage_error(
            command,
            "a function takes one INPUT, so quote it if it has spaces; to run a "
            "command, write 'farpool %s -- %s ...'",
            command->name, words[0]);
    arguments->options.task.function = words[0];
    if (words[1])
        arguments->options.task.input = (fp_bytes){words[1], strlen(words[1])};
    return 0;
}

static int parse_operands(const struct argument_parser *parser)
{
    struct arguments *arguments = parser->arguments;
    const struct command *command = arguments->command;
    const struct string_list *operands = &arguments->operands;
    enum operand_kind kind = command->operands;
    bool is_name = kind == OPERANDS_POOL_NAME || kind == OPERANDS_TOKEN_NAME;
    size_t max_count = kind == OPERANDS_NONE                ? 0
                       : is_name || kind == OPERANDS_HANDLE ? 1
                                                            : SIZE_MAX;
    if (operands->count > max_count)
        return report_usage_error(command, "unexpected argument '%s'", operands->items[max_count]);
    if (kind == OPERANDS_NONE)
        return 0;
    if (operands->count == 0)
        return report_usage_error(command, "%s needs %s", command->name,
                                  help_get_operand_syntax(kind));

    fp_error error;
    if (is_name)
        return report_status(name_validate(kind == OPERANDS_POOL_NAME ? "pool" : "token",
                                           operands->items[0], &error),
                             &error);
    if (kind == OPERANDS_HANDLE || kind == OPERANDS_HANDLES)
        return parse_handles(arguments);
    bool is_function = kind == OPERANDS_TASK && !parser->has_leading_separator;
    if (*operands->items[0] == '\0')
        return report_usage_error(command, "%s is an empty string",
                                  is_function ? "FUNCTION" : "COMMAND");
    if (is_function)
        return parse_function(arguments);
    arguments->options.task.argv = operands->items;
    return 0;
}

static int validate_options(const struct argument_parser *parser)
{
    const struct arguments *arguments = parser->arguments;
    const struct command *command = arguments->command;
    bool is_periodic = HAS_OPTION(arguments, FIXED_RATE) || HAS_OPTION(arguments, FIXED_DELAY);
    if (HAS_OPTION(arguments, JSON) && !(command->options & OPT(JSON)))
        return report_unknown_option(parser->commands, command, "--json");
    if (command->required_options && !(arguments->options.present & command->required_options))
        return report_missing_option(command);
    if (HAS_OPTION(arguments, FIXED_RATE) && HAS_OPTION(arguments, FIXED_DELAY))
        return report_usage_error(command, "--fixed-rate and --fixed-delay are mutually exclusive");
    if (HAS_OPTION(arguments, SKIP_MISSED) && !HAS_OPTION(arguments, FIXED_RATE))
        return report_usage_error(command, "--skip-missed needs --fixed-rate");
    if (HAS_OPTION(arguments, CONTINUE_ON_FAILURE) && !is_periodic)
        return report_usage_error(command,
                                  "--continue-on-failure needs --fixed-rate or --fixed-delay");
    if (HAS_OPTION(arguments, QUIET) && HAS_OPTION(arguments, JSON))
        return report_usage_error(command, "--quiet and --json are mutually exclusive");
    return 0;
}

static bool is_informational(const struct arguments *arguments)
{
    return HAS_OPTION(arguments, HELP) || HAS_OPTION(arguments, VERSION);
}

static bool is_help_option(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

/* Parses what follows the command's name, whose last word is argv[0]. */
static int parse_command_arguments(struct argument_parser *parser, int argc, char **argv)
{
    struct arguments *arguments = parser->arguments;
    const struct command *command = arguments->command;
    parser->allowed = OPTS_COMMON | command->options;
    parser->stops_at_operand = command->operands == OPERANDS_COMMAND;
    int index;
    if (parse_options(parser, argc, argv, &index) != 0)
        return EXIT_CLIENT_ERROR;
    while (index < argc)
        string_list_append(&arguments->operands, argv[index++]);
    if (is_informational(arguments))
        return 0;
    if (validate_options(parser) != 0 || parse_operands(parser) != 0)
        return EXIT_CLIENT_ERROR;
    return command->validate ? command->validate(arguments) : 0;
}

int arguments_parse(struct arguments *arguments, const struct command *commands, int argc,
                    char **argv)
{
    *arguments = (struct arguments){};
    options_init(&arguments->options);

    struct argument_parser parser = {commands, arguments, OPTS_COMMON | OPT(JSON),
                                     .stops_at_operand = true};
    int index;
    if (parse_options(&parser, argc, argv, &index) != 0)
        return EXIT_CLIENT_ERROR;
    if (index < argc && strcmp(argv[index], "help") == 0) {
        arguments->options.present |= OPT(HELP);
        index++;
    }
    if (index >= argc && is_informational(arguments))
        return 0;
    if (index >= argc) {
        help_print_overview(stderr, commands);
        return EXIT_CLIENT_ERROR;
    }

    int word_count;
    arguments->command = command_find(commands, argv + index, &word_count);
    if (arguments->command) {
        index += word_count - 1;
        return parse_command_arguments(&parser, argc - index, argv + index);
    }
    if (command_is_group(commands, argv[index]) &&
        (is_informational(arguments) || is_help_option(argv[index + 1]))) {
        arguments->options.present |= OPT(HELP);
        arguments->group = argv[index];
        return 0;
    }
    return report_unknown_command(commands, argv[index], argv[index + 1]);
}

void arguments_fini(struct arguments *arguments)
{
    options_fini(&arguments->options);
    string_list_fini(&arguments->operands);
    handle_list_fini(&arguments->handles);
}
