#include "template/shell_lexer.h"

#include "base/buffer.h"
#include "io/diagnostics.h"
#include "template/inline_script.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static constexpr int MAX_NESTING_DEPTH = 32;
static constexpr char PLACEHOLDER_MARK = '\x01'; /* stands for a placeholder in a word's text */
static constexpr char AFTER_ESCAPE[] = "directly after a backslash or a dollar sign";

struct shell_lexer {
    const char *script;
    size_t position;
    struct placeholder *placeholders;
    size_t placeholder_count;
    size_t next_placeholder; /* the first whose offset is at least `position` */
    int depth;
    bool has_here_document; /* its body starts on the next line */
    bool has_double_bracket;
    fp_error error; /* the first */
};

struct shell_word {
    size_t text_offset;
    size_t first_placeholder; /* including those in its command substitutions */
    size_t end_placeholder;
};

/* The words of the simple command being read, without quotes and redirections. */
struct simple_command {
    struct buffer text;  /* consecutive null-terminated words */
    struct buffer words; /* an array of struct shell_word */
    struct shell_word current;
    bool is_in_word;
    bool is_redirection_target; /* the current or next word is one */
};

static char peek_char(const struct shell_lexer *lexer)
{
    return lexer->script[lexer->position];
}

static bool is_at_text(const struct shell_lexer *lexer, const char *text)
{
    return strncmp(lexer->script + lexer->position, text, strlen(text)) == 0;
}

static bool is_at_placeholder(const struct shell_lexer *lexer)
{
    return lexer->next_placeholder < lexer->placeholder_count &&
           lexer->placeholders[lexer->next_placeholder].offset == lexer->position;
}

static void append_char(struct buffer *text, char c)
{
    if (text)
        check_memory(buffer_append(text, &c, 1));
}

/* Consumes a placeholder, if one is next. `text`, here and below, collects the word or is nullptr.
 */
static bool accept_placeholder(struct shell_lexer *lexer, enum shell_quoting quoting,
                               struct buffer *text)
{
    if (!is_at_placeholder(lexer))
        return false;
    struct placeholder *placeholder = &lexer->placeholders[lexer->next_placeholder++];
    placeholder->quoting = quoting;
    lexer->position += placeholder->length;
    append_char(text, PLACEHOLDER_MARK);
    return true;
}

/* Fails for a placeholder in the range, except {#}, which is replaced with digits directly. */
static void reject_placeholders(struct shell_lexer *lexer, size_t first, size_t end,
                                const char *location, const char *program)
{
    for (size_t i = first; i < end && lexer->error.status == FP_OK; i++)
        if (lexer->placeholders[i].source != SOURCE_SEQUENCE)
            fp_error_set(&lexer->error, FP_EINVAL, "%s%s", location, program);
}

static void restrict_placeholders(struct shell_lexer *lexer, size_t first, size_t end,
                                  enum value_restriction restriction)
{
    for (size_t i = first; i < end; i++)
        if (lexer->placeholders[i].restriction < restriction)
            lexer->placeholders[i].restriction = restriction;
}

/* Consumes one character. A placeholder there is rejected as being at `location`. */
static void skip_char(struct shell_lexer *lexer, const char *location)
{
    size_t index = lexer->next_placeholder;
    if (accept_placeholder(lexer, QUOTING_NONE, nullptr))
        reject_placeholders(lexer, index, index + 1, location, "");
    else if (peek_char(lexer) != '\0')
        lexer->position++;
}

static void skip_syntax(struct shell_lexer *lexer, size_t length)
{
    for (size_t end = lexer->position + length; lexer->position < end && peek_char(lexer);)
        skip_char(lexer, AFTER_ESCAPE);
}

static void copy_char(struct shell_lexer *lexer, struct buffer *text)
{
    if (peek_char(lexer) != '\0')
        append_char(text, peek_char(lexer));
    skip_syntax(lexer, 1);
}

/* Stops lexing, at a construct whose end is not determined. */
static void skip_remainder(struct shell_lexer *lexer, const char *location)
{
    while (peek_char(lexer) != '\0')
        skip_char(lexer, location);
}

static void lex_commands(struct shell_lexer *lexer, char terminator);
static void lex_expansion(struct shell_lexer *lexer, struct buffer *text);

static void lex_escape(struct shell_lexer *lexer, struct buffer *text)
{
    skip_syntax(lexer, 1);
    copy_char(lexer, text);
}

/* Lexes from the opening quote through the closing one. */
static void lex_quoted(struct shell_lexer *lexer, enum shell_quoting quoting, struct buffer *text)
{
    char quote = peek_char(lexer);
    skip_syntax(lexer, 1);
    while (peek_char(lexer) != '\0') {
        char c = peek_char(lexer);
        if (accept_placeholder(lexer, quoting, text))
            continue;
        if (c == quote)
            break;
        if (c == '\\' && quoting != QUOTING_SINGLE)
            lex_escape(lexer, text);
        else if ((c == '$' || c == '`') && quoting == QUOTING_DOUBLE)
            lex_expansion(lexer, text);
        else
            copy_char(lexer, text);
    }
    skip_syntax(lexer, 1);
}

/* Lexes from `open` through the matching `close`. */
static void lex_arithmetic(struct shell_lexer *lexer, char open, char close)
{
    size_t level = 0;
    do {
        size_t index = lexer->next_placeholder;
        char c = peek_char(lexer);
        if (accept_placeholder(lexer, QUOTING_DOUBLE, nullptr)) {
            restrict_placeholders(lexer, index, index + 1, RESTRICTION_INTEGER);
        } else if (c == '$' || c == '`') {
            lex_expansion(lexer, nullptr);
        } else {
            level += (size_t)(c == open) - (size_t)(c == close);
            skip_syntax(lexer, 1);
        }
    } while (level > 0 && peek_char(lexer) != '\0');
}

/* Lexes from the brace of ${...} through the closing one. */
static void lex_parameter(struct shell_lexer *lexer)
{
    static constexpr char location[] = "inside ${...}";
    size_t first = lexer->next_placeholder;
    skip_syntax(lexer, 1);
    for (char c; (c = peek_char(lexer)) != '\0' && c != '}';) {
        if (is_at_placeholder(lexer))
            skip_char(lexer, location);
        else if (c == '\'') /* literal or a quote, depending on the operator and the shell */
            skip_remainder(lexer, "after a single quote inside ${...}");
        else if (c == '"')
            lex_quoted(lexer, QUOTING_DOUBLE, nullptr);
        else if (c == '\\')
            lex_escape(lexer, nullptr);
        else if (c == '$' || c == '`')
            lex_expansion(lexer, nullptr);
        else
            skip_syntax(lexer, 1);
    }
    skip_syntax(lexer, 1);
    reject_placeholders(lexer, first, lexer->next_placeholder, location, "");
}

/* Lexes the construct that starts with '$' or '`'. */
static void lex_expansion(struct shell_lexer *lexer, struct buffer *text)
{
    bool is_backquote = peek_char(lexer) == '`';
    copy_char(lexer, text);
    if (++lexer->depth > MAX_NESTING_DEPTH) {
        skip_remainder(lexer, "after expansions that are nested too deeply");
    } else if (is_backquote) {
        lex_commands(lexer, '`');
    } else if (is_at_placeholder(lexer) || peek_char(lexer) == '$') {
        skip_syntax(lexer, 1);
    } else if (is_at_text(lexer, "((")) {
        lex_arithmetic(lexer, '(', ')');
    } else if (peek_char(lexer) == '[') {
        lex_arithmetic(lexer, '[', ']');
    } else if (peek_char(lexer) == '(') {
        skip_syntax(lexer, 1);
        lex_commands(lexer, ')');
    } else if (peek_char(lexer) == '{') {
        lex_parameter(lexer);
    }
    lexer->depth--;
}

static bool is_one_of(const char *word, const char *list)
{
    return word_list_contains(list, word, strlen(word));
}

/* Whether a placeholder is in the subscript of an assignment, as in NAME[{}]=VALUE. */
static bool has_placeholder_in_subscript(const char *word)
{
    const char *open = strchr(word, '[');
    const char *mark = open ? strchr(open, PLACEHOLDER_MARK) : nullptr;
    return mark && open > word && !memchr(word, '=', (size_t)(open - word)) &&
           (strstr(mark, "]=") || strstr(mark, "]+="));
}

static bool is_evaluated_operand(const struct shell_lexer *lexer, const char *const *words,
                                 size_t count, size_t index)
{
    static constexpr char operators[] = "-eq -ne -lt -le -gt -ge";
    bool is_compared = (index > 0 && is_one_of(words[index - 1], operators)) ||
                       (index + 1 < count && is_one_of(words[index + 1], operators));
    return (lexer->has_double_bracket && is_compared) || has_placeholder_in_subscript(words[index]);
}

/* Returns the index of the command's name, after reserved words and assignments. */
static size_t find_command_name(const char *const *words, size_t count)
{
    size_t index = 0;
    while (index < count &&
           (strchr(words[index], '=') ||
            is_one_of(words[index], "! { if then elif else while until do time command builtin")))
        index++;
    return index;
}

/* Restricts or rejects the placeholders in the words that the command evaluates again. */
static void check_evaluated_words(struct shell_lexer *lexer, const struct shell_word *ranges,
                                  const char *const *words, size_t count, char terminator)
{
    struct inline_script *scripts = check_allocation(calloc(count, sizeof *scripts));
    inline_script_classify(words, count, scripts);
    size_t name_index = find_command_name(words, count);
    const char *name = name_index < count ? words[name_index] : "";
    lexer->has_double_bracket |= strcmp(name, "[[") == 0;
    for (size_t i = 0; i < count; i++) {
        size_t first = ranges[i].first_placeholder;
        size_t end = ranges[i].end_placeholder;
        bool is_argument = i > name_index;
        if (scripts[i].language == LANGUAGE_OTHER)
            reject_placeholders(lexer, first, end, "in a nested script for ", scripts[i].program);
        else if (scripts[i].language != LANGUAGE_NONE ||
                 (is_argument && is_one_of(name, "eval trap alias")))
            restrict_placeholders(lexer, first, end, RESTRICTION_NO_METACHARACTERS);
        else if (strchr(words[i], PLACEHOLDER_MARK) &&
                 ((is_argument && strcmp(name, "let") == 0) ||
                  is_evaluated_operand(lexer, words, count, i)))
            restrict_placeholders(lexer, first, end, RESTRICTION_INTEGER);
    }
    if (terminator == ')' && strcmp(name, "case") == 0) /* its patterns unbalance the parentheses */
        skip_remainder(lexer, "after a case statement inside $(...)");
    free(scripts);
}

static void begin_word(const struct shell_lexer *lexer, struct simple_command *command)
{
    if (!command->is_in_word)
        command->current = (struct shell_word){command->text.len, lexer->next_placeholder, 0};
    command->is_in_word = true;
}

static void end_word(const struct shell_lexer *lexer, struct simple_command *command)
{
    if (!command->is_in_word)
        return;
    append_char(&command->text, '\0');
    command->current.end_placeholder = lexer->next_placeholder;
    if (!command->is_redirection_target)
        check_memory(buffer_append(&command->words, &command->current, sizeof command->current));
    command->is_in_word = command->is_redirection_target = false;
}

static void end_command(struct shell_lexer *lexer, struct simple_command *command, char terminator)
{
    end_word(lexer, command);
    const struct shell_word *ranges = (const struct shell_word *)command->words.data;
    size_t count = command->words.len / sizeof *ranges;
    if (count > 0) {
        const char **words = (const char **)check_allocation(calloc(count, sizeof *words));
        for (size_t i = 0; i < count; i++)
            words[i] = (const char *)command->text.data + ranges[i].text_offset;
        check_evaluated_words(lexer, ranges, words, count, terminator);
        free((void *)words);
    }
    command->text.len = command->words.len = 0;
    command->is_redirection_target = false;
}

static void lex_redirection(struct shell_lexer *lexer, struct simple_command *command)
{
    /* A digit directly before the operator is a file descriptor, not a word. */
    if (command->is_in_word && command->text.len == command->current.text_offset + 1) {
        uint8_t c = command->text.data[command->current.text_offset];
        command->is_redirection_target |= c >= '0' && c <= '9';
    }
    end_word(lexer, command);
    lexer->has_here_document |= is_at_text(lexer, "<<") && !is_at_text(lexer, "<<<");
    do
        skip_syntax(lexer, 1);
    while (!is_at_placeholder(lexer) && peek_char(lexer) != '\0' &&
           strchr("<>&|", peek_char(lexer)));
    command->is_redirection_target = true;
}

static void lex_comment(struct shell_lexer *lexer, char terminator)
{
    while (peek_char(lexer) != '\0' && peek_char(lexer) != '\n' &&
           !(terminator == '`' && peek_char(lexer) == '`'))
        if (!accept_placeholder(lexer, QUOTING_NONE, nullptr))
            skip_syntax(lexer, 1);
}

static void lex_word_part(struct shell_lexer *lexer, struct simple_command *command,
                          char terminator)
{
    struct buffer *text = &command->text;
    char c = peek_char(lexer);
    begin_word(lexer, command);
    if (c == '\\' && terminator == '`') {
        skip_remainder(lexer, "after a backslash inside `...`");
    } else if (c == '\\') {
        lex_escape(lexer, text);
    } else if (c == '\'' || c == '"') {
        lex_quoted(lexer, c == '"' ? QUOTING_DOUBLE : QUOTING_SINGLE, text);
    } else if (is_at_text(lexer, "$'")) {
        skip_syntax(lexer, 1);
        lex_quoted(lexer, QUOTING_DOLLAR_SINGLE, text);
    } else if (c == '$' || c == '`') {
        lex_expansion(lexer, text);
    } else {
        copy_char(lexer, text);
    }
}

/* Lexes a command list through `terminator`, which is NUL for the whole script. */
static void lex_commands(struct shell_lexer *lexer, char terminator)
{
    struct simple_command command = {};
    size_t subshell_level = 0;
    for (char c; (c = peek_char(lexer)) != '\0';) {
        if (is_at_placeholder(lexer)) {
            begin_word(lexer, &command);
            accept_placeholder(lexer, QUOTING_NONE, &command.text);
        } else if (c == terminator && (c == '`' || subshell_level == 0)) {
            break;
        } else if (c == ' ' || c == '\t') {
            end_word(lexer, &command);
            skip_syntax(lexer, 1);
        } else if (is_at_text(lexer, "\\\n")) {
            skip_syntax(lexer, 2);
        } else if (c == '#' && !command.is_in_word) {
            lex_comment(lexer, terminator);
        } else if (c == '<' || c == '>') {
            lex_redirection(lexer, &command);
        } else if (is_at_text(lexer, "((")) {
            end_command(lexer, &command, terminator);
            lex_arithmetic(lexer, '(', ')');
        } else if (strchr(";&|()\n", c)) {
            end_command(lexer, &command, terminator);
            subshell_level += (size_t)(c == '(') - (size_t)(c == ')' && subshell_level > 0);
            skip_syntax(lexer, 1);
            if (c == '\n' && lexer->has_here_document)
                skip_remainder(lexer, "in or after a here-document");
        } else {
            lex_word_part(lexer, &command, terminator);
        }
    }
    end_command(lexer, &command, terminator);
    skip_syntax(lexer, 1);
    buffer_fini(&command.text);
    buffer_fini(&command.words);
}

fp_status shell_lexer_analyze(const char *script, size_t offset, struct placeholder *placeholders,
                              size_t count, fp_error *error)
{
    assert(count == 0 || placeholders[0].offset >= offset);
    struct shell_lexer lexer = {script, offset, placeholders, .placeholder_count = count};
    lex_commands(&lexer, '\0');
    assert(lexer.next_placeholder == count);
    return lexer.error.status == FP_OK
               ? FP_OK
               : fp_error_set(error, lexer.error.status, "%s", lexer.error.message);
}
