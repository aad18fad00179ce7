/* Parsing and formatting of durations, sizes, integers and booleans. Thread-safe.
 *
 * A parser fails with FP_EINVAL and a message that quotes `text` and states the expected format;
 * the caller adds the source of the text. Parsing ignores case, except that a duration rejects "M",
 * which could mean minutes or months. */
#ifndef FARPOOL_TEXT_QUANTITY_H
#define FARPOOL_TEXT_QUANTITY_H

#include <farpool/status.h>

constexpr size_t QUANTITY_TEXT_SIZE = 32;

/* 100 years, which can be added to any clock value without overflow. */
constexpr fp_nanos DURATION_MAX = INT64_C(36500) * 86400 * FP_SECOND;

/* "250ms", "1.5s", "2h30m", in ns, us, ms, s, m, h and d. Only "0" needs no unit. */
[[nodiscard]] fp_status duration_parse(const char *text, fp_nanos *duration, fp_error *error);

/* The same, rounded up to the milliseconds that the protocol carries. */
[[nodiscard]] fp_status duration_parse_ms(const char *text, uint64_t *ms, fp_error *error);

/* Exact, in the largest unit that divides it: "90s", "7d". Returns `text`. */
const char *duration_format(fp_nanos duration, char text[QUANTITY_TEXT_SIZE]);

/* Rounded for reports: "41us", "1.25ms", "12.5s", "3m07s", "2h05m", "3d04h". Returns `text`. */
const char *duration_format_short(fp_nanos duration, char text[QUANTITY_TEXT_SIZE]);

/* "4096", "512B", "1.5GiB". K, M, G and T, alone or with "i" or "iB", are powers of 1024; KB, MB,
 * GB and TB are powers of 1000. At most INT64_MAX. */
[[nodiscard]] fp_status size_parse(const char *text, uint64_t *size, fp_error *error);

/* Exact, in the largest binary unit that divides it: "16MiB", "1000B". Returns `text`. */
const char *size_format(uint64_t size, char text[QUANTITY_TEXT_SIZE]);

/* A decimal integer from `min` to `max`, with an optional sign. */
[[nodiscard]] fp_status integer_parse(const char *text, int64_t min, int64_t max, int64_t *result,
                                      fp_error *error);

/* Rounded for reports: "950", "12.3k", "1.20M". Returns `text`. */
const char *count_format_short(double count, char text[QUANTITY_TEXT_SIZE]);

/* true, yes, on or 1; false, no, off or 0. */
[[nodiscard]] fp_status boolean_parse(const char *text, bool *value, fp_error *error);

#endif
