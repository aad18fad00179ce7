#include "template/column_splitter.h"

#include "io/diagnostics.h"
#include "text/escape.h"

#include <stdlib.h>
#include <string.h>

/* Replaces each \t with a tab, in place. Fails for another Perl escape, which regcomp would
 * silently treat as a literal letter. */
static fp_status translate_escapes(char *pattern, fp_error *error)
{
    char *output = pattern;
    for (const char *input = pattern; *input; input++) {
        if (input[0] != '\\' || input[1] == '\0') {
            *output++ = *input;
        } else if (*++input == 't') {
            *output++ = '\t';
        } else if (strchr("acdDefhHnrRvx0", *input)) {
            return fp_error_set(error, FP_EINVAL,
                                "--colsep: \\%c is not supported; the pattern is a POSIX extended "
                                "regular expression",
                                *input);
        } else {
            *output++ = '\\';
            *output++ = *input;
        }
    }
    *output = '\0';
    return FP_OK;
}

static fp_status compile_separator(regex_t *regex, const char *pattern, fp_error *error)
{
    int result = regcomp(regex, pattern, REG_EXTENDED);
    if (result != 0) {
        char reason[128];
        regerror(result, regex, reason, sizeof reason);
        return fp_error_set(error, FP_EINVAL, "--colsep: '%s' is not a regular expression: %s",
                            ESCAPED(pattern), reason);
    }
    if (regexec(regex, "", 0, nullptr, 0) == 0) {
        regfree(regex);
        return fp_error_set(error, FP_EINVAL,
                            "--colsep: the regular expression '%s' matches the empty string; "
                            "escape a special character, as in '\\|'",
                            ESCAPED(pattern));
    }
    return FP_OK;
}

fp_status column_splitter_init(struct column_splitter *splitter, const char *separator,
                               fp_error *error)
{
    *splitter = (struct column_splitter){};
    char *pattern = check_allocation(strdup(separator));
    fp_status status = translate_escapes(pattern, error);
    if (status == FP_OK)
        status = compile_separator(&splitter->separator, pattern, error);
    free(pattern);
    return status;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static void append_column(struct column_splitter *splitter, const char *start, const char *end)
{
    while (start < end && is_space(*start))
        start++;
    while (end > start && is_space(end[-1]))
        end--;
    fp_bytes column = {start, (size_t)(end - start)};
    check_memory(buffer_append(&splitter->columns, &column, sizeof column));
}

const fp_bytes *column_splitter_split(struct column_splitter *splitter, fp_bytes item,
                                      size_t *count)
{
    splitter->subject.len = 0;
    splitter->columns.len = 0;
    check_memory(buffer_append(&splitter->subject, item.data, item.len) &&
                 buffer_append(&splitter->subject, "", 1));
    const char *start = (const char *)splitter->subject.data;
    const char *end = start + item.len;
    /* REG_STARTEND avoids a strlen for each column. An empty match, as of \b, ends the split. */
    for (int flags = REG_STARTEND;; flags |= REG_NOTBOL) {
        regmatch_t match = {0, (regoff_t)(end - start)};
        if (regexec(&splitter->separator, start, 1, &match, flags) != 0 ||
            match.rm_eo == match.rm_so)
            break;
        append_column(splitter, start, start + match.rm_so);
        start += match.rm_eo;
    }
    append_column(splitter, start, end);
    *count = splitter->columns.len / sizeof(fp_bytes);
    return (const fp_bytes *)splitter->columns.data;
}

void column_splitter_fini(struct column_splitter *splitter)
{
    regfree(&splitter->separator);
    buffer_fini(&splitter->subject);
    buffer_fini(&splitter->columns);
}
