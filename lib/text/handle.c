#include "text/handle.h"

#include "text/ascii.h"
#include "text/escape.h"

static bool scan_handle(const char *cursor, const char *end, struct handle *handle)
{
    size_t id_len = 0;
    while (id_len < STORE_ID_SIZE - 1 && (ascii_is_letter(*cursor) || ascii_is_digit(*cursor)))
        handle->store_id[id_len++] = ascii_to_lower(*cursor++);
    handle->store_id[id_len] = '\0';
    /* Leading zeros are rejected, so that each task has one textual handle. */
    if (id_len == 0 || *cursor++ != '-' || cursor == end || *cursor == '0')
        return false;

    uint64_t task_id = 0;
    for (; cursor < end; cursor++) {
        if (!ascii_is_digit(*cursor) || task_id > INT64_MAX / 10)
            return false;
        task_id = task_id * 10 + (unsigned)(*cursor - '0');
    }
    handle->task_id = task_id;
    return task_id <= INT64_MAX;
}

fp_status handle_parse(const char *text, struct handle *handle, fp_error *error)
{
    size_t len;
    const char *start = ascii_trim(text, &len);
    if (!scan_handle(start, start + len, handle))
        return fp_error_set(error, FP_EINVAL,
                            "'%s' is not a handle; one looks like k3f9a2-1042, as printed by "
                            "`farpool submit` and `farpool list`",
                            ESCAPED(text));
    return FP_OK;
}

char *handle_format(const char *store_id, uint64_t task_id, char text[HANDLE_TEXT_SIZE])
{
    char digits[20];
    size_t count = 0;
    do {
        digits[count++] = (char)('0' + task_id % 10);
        task_id /= 10;
    } while (task_id);

    size_t len = 0;
    for (; len < STORE_ID_SIZE - 1 && store_id[len]; len++)
        text[len] = store_id[len];
    text[len++] = '-';
    while (count)
        text[len++] = digits[--count];
    text[len] = '\0';
    return text;
}
