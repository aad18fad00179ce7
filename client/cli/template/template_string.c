#include "template/template_string.h"

#include "io/diagnostics.h"
#include "template/shell_lexer.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void template_string_init(struct template_string *string, const char *text,
                          const struct placeholder_syntax *syntax,
                          const struct inline_script *script)
{
    bool is_shell_script = script && script->language == LANGUAGE_SHELL;
    size_t offset = script ? script->offset : 0;
    struct buffer placeholders = {};
    for (struct placeholder found; placeholder_find(syntax, text, offset, is_shell_script, &found);
         offset = found.offset + found.length)
        check_memory(buffer_append(&placeholders, &found, sizeof found));
    *string = (struct template_string){
        .text = text,
        .kind = script && script->language == LANGUAGE_NONE ? STRING_ARGUMENT : STRING_TEXT,
        .script_offset = script ? script->offset : 0,
        .placeholders = (struct placeholder *)placeholders.data,
        .placeholder_count = placeholders.len / sizeof(struct placeholder),
    };
}

/* Returns the first placeholder that is replaced with input text, or nullptr. */
static const struct placeholder *find_item_placeholder(const struct template_string *string)
{
    for (size_t i = 0; i < string->placeholder_count; i++)
        if (string->placeholders[i].source != SOURCE_SEQUENCE)
            return &string->placeholders[i];
    return nullptr;
}

fp_status template_string_protect(struct template_string *string,
                                  const struct inline_script *script, bool is_whole_script,
                                  fp_error *error)
{
    const struct placeholder *placeholder = find_item_placeholder(string);
    if (!placeholder ||
        (is_whole_script && placeholder->length == strlen(string->text + script->offset)))
        return FP_OK;
    fp_error location;
    switch (script->language) {
    case LANGUAGE_NONE:
        break;
    case LANGUAGE_UNKNOWN_SHELL:
        for (size_t i = 0; i < string->placeholder_count; i++)
            string->placeholders[i].restriction = RESTRICTION_NO_METACHARACTERS;
        break;
    case LANGUAGE_SHELL:
        string->kind = STRING_SHELL_SCRIPT;
        if (shell_lexer_analyze(string->text, script->offset, string->placeholders,
                                string->placeholder_count, &location) == FP_OK)
            break;
        return fp_error_set(error, FP_EINVAL,
                            "the script for %s has a placeholder %s, where an item cannot be "
                            "quoted; pass the item as an argument, as in: farpool map %s",
                            script->program, location.message, script->safe_form);
    case LANGUAGE_OTHER:
        return fp_error_set(error, FP_EINVAL,
                            "%.*s in the script for %s would run each item as code. If it is part "
                            "of the script, choose another placeholder with -I; otherwise pass the "
                            "item as data, as in: farpool map %s",
                            (int)placeholder->length, string->text + placeholder->offset,
                            script->program, script->safe_form);
    }
    return FP_OK;
}

static void append_bytes(struct buffer *output, const void *data, size_t length)
{
    check_memory(buffer_append(output, data, length));
}

static void append_string(struct buffer *output, const char *text)
{
    append_bytes(output, text, strlen(text));
}

static void append_number(struct buffer *output, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    append_string(output, text);
}

/* What one pass over a string's placeholders appends for each value. */
enum expansion_pass : uint8_t {
    PASS_VALUES,      /* the value itself, within the string's text */
    PASS_ASSIGNMENTS, /* farpool_N='VALUE'; without the string's text */
    PASS_REFERENCES,  /* ${farpool_N}, within the string's text */
};

struct expansion {
    const struct template_string *string;
    const struct item_values *values;
    struct buffer *output;
    enum expansion_pass pass;
    uint64_t variable_count;
};

static void append_assignment(struct expansion *expansion, fp_bytes value)
{
    struct buffer *output = expansion->output;
    append_string(output, "farpool_");
    append_number(output, ++expansion->variable_count);
    append_string(output, "='");
    const char *text = value.data;
    const char *end = text + value.len;
    /* '"'"' has no backslash, which a multibyte locale could join to the preceding byte. */
    for (const char *quote; (quote = memchr(text, '\'', (size_t)(end - text))); text = quote + 1) {
        append_bytes(output, text, (size_t)(quote - text));
        append_string(output, "'\"'\"'");
    }
    append_bytes(output, text, (size_t)(end - text));
    append_string(output, "'; ");
}

static void append_reference(struct expansion *expansion, enum shell_quoting quoting)
{
    static const struct {
        const char *prefix, *suffix;
    } forms[] = {
        [QUOTING_NONE] = {"\"${farpool_", "}\""},
        [QUOTING_DOUBLE] = {"${farpool_", "}"},
        [QUOTING_SINGLE] = {"'\"${farpool_", "}\"'"},
        [QUOTING_DOLLAR_SINGLE] = {"'\"${farpool_", "}\"$'"},
    };
    append_string(expansion->output, forms[quoting].prefix);
    append_number(expansion->output, ++expansion->variable_count);
    append_string(expansion->output, forms[quoting].suffix);
}

static fp_status report_restriction(enum value_restriction restriction, fp_error *error)
{
    return fp_error_set(
        error, FP_EINVAL, "%s",
        restriction == RESTRICTION_INTEGER
            ? "not run, because the script evaluates the item as arithmetic and it is not an "
              "integer"
            : "not run, because a second shell (as with ssh, eval or a nested sh -c) would parse "
              "the item "
              "as code; there it may contain only letters, digits and _-+.,/:@%");
}

static fp_status expand_placeholder(struct expansion *expansion,
                                    const struct placeholder *placeholder, fp_error *error)
{
    const struct item_values *values = expansion->values;
    if (placeholder->source == SOURCE_SEQUENCE) {
        if (expansion->pass != PASS_ASSIGNMENTS)
            append_number(expansion->output, values->sequence_number);
        return FP_OK;
    }
    size_t first = 0;
    size_t end = values->column_count;
    if (placeholder->source == SOURCE_COLUMN) {
        size_t distance = (size_t)abs(placeholder->column);
        if (distance > values->column_count)
            return fp_error_set(
                error, FP_EINVAL, "not run, because it has %zu column%s and the task uses {%d}",
                values->column_count, values->column_count == 1 ? "" : "s", placeholder->column);
        first = placeholder->column > 0 ? distance - 1 : values->column_count - distance;
        end = first + 1;
    }
    for (size_t i = first; i < end; i++) {
        fp_bytes value = path_modifier_apply(placeholder->modifier, values->columns[i]);
        if (!value_restriction_allows(placeholder->restriction, value))
            return report_restriction(placeholder->restriction, error);
        if (expansion->pass == PASS_ASSIGNMENTS) {
            append_assignment(expansion, value);
            continue;
        }
        if (i > first)
            append_bytes(expansion->output, expansion->string->kind == STRING_ARGUMENT ? "" : " ",
                         1);
        if (expansion->pass == PASS_REFERENCES)
            append_reference(expansion, placeholder->quoting);
        else
            append_bytes(expansion->output, value.data, value.len);
    }
    return FP_OK;
}

static fp_status run_pass(struct expansion *expansion, enum expansion_pass pass, fp_error *error)
{
    const struct template_string *string = expansion->string;
    expansion->pass = pass;
    expansion->variable_count = 0;
    size_t offset = string->script_offset;
    for (size_t i = 0; i < string->placeholder_count; i++) {
        const struct placeholder *placeholder = &string->placeholders[i];
        assert(placeholder->offset >= offset);
        if (pass != PASS_ASSIGNMENTS)
            append_bytes(expansion->output, string->text + offset, placeholder->offset - offset);
        fp_status status = expand_placeholder(expansion, placeholder, error);
        if (status != FP_OK)
            return status;
        offset = placeholder->offset + placeholder->length;
    }
    if (pass != PASS_ASSIGNMENTS)
        append_bytes(expansion->output, string->text + offset, strlen(string->text + offset) + 1);
    return FP_OK;
}

fp_status template_string_expand(const struct template_string *string,
                                 const struct item_values *values, struct buffer *output,
                                 fp_error *error)
{
    struct expansion expansion = {string, values, .output = output};
    append_bytes(output, string->text, string->script_offset);
    if (string->kind != STRING_SHELL_SCRIPT)
        return run_pass(&expansion, PASS_VALUES, error);
    fp_status status = run_pass(&expansion, PASS_ASSIGNMENTS, error);
    return status == FP_OK ? run_pass(&expansion, PASS_REFERENCES, error) : status;
}

void template_string_fini(struct template_string *string)
{
    free(string->placeholders);
}
