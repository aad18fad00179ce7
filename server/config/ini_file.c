#include "config/ini_file.h"

#include "text/ascii.h"
#include "text/escape.h"
#include "text/file.h"

#include <ini.h>
#include <stdlib.h>

constexpr size_t MAX_FILE_SIZE = 4 << 20;
constexpr int MAX_LINE = 65536;
static constexpr char BLANK[] = " \t";

struct ini_parser {
    const char *path;
    const struct ini_file_visitor *visitor;
    void *arg;
    char *remaining;
    int line;
    fp_status status;
    fp_error *error;
};

static void report_syntax_error(struct ini_parser *parser, const char *message)
{
    char escaped[256];
    parser->status =
        fp_error_set(parser->error, FP_EINVAL, "%s:%d: %s",
                     escape_string(parser->path, escaped, sizeof escaped), parser->line, message);
}

static void parse_header(struct ini_parser *parser, char *line)
{
    char *delimiter = strchr(line, ']');
    const char *suffix = delimiter ? delimiter + 1 + strspn(delimiter + 1, BLANK) : nullptr;
    if (!delimiter) {
        report_syntax_error(parser, "the section header has no closing ]");
    } else if (*suffix && !strchr("#;", *suffix)) {
        report_syntax_error(parser, "only a comment may follow a section header");
    } else {
        *delimiter = '\0';
        parser->status =
            parser->visitor->section(parser->arg, parser->line, line + 1, parser->error);
    }
}

/* inih's line reader. Section headers are parsed here: inih truncates them at 49 bytes and never
 * reports an empty section. Indentation is dropped, or inih would join the line to the one before.
 */
static char *read_line(char *buffer, int size, void *arg)
{
    struct ini_parser *parser = arg;
    if (parser->status != FP_OK || *parser->remaining == '\0')
        return nullptr;
    char *line = parser->remaining + strspn(parser->remaining, BLANK);
    size_t len = strcspn(line, "\r\n");
    parser->remaining = line + len + (line[len] == '\r');
    parser->remaining += *parser->remaining == '\n';
    parser->line++;
    line[len] = '\0';

    *buffer = '\0';
    if (*line == '[')
        parse_header(parser, line);
    else if (len > MAX_LINE || len >= (size_t)size)
        report_syntax_error(parser, "the line is longer than the limit of 64KiB");
    else
        memcpy(buffer, line, len + 1);
    return buffer;
}

static int visit_key(void *arg, const char *, const char *key, const char *value)
{
    struct ini_parser *parser = arg;
    /* The value is in inih's line buffer, which inih does not read again. */
    parser->status =
        parser->visitor->key(parser->arg, parser->line, key, (char *)value, parser->error);
    return parser->status == FP_OK;
}

fp_status ini_file_read(const char *path, const struct ini_file_visitor *visitor, void *arg,
                        fp_error *error)
{
    char *text;
    size_t len;
    fp_status status = file_read(path, MAX_FILE_SIZE, &text, &len, error);
    if (status != FP_OK)
        return status;

    /* Debian's inih has run-time variables for its compile-time options. */
    ini_max_line = MAX_LINE + 4;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;

    struct ini_parser parser = {path, visitor, arg, .remaining = text, .error = error};
    if (strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) == 0)
        parser.remaining += strlen(UTF8_BOM);
    if (strlen(text) != len)
        parser.status =
            fp_error_set(error, FP_EINVAL,
                         "%s has NUL bytes, as UTF-16 does; save it as UTF-8 text", ESCAPED(path));
    else if (ini_parse_stream(read_line, &parser, visit_key, &parser) && parser.status == FP_OK)
        report_syntax_error(&parser, "expected KEY = VALUE, a [SECTION] or a comment");
    free(text);
    return parser.status;
}

bool ini_file_is_comment_start(const char *cursor)
{
    return (*cursor == '#' || *cursor == ';') && (cursor[1] == '\0' || strchr(BLANK, cursor[1]));
}

char *ini_file_unquote_value(char *value)
{
    char *delimiter = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : nullptr;
    const char *suffix = delimiter ? delimiter + 1 + strspn(delimiter + 1, BLANK) : nullptr;
    if (delimiter && (*suffix == '\0' || ini_file_is_comment_start(suffix))) {
        *delimiter = '\0';
        return value + 1;
    }
    size_t len = 0;
    while (value[len] &&
           !(ini_file_is_comment_start(value + len) && (!len || strchr(BLANK, value[len - 1]))))
        len++;
    while (len > 0 && strchr(BLANK, value[len - 1]))
        len--;
    value[len] = '\0';
    return value;
}
