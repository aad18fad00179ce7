#include "io/diagnostics.h"

#include "text/escape.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t MESSAGE_SIZE = 2048;

[[gnu::format(printf, 1, 0)]] static void print_message(const char *format, va_list values)
{
    char message[MESSAGE_SIZE];
    char escaped[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, values);
    fflush(stdout);
    fprintf(stderr, "farpool: %s\n", escape_string(message, escaped, sizeof escaped));
}

void print_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
}

int report_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_message(format, values);
    va_end(values);
    return EXIT_CLIENT_ERROR;
}

int report_handle_error(const char *handle, const fp_error *error)
{
    if (strstr(error->message, handle))
        return report_error("%s", error->message);
    return report_error("%s: %s", handle, error->message);
}

int report_status(fp_status status, const fp_error *error)
{
    return status == FP_OK ? 0 : report_error("%s", error->message);
}

void *check_allocation(void *memory)
{
    if (!memory)
        _exit(report_error("out of memory"));
    return memory;
}

void check_memory(bool succeeded)
{
    if (!succeeded)
        check_allocation(nullptr);
}
