#include "template/inline_script.h"

#include "base/array.h"

#include <string.h>

#define SHELL_SAFE_FORM "-- sh -c 'gzip <\"$1\" >\"$1.gz\"' sh {}"

enum operand_role : uint8_t {
    OPERAND_ENDS_OPTIONS,   /* a script file, whose arguments follow */
    OPERAND_IGNORED,        /* options may follow it */
    OPERAND_SCRIPT_WITH_C,  /* sh: the first operand is the script if -c is present */
    OPERAND_SCRIPT_DEFAULT, /* awk: the same unless an option supplies the script */
    OPERAND_HOST,           /* ssh: the operands after the first are a command line */
};

/* Options are given as strings of letters and as space-separated long names; nullptr is none. */
struct interpreter {
    const char *names; /* without a version suffix */
    enum script_language language;
    enum operand_role operand_role;
    const char *script_letters; /* the option's value is code */
    const char *script_options;
    const char *value_letters; /* the option has a value, attached or in the next word */
    const char *value_options;
    const char *suffix_letters; /* the option's value, if any, is attached */
    const char *final_letters;  /* no code follows this option's value */
    const char *safe_form;
};

static const struct interpreter interpreters[] = {
    {
        .names = "sh ash bash rbash dash hush ksh lksh mksh oksh pdksh posh yash zsh",
        .language = LANGUAGE_SHELL,
        .operand_role = OPERAND_SCRIPT_WITH_C,
        .value_options = "--rcfile --init-file --emulate",
        .safe_form = SHELL_SAFE_FORM,
    },
    {
        .names = "su runuser flock",
        .language = LANGUAGE_SHELL,
        .operand_role = OPERAND_IGNORED,
        .script_letters = "c",
        .script_options = "--command --session-command",
        .safe_form = SHELL_SAFE_FORM,
    },
    {
        /* Other programs have these names too, so their arguments are checked but not rewritten. */
        .names = "script sg",
        .language = LANGUAGE_UNKNOWN_SHELL,
        .operand_role = OPERAND_IGNORED,
        .script_letters = "c",
        .script_options = "--command",
    },
    {
        .names = "ssh",
        .language = LANGUAGE_UNKNOWN_SHELL,
        .operand_role = OPERAND_HOST,
        .value_letters = "BbcDEeFIiJLlmOoPpQRSWw",
    },
    {
        .names = "env",
        .language = LANGUAGE_OTHER,
        .script_letters = "S",
        .script_options = "--split-string",
        .value_letters = "aCu",
        .safe_form = "-- env PROGRAM {}",
    },
    {
        .names = "csh tcsh fish",
        .language = LANGUAGE_OTHER,
        .script_letters = "c",
        .script_options = "--command --init-command",
        .safe_form = SHELL_SAFE_FORM,
    },
    {
        .names = "python pypy",
        .language = LANGUAGE_OTHER,
        .script_letters = "c",
        .value_letters = "mWX",
        .final_letters = "cm",
        .safe_form = "-- python3 -c 'import sys; print(sys.argv[1])' {}",
    },
    {
        .names = "perl",
        .language = LANGUAGE_OTHER,
        .script_letters = "eE",
        .value_letters = "I",
        .suffix_letters = "CDFimMx",
        .safe_form = "-- perl -e 'print $ARGV[0]' -- {}",
    },
    {
        .names = "ruby",
        .language = LANGUAGE_OTHER,
        .script_letters = "e",
        .value_letters = "CEIr",
        .suffix_letters = "Fix",
        .safe_form = "-- ruby -e 'puts ARGV[0]' -- {}",
    },
    {
        .names = "node nodejs bun",
        .language = LANGUAGE_OTHER,
        .script_letters = "ep",
        .script_options = "--eval --print",
        .value_letters = "Cr",
        .safe_form = "-- node -e 'console.log(process.argv[1])' -- {}",
    },
    {
        .names = "php",
        .language = LANGUAGE_OTHER,
        .script_letters = "rBRE",
        .script_options = "--run",
        .value_letters = "cdfz",
        .safe_form = "-- php -r 'echo $argv[1];' -- {}",
    },
    {
        .names = "lua luajit R Rscript julia",
        .language = LANGUAGE_OTHER,
        .script_letters = "eE",
        .script_options = "--eval",
        .value_letters = "lLpt",
        .safe_form = "--env ITEM={} -- PROGRAM -e 'CODE THAT READS THE VARIABLE ITEM'",
    },
    {
        .names = "awk gawk mawk nawk original-awk",
        .language = LANGUAGE_OTHER,
        .operand_role = OPERAND_SCRIPT_DEFAULT,
        .script_letters = "e",
        .script_options = "--source",
        .value_letters = "EfFilvW",
        .value_options = "--assign --field-separator --include --load",
        .final_letters = "Ef",
        .safe_form = "--env ITEM={} -- awk 'BEGIN { print ENVIRON[\"ITEM\"] }'",
    },
};

/* The state of parsing one interpreter's arguments. */
struct invocation {
    const struct interpreter *interpreter;
    const char *program;
    const char *const *words;
    size_t count;
    size_t index; /* of the word being parsed */
    struct inline_script *scripts;
    bool has_c_option;
    bool has_script_option;
};

bool word_list_contains(const char *list, const char *word, size_t length)
{
    while (list && *list) {
        size_t entry_length = strcspn(list, " ");
        if (entry_length == length && strncmp(list, word, length) == 0)
            return true;
        list += entry_length + (list[entry_length] == ' ');
    }
    return false;
}

static bool has_letter(const char *letters, char letter)
{
    return letters && letter != '\0' && strchr(letters, letter);
}

/* Ignores a version suffix, as in python3.11 and bash-5.2, and the suffix -static. */
static const struct interpreter *find_interpreter(const char *program)
{
    const char *suffix = strstr(program, "-static");
    size_t length = suffix ? (size_t)(suffix - program) : strlen(program);
    while (length > 0 && strchr("0123456789.-", program[length - 1]))
        length--;
    for (size_t i = 0; i < ARRAY_LENGTH(interpreters); i++)
        if (word_list_contains(interpreters[i].names, program, length))
            return &interpreters[i];
    return nullptr;
}

static void mark_script(struct invocation *invocation, size_t offset)
{
    const struct interpreter *interpreter = invocation->interpreter;
    size_t index = invocation->index;
    if (index < invocation->count && invocation->scripts[index].language == LANGUAGE_NONE)
        invocation->scripts[index] = (struct inline_script){
            interpreter->language, offset, invocation->program, interpreter->safe_form};
}

/* Marks the value of a script option, which is at `offset` or, if the word ends there, next. */
static void mark_option_value(struct invocation *invocation, size_t offset)
{
    invocation->has_script_option = true;
    if (invocation->words[invocation->index][offset] != '\0') {
        mark_script(invocation, offset);
        return;
    }
    /* In `node -p -e CODE`, the next word is another script option. */
    const char *next =
        invocation->index + 1 < invocation->count ? invocation->words[invocation->index + 1] : "";
    if (next[0] == '-' && has_letter(invocation->interpreter->script_letters, next[1]) &&
        next[2] == '\0')
        return;
    invocation->index++;
    mark_script(invocation, 0);
}

static void parse_long_option(struct invocation *invocation, const char *word)
{
    const struct interpreter *interpreter = invocation->interpreter;
    size_t length = strcspn(word, "=");
    bool has_value = word[length] == '=';
    if (word_list_contains(interpreter->script_options, word, length))
        mark_option_value(invocation, length + has_value);
    else if (!has_value && word_list_contains(interpreter->value_options, word, length))
        invocation->index++;
    else if (word_list_contains("--file --exec", word, length))
        invocation->has_script_option = true; /* gawk's long forms of -f and -E */
}

/* Returns false if no code can follow. */
static bool parse_short_options(struct invocation *invocation, const char *word)
{
    const struct interpreter *interpreter = invocation->interpreter;
    for (size_t i = 1; word[i] && !has_letter(interpreter->suffix_letters, word[i]); i++) {
        if (interpreter->operand_role == OPERAND_SCRIPT_WITH_C) {
            /* A shell's -o takes the next word, wherever it is in the cluster. */
            invocation->has_c_option |= word[i] == 'c';
            invocation->index += word[i] == 'o' || word[i] == 'O';
        } else if (has_letter(interpreter->script_letters, word[i])) {
            if (word[i] == 'p' && strcmp(word + i, "pe") == 0)
                continue; /* node's alias for -p -e */
            mark_option_value(invocation, i + 1);
            return !has_letter(interpreter->final_letters, word[i]);
        } else if (has_letter(interpreter->value_letters, word[i])) {
            invocation->index += word[i + 1] == '\0';
            return !has_letter(interpreter->final_letters, word[i]);
        }
    }
    return true;
}

/* Returns false if no code can follow. `operand_count` includes this operand. */
static bool parse_operand(struct invocation *invocation, size_t operand_count)
{
    const char *previous = invocation->words[invocation->index - 1];
    switch (invocation->interpreter->operand_role) {
    case OPERAND_ENDS_OPTIONS:
        /* The word may instead be the value of a long option that is not in the table. */
        return strncmp(previous, "--", 2) == 0 && !strchr(previous, '=');
    case OPERAND_IGNORED:
        return operand_count == 1;
    case OPERAND_SCRIPT_WITH_C:
        if (invocation->has_c_option)
            mark_script(invocation, 0);
        break;
    case OPERAND_SCRIPT_DEFAULT:
        if (!invocation->has_script_option)
            mark_script(invocation, 0);
        break;
    case OPERAND_HOST:
        if (operand_count == 1)
            return true;
        for (; invocation->index < invocation->count; invocation->index++)
            mark_script(invocation, 0);
        break;
    }
    return false;
}

static void parse_invocation(struct invocation *invocation)
{
    enum operand_role role = invocation->interpreter->operand_role;
    size_t operand_count = 0;
    bool accepts_options = true;
    for (bool has_more = true; has_more && ++invocation->index < invocation->count;) {
        const char *word = invocation->words[invocation->index];
        bool is_option = accepts_options &&
                         (word[0] == '-' || (word[0] == '+' && role == OPERAND_SCRIPT_WITH_C));
        if (!is_option)
            has_more = parse_operand(invocation, ++operand_count);
        else if (strcmp(word, "--") == 0)
            accepts_options = role == OPERAND_IGNORED; /* su passes the rest to the shell */
        else if (word[1] == '-')
            parse_long_option(invocation, word);
        else
            has_more = parse_short_options(invocation, word);
    }
}

void inline_script_classify(const char *const *words, size_t count, struct inline_script *scripts)
{
    for (size_t i = 0; i < count; i++)
        scripts[i] = (struct inline_script){};
    for (size_t i = 0; i < count; i++) {
        const char *slash = strrchr(words[i], '/');
        const char *program = slash ? slash + 1 : words[i];
        const struct interpreter *interpreter = find_interpreter(program);
        if (interpreter && scripts[i].language == LANGUAGE_NONE)
            parse_invocation(&(struct invocation){interpreter, program, words, count, .index = i,
                                                  .scripts = scripts});
    }
}
