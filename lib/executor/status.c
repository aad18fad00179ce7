#include <farpool/status.h>

#include "base/array.h"

#include <stdarg.h>
#include <stdio.h>

const char *fp_status_text(fp_status status)
{
#define STATUS_TEXT(name, text) [name] = (text),
    static const char *const texts[] = {FP_STATUS_TABLE(STATUS_TEXT)};
    return (size_t)status < ARRAY_LENGTH(texts) ? texts[status] : "unknown status";
}

#undef fp_error_set
fp_status fp_error_set(fp_error *error, fp_status status, const char *format, ...)
{
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        error->status = status;
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return status;
}
