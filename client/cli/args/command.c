#include "args/command.h"

#include <string.h>

const char *command_get_subcommand(const struct command *command, const char *group)
{
    size_t length = strlen(group);
    bool is_in_group = strncmp(command->name, group, length) == 0 && command->name[length] == ' ';
    return is_in_group ? command->name + length + 1 : nullptr;
}

bool command_is_group(const struct command *commands, const char *word)
{
    for (const struct command *command = commands; command->name; command++)
        if (command_get_subcommand(command, word))
            return true;
    return false;
}

const struct command *command_find(const struct command *commands, char *const *words,
                                   int *word_count)
{
    for (const struct command *command = commands; command->name; command++) {
        const char *subcommand = command_get_subcommand(command, words[0]);
        *word_count = subcommand ? 2 : 1;
        if (subcommand ? words[1] && strcmp(subcommand, words[1]) == 0
                       : strcmp(command->name, words[0]) == 0)
            return command;
    }
    return nullptr;
}
