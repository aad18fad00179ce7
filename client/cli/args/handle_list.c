#include "args/handle_list.h"

#include "io/diagnostics.h"
#include "io/line_reader.h"
#include "text/handle.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static constexpr size_t MAX_LINE_LENGTH = 4096;

fp_status handle_list_append(struct handle_list *list, const char *text, fp_error *error)
{
    assert(list->strings.count == 0);
    struct handle handle;
    fp_status status = handle_parse(text, &handle, error);
    if (status == FP_OK) {
        char canonical[HANDLE_TEXT_SIZE];
        handle_format(handle.store_id, handle.task_id, canonical);
        check_memory(buffer_append(&list->text, canonical, strlen(canonical) + 1));
    }
    return status;
}

static fp_status append_line(struct handle_list *list, const struct line *line, fp_error *error)
{
    const char *reason = nullptr;
    if (line->text.len >= MAX_LINE_LENGTH)
        reason = "is too long";
    else if (memchr(line->text.data, '\0', line->text.len))
        reason = "contains a NUL byte";
    else if (line->error)
        reason = "contains a carriage return; convert the input with tr '\\r' '\\n'";
    if (reason)
        return fp_error_set(error, FP_EINVAL, "line %" PRIu64 " of stdin is not one handle: it %s",
                            line->number, reason);
    char text[MAX_LINE_LENGTH];
    memcpy(text, line->text.data, line->text.len);
    text[line->text.len] = '\0';
    fp_error cause;
    if (handle_list_append(list, text, &cause) != FP_OK)
        return fp_error_set(error, cause.status, "line %" PRIu64 " of stdin: %s", line->number,
                            cause.message);
    return FP_OK;
}

fp_status handle_list_read_stdin(struct handle_list *list, fp_error *error)
{
    struct line_reader reader = {.max_length = MAX_LINE_LENGTH,
                                 .limit_name = "the length limit for a line with one handle"};
    fp_status status = FP_OK;
    while (status == FP_OK && !reader.at_eof) {
        status = line_reader_fill(&reader, error);
        for (struct line line; status == FP_OK && line_reader_next(&reader, &line);)
            status = append_line(list, &line, error);
    }
    line_reader_fini(&reader);
    return status;
}

void handle_list_finish(struct handle_list *list)
{
    const char *text = (const char *)list->text.data;
    for (size_t offset = 0; offset < list->text.len; offset += strlen(text + offset) + 1)
        string_list_append(&list->strings, text + offset);
}

void handle_list_fini(struct handle_list *list)
{
    string_list_fini(&list->strings);
    buffer_fini(&list->text);
}
