#include "template/placeholder.h"

#include "base/array.h"

#include <string.h>

static constexpr int MAX_COLUMN_DIGITS = 6;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Parses an optional column number, and returns the position after it. */
static const char *parse_column(const char *text, int *column)
{
    bool is_negative = text[0] == '-' && is_digit(text[1]);
    text += is_negative;
    for (int i = 0; i < MAX_COLUMN_DIGITS && is_digit(*text); i++)
        *column = 10 * *column + (*text++ - '0');
    if (is_negative)
        *column = -*column;
    return text;
}

/* `text` starts with '{'. Returns the length of the placeholder there, or 0 if there is none. */
static size_t parse_placeholder(const char *text, bool has_columns, struct placeholder *placeholder)
{
    static const char *const suffixes[] = {
        [MODIFIER_NONE] = "}",
        [MODIFIER_NO_EXTENSION] = ".}",
        [MODIFIER_BASENAME] = "/}",
        [MODIFIER_DIRNAME] = "//}",
        [MODIFIER_BASENAME_NO_EXTENSION] = "/.}",
    };
    if (strncmp(text, "{#}", 3) == 0) {
        placeholder->source = SOURCE_SEQUENCE;
        return 3;
    }
    const char *suffix = has_columns ? parse_column(text + 1, &placeholder->column) : text + 1;
    placeholder->source = placeholder->column != 0 ? SOURCE_COLUMN : SOURCE_ITEM;
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
        if (strncmp(suffix, suffixes[i], strlen(suffixes[i])) == 0) {
            placeholder->modifier = (enum path_modifier)i;
            return (size_t)(suffix - text) + strlen(suffixes[i]);
        }
    }
    return 0;
}

bool placeholder_find(const struct placeholder_syntax *syntax, const char *text, size_t offset,
                      bool is_shell_script, struct placeholder *found)
{
    if (syntax->custom) {
        const char *match = strstr(text + offset, syntax->custom);
        if (match)
            *found = (struct placeholder){.offset = (size_t)(match - text),
                                          .length = strlen(syntax->custom)};
        return match != nullptr;
    }
    for (const char *brace = strchr(text + offset, '{'); brace; brace = strchr(brace + 1, '{')) {
        bool follows_dollar = is_shell_script && brace > text && brace[-1] == '$' &&
                              (brace - 1 == text || brace[-2] != '\\');
        if (follows_dollar && (brace[1] == '#' || is_digit(brace[1])))
            continue;
        *found = (struct placeholder){.offset = (size_t)(brace - text)};
        found->length = parse_placeholder(brace, syntax->has_columns, found);
        if (found->length > 0)
            return true;
    }
    return false;
}

static fp_bytes get_basename(fp_bytes path)
{
    const char *text = path.data;
    size_t start = path.len;
    while (start > 0 && text[start - 1] != '/')
        start--;
    return (fp_bytes){text + start, path.len - start};
}

static fp_bytes remove_extension(fp_bytes path)
{
    fp_bytes name = get_basename(path);
    const char *dot = name.len > 0 ? memrchr(name.data, '.', name.len) : nullptr;
    return dot ? (fp_bytes){path.data, (size_t)(dot - (const char *)path.data)} : path;
}

/* Keeps a slash that is the whole path. */
static fp_bytes remove_trailing_slashes(fp_bytes path)
{
    while (path.len > 1 && ((const char *)path.data)[path.len - 1] == '/')
        path.len--;
    return path;
}

static fp_bytes get_dirname(fp_bytes path)
{
    path = remove_trailing_slashes(path);
    path.len -= get_basename(path).len;
    return path.len > 0 ? remove_trailing_slashes(path) : (fp_bytes){".", 1};
}

fp_bytes path_modifier_apply(enum path_modifier modifier, fp_bytes path)
{
    switch (modifier) {
    case MODIFIER_NONE:
        break;
    case MODIFIER_NO_EXTENSION:
        return remove_extension(path);
    case MODIFIER_BASENAME:
        return get_basename(path);
    case MODIFIER_DIRNAME:
        return get_dirname(path);
    case MODIFIER_BASENAME_NO_EXTENSION:
        return remove_extension(get_basename(path));
    }
    return path;
}

static bool is_shell_inert(char c)
{
    bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80;
    return is_letter || is_digit(c) || (c != '\0' && strchr("_-+.,/:@%", c));
}

bool value_restriction_allows(enum value_restriction restriction, fp_bytes value)
{
    if (restriction == RESTRICTION_NONE)
        return true;
    const char *text = value.data;
    bool is_integer = restriction == RESTRICTION_INTEGER;
    for (size_t i = is_integer && value.len > 1 && text[0] == '-'; i < value.len; i++)
        if (is_integer ? !is_digit(text[i]) : !is_shell_inert(text[i]))
            return false;
    return value.len > 0;
}
