#include "log/log.h"

#include "base/array.h"
#include "log/log_queue.h"
#include "protocol/enum_names.h"
#include "text/escape.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

constexpr size_t VALUE_SIZE = 1024;
constexpr size_t TIME_SIZE = 48;

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static const char *const format_names[] = {"text", "json"};

/* A process has one stderr, so it has one log. */
static _Atomic enum log_level min_level = LOG_LEVEL_INFO;
static _Atomic enum log_format line_format = LOG_FORMAT_TEXT;

void log_configure(enum log_level level, enum log_format format)
{
    min_level = level;
    line_format = format;
}

fp_status log_level_parse(const char *text, enum log_level *level, fp_error *error)
{
    size_t index = 0;
    fp_status status =
        choice_parse(text, "log level", level_names, ARRAY_LENGTH(level_names), &index, error);
    if (status == FP_OK)
        *level = (enum log_level)index;
    return status;
}

fp_status log_format_parse(const char *text, enum log_format *format, fp_error *error)
{
    size_t index = 0;
    fp_status status =
        choice_parse(text, "log format", format_names, ARRAY_LENGTH(format_names), &index, error);
    if (status == FP_OK)
        *format = (enum log_format)index;
    return status;
}

static void format_current_time(char text[TIME_SIZE])
{
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t len = strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    snprintf(text + len, TIME_SIZE - len, ".%03dZ", (int)(now.tv_nsec / FP_MILLISECOND));
}

/* Quotes a value that could be parsed as several fields. */
static void write_text_value(FILE *line, const char *value)
{
    char escaped[VALUE_SIZE];
    escape_string(value, escaped, sizeof escaped);
    if (*escaped && !strpbrk(escaped, " \"=")) {
        fputs(escaped, line);
        return;
    }
    fputc('"', line);
    for (const char *c = escaped; *c; c++) {
        if (*c == '"' || *c == '\\')
            fputc('\\', line);
        fputc(*c, line);
    }
    fputc('"', line);
}

static void write_text_line(FILE *line, const char *time, const char *level, const char *message,
                            const struct log_field *field)
{
    char escaped[VALUE_SIZE];
    fprintf(line, "%s %-5s %s", time, level, escape_string(message, escaped, sizeof escaped));
    for (; field->key; field++) {
        fprintf(line, " %s=", field->key);
        if (field->text)
            write_text_value(line, field->text);
        else
            fprintf(line, "%" PRId64, field->number);
    }
}

static json_t *create_json_string(const char *value)
{
    char escaped[VALUE_SIZE];
    size_t len = strlen(value);
    bool fits = len < VALUE_SIZE && utf8_is_valid(value, len);
    return json_string(fits ? value : escape_string(value, escaped, sizeof escaped));
}

static void write_json_line(FILE *line, const char *time, const char *level, const char *message,
                            const struct log_field *field)
{
    json_t *event = json_pack("{ss ss so}", "time", time, "level", level, "message",
                              create_json_string(message));
    for (; field->key; field++)
        json_object_set_new(event, field->key,
                            field->text ? create_json_string(field->text)
                                        : json_integer(field->number));
    json_dumpf(event, line, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(event);
}

/* Returns a line to free, or nullptr if out of memory. */
static char *format_line(enum log_level level, const char *message, const struct log_field *fields)
{
    char time[TIME_SIZE];
    format_current_time(time);
    char *text = nullptr;
    size_t len = 0;
    FILE *line = open_memstream(&text, &len);
    if (!line)
        return nullptr;
    (line_format == LOG_FORMAT_JSON ? write_json_line : write_text_line)(
        line, time, level_names[level], message, fields);
    fputc('\n', line);
    if (fclose(line) == 0)
        return text;
    free(text);
    return nullptr;
}

static char *format_drop_report(uint64_t dropped_count)
{
    return format_line(LOG_LEVEL_WARN, "dropped log lines because stderr was blocked",
                       (const struct log_field[]){LOG_NUMBER("count", dropped_count), {}});
}

void log_write(enum log_level level, const char *message, const struct log_field *fields)
{
    if (level < min_level)
        return;
    int saved_errno = errno;
    char *line = format_line(level, message, fields);
    if (line)
        log_queue_push(line, format_drop_report);
    free(line);
    errno = saved_errno;
}

void log_flush(void)
{
    log_queue_flush();
}
