#include "args/usage_errors.h"

#include "io/diagnostics.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static constexpr size_t WORD_SIZE = 64;
static constexpr size_t LIST_SIZE = 256;

int report_usage_error(const struct command *command, const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    print_error("%s", message);
    fprintf(stderr, "See 'farpool %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_CLIENT_ERROR;
}

/* Returns the Levenshtein distance. `candidate` is shorter than WORD_SIZE. */
static size_t get_edit_distance(const char *input, const char *candidate)
{
    size_t len = strlen(candidate);
    size_t row[WORD_SIZE];
    for (size_t j = 0; j <= len; j++)
        row[j] = j;
    for (; *input; input++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= len; j++) {
            size_t substitution = diagonal + (tolower((unsigned char)*input) != candidate[j - 1]);
            diagonal = row[j];
            row[j] = MIN(substitution, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[len];
}

struct suggestion {
    const char *input;
    const char *name; /* nullptr until a similar name is found */
    size_t distance;
};

static void consider_candidate(struct suggestion *suggestion, const char *candidate)
{
    size_t distance = get_edit_distance(suggestion->input, candidate);
    bool is_similar = distance <= (strlen(candidate) > 3 ? 2 : 1);
    if (is_similar && (!suggestion->name || distance < suggestion->distance))
        *suggestion = (struct suggestion){suggestion->input, candidate, distance};
}

static void append_to_list(char list[LIST_SIZE], const char *prefix, const char *name)
{
    size_t len = strlen(list);
    snprintf(list + len, LIST_SIZE - len, "%s%s%s", len ? ", " : "", prefix, name);
}

static int report_unknown_subcommand(const struct command *commands, const char *group,
                                     const char *next_word)
{
    char subcommands[LIST_SIZE] = "";
    for (const struct command *command = commands; command->name; command++)
        if (command_get_subcommand(command, group))
            append_to_list(subcommands, "", command_get_subcommand(command, group));
    const char *hint =
        strcmp(group, "pool") == 0 ? "; 'farpool shutdown --pool NAME' shuts a pool down" : "";
    if (next_word)
        return report_usage_error(nullptr, "'%s %s' is not a command; %s takes one of: %s%s", group,
                                  next_word, group, subcommands, hint);
    return report_usage_error(nullptr, "%s takes one of: %s%s", group, subcommands, hint);
}

int report_unknown_command(const struct command *commands, const char *word, const char *next_word)
{
    if (command_is_group(commands, word))
        return report_unknown_subcommand(commands, word, next_word);
    if (*word == '\0')
        return report_usage_error(nullptr, "the command name is an empty string");
    char delimited_word[WORD_SIZE];
    snprintf(delimited_word, sizeof delimited_word, " %s ", word);
    if (strstr(" start serve server daemon ", delimited_word))
        return report_usage_error(
            nullptr, "'%s' is not a command; the server is a separate program, farpoold", word);

    struct suggestion suggestion = {.input = word};
    for (const struct command *command = commands; command->name; command++) {
        if (command->foreign_names && strstr(command->foreign_names, delimited_word))
            suggestion = (struct suggestion){word, command->name, 0};
        consider_candidate(&suggestion, command->name);
    }
    if (suggestion.name)
        return report_usage_error(nullptr, "'%s' is not a command; did you mean '%s'?", word,
                                  suggestion.name);
    return report_usage_error(
        nullptr, "'%s' is not a command; to run a program, write 'farpool run -- %s'", word, word);
}

/* Returns the options whose long or short form is `word`. */
static option_set find_options(const char *word)
{
    option_set found = 0;
    for (int id = 0; id < OPTION_COUNT; id++) {
        struct option_spec spec = option_get_spec(id);
        if (word[1] == '-' ? strcmp(word + 2, spec.name) == 0 : word[1] == spec.letter)
            found |= OPTION_BIT(id);
    }
    return found;
}

static int report_inapplicable_option(const struct command *commands, const struct command *command,
                                      const char *word, option_set matches)
{
    if (!command)
        return report_usage_error(nullptr, "%s must follow the command's name", word);
    if (command->operands == OPERANDS_TASK && matches & OPT(KEY))
        return report_usage_error(
            command,
            "a --key names one stored task, and %s runs many and stores none; use "
            "'farpool submit --key' for each",
            command->name);
    if (command->operands == OPERANDS_TASK && matches & OPTS_PERIODIC)
        return report_usage_error(
            command, "a periodic task has no final result for %s to print; use 'farpool submit %s'",
            command->name, word);
    if (command->options & OPT(WAIT_TIMEOUT) && matches & OPT(TIMEOUT))
        return report_usage_error(
            command,
            "--timeout limits a task when it is submitted; to limit this wait, use --wait DUR");

    char command_names[LIST_SIZE] = "";
    for (const struct command *other = commands; other->name; other++)
        if (other->options & matches)
            append_to_list(command_names, "", other->name);
    return report_usage_error(command, "%s does not take %s; it is an option of: %s", command->name,
                              word, command_names);
}

int report_unknown_option(const struct command *commands, const struct command *command,
                          const char *word)
{
    /* Omit the value, which may be a secret. */
    char name[WORD_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    bool is_long = name[1] == '-';
    bool takes_task = command && command->operands == OPERANDS_TASK;
    option_set matches = find_options(name);
    if (matches && (is_long || !takes_task))
        return report_inapplicable_option(commands, command, name, matches);

    option_set allowed = OPTS_COMMON | (command ? command->options : 0);
    struct suggestion suggestion = {.input = name + 2};
    for (int id = 0; is_long && id < OPTION_COUNT; id++)
        if (allowed & OPTION_BIT(id))
            consider_candidate(&suggestion, option_get_spec(id).name);
    if (suggestion.name)
        return report_usage_error(command, "unknown option %s; did you mean --%s?", name,
                                  suggestion.name);
    if (takes_task)
        return report_usage_error(
            command,
            "unknown option %s; put -- before a COMMAND, or before an INPUT that starts "
            "with a dash",
            name);
    return report_usage_error(command, "unknown option %s", name);
}

int report_missing_option(const struct command *command)
{
    char names[LIST_SIZE] = "";
    struct option_spec spec = {0};
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (command->required_options & OPTION_BIT(id)) {
            spec = option_get_spec(id);
            append_to_list(names, "--", spec.name);
        }
    }
    if (strchr(names, ','))
        return report_usage_error(command, "%s needs at least one of: %s", command->name, names);
    return report_usage_error(command, "%s needs %s (%s)", command->name, names, spec.help);
}
