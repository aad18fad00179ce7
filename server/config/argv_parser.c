#include "config/argv_parser.h"

#include "text/ascii.h"
#include "text/file.h"

#include <unistd.h>

static constexpr char SHELL_SYNTAX[] = "|&;<>$`";
static constexpr char ESCAPES_IN_QUOTES[] = "\"\\$`";

/* Copies one argument, unquoted and NUL-terminated, and advances both pointers past it. */
static fp_status copy_argument(const char **source, char **destination, fp_error *error)
{
    const char *cursor = *source;
    char quote = '\0';
    for (; *cursor && (quote || !strchr(ASCII_SPACE, *cursor)); cursor++) {
        if (*cursor == '\\' && cursor[1] &&
            (!quote || (quote == '"' && strchr(ESCAPES_IN_QUOTES, cursor[1]))))
            *(*destination)++ = *++cursor;
        else if (*cursor == quote)
            quote = '\0';
        else if (!quote && (*cursor == '"' || *cursor == '\''))
            quote = *cursor;
        else if (!quote && *cursor == '\\')
            return fp_error_set(error, FP_EINVAL, "a value cannot continue on the next line");
        else if (!quote && strchr(SHELL_SYNTAX, *cursor))
            return fp_error_set(error, FP_EINVAL,
                                "'%c' is shell syntax, and no shell is run; quote it to pass it as "
                                "text, or write sh -c '...'",
                                *cursor);
        else
            *(*destination)++ = *cursor;
    }
    if (quote)
        return fp_error_set(error, FP_EINVAL, "a %c quote is not closed", quote);
    *(*destination)++ = '\0';
    *source = cursor;
    return FP_OK;
}

/* argv = "tr a b" is almost always a quoting error, not a program name. */
static bool is_quoted_command_line(const struct config_builder *builder, char *const *arguments)
{
    char path[PATH_MAX];
    return !arguments[1] && strpbrk(arguments[0], ASCII_SPACE) &&
           (path_join(builder->base_directory, arguments[0], path, nullptr) != FP_OK ||
            access(path, F_OK) != 0);
}

fp_status argv_parse(struct config_builder *builder, const char *text, char ***argv,
                     fp_error *error)
{
    size_t len = strlen(text), count = 0;
    char **arguments = config_builder_alloc(builder, (len / 2 + 2) * sizeof *arguments);
    char *destination = config_builder_alloc(builder, len + 1);
    if (!arguments || !destination)
        return config_report_no_memory(error);

    for (text += strspn(text, ASCII_SPACE); *text && *text != '#';
         text += strspn(text, ASCII_SPACE)) {
        arguments[count++] = destination;
        fp_status status = copy_argument(&text, &destination, error);
        if (status != FP_OK)
            return status;
    }
    if (count == 0 || *arguments[0] == '\0')
        return fp_error_set(error, FP_EINVAL, "expected a program and its arguments");
    if (is_quoted_command_line(builder, arguments))
        return fp_error_set(
            error, FP_EINVAL,
            "the quotes make this one argument, and no program has that name; remove them");
    *argv = arguments;
    return FP_OK;
}
