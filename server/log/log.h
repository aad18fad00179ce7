/* The server's log: one line for each event on stderr, as text or JSON. Every function is
 * thread-safe, and only log_flush blocks. Messages and values are escaped, so any bytes are safe.
 *
 *     log_info("pool resized", LOG_TEXT("pool", name), LOG_NUMBER("max", max));
 */
#ifndef FARPOOL_LOG_LOG_H
#define FARPOOL_LOG_LOG_H

#include <farpool/status.h>

enum log_level : uint8_t {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

enum log_format : uint8_t {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

struct log_field {
    const char *key;  /* a literal; nullptr ends a list */
    const char *text; /* nullptr for a number */
    int64_t number;
};

#define LOG_TEXT(key, text) ((struct log_field){(key), (text), 0})
#define LOG_NUMBER(key, number) ((struct log_field){(key), nullptr, (int64_t)(number)})

/* Each takes a message and any number of fields. */
#define log_debug(...) LOG_EVENT(LOG_LEVEL_DEBUG, __VA_ARGS__, {0})
#define log_info(...) LOG_EVENT(LOG_LEVEL_INFO, __VA_ARGS__, {0})
#define log_warn(...) LOG_EVENT(LOG_LEVEL_WARN, __VA_ARGS__, {0})
#define log_error(...) LOG_EVENT(LOG_LEVEL_ERROR, __VA_ARGS__, {0})
#define LOG_EVENT(level, message, ...)                                                             \
    log_write((level), (message), (const struct log_field[]){__VA_ARGS__})

void log_write(enum log_level level, const char *message, const struct log_field *fields);

/* Waits until the lines logged so far are written, for at most 500 ms. It runs at exit; call it
 * before _exit. */
void log_flush(void);

/* Until this is called, the log is text, at level info. */
void log_configure(enum log_level level, enum log_format format);

[[nodiscard]] fp_status log_level_parse(const char *text, enum log_level *level, fp_error *error);
[[nodiscard]] fp_status log_format_parse(const char *text, enum log_format *format,
                                         fp_error *error);

#endif
