#include "text/quantity.h"

#include "base/array.h"
#include "text/ascii.h"
#include "text/escape.h"
#include "text/name.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

constexpr fp_nanos MINUTE = 60 * FP_SECOND;
constexpr fp_nanos HOUR = 60 * MINUTE;
constexpr fp_nanos DAY = 24 * HOUR;

__extension__ typedef unsigned __int128 uint128;

struct unit {
    const char *name; /* nullptr ends a table */
    uint64_t scale;
};

/* format_exact uses the first unit that divides the value. */
static const struct unit duration_units[] = {
    {"d", DAY},
    {"h", HOUR},
    {"m", MINUTE},
    {"s", FP_SECOND},
    {"ms", FP_MILLISECOND},
    {"us", FP_MICROSECOND},
    {"ns", 1},
    {nullptr, 0},
};

#define BINARY(power) (UINT64_C(1) << (10 * (power)))
static const struct unit size_units[] = {
    {"TiB", BINARY(4)}, {"GiB", BINARY(3)}, {"MiB", BINARY(2)},
    {"KiB", BINARY(1)}, {"B", 1},           {"", 1},
    {"Ti", BINARY(4)},  {"Gi", BINARY(3)},  {"Mi", BINARY(2)},
    {"Ki", BINARY(1)},  {"T", BINARY(4)},   {"G", BINARY(3)},
    {"M", BINARY(2)},   {"K", BINARY(1)},   {"KB", 1000},
    {"MB", 1000000},    {"GB", 1000000000}, {"TB", UINT64_C(1000000000000)},
    {nullptr, 0},
};

static const struct unit *find_unit(const struct unit *unit, const char *name, size_t len)
{
    for (; unit->name; unit++) {
        size_t matched_len = 0;
        while (matched_len < len &&
               ascii_to_lower(name[matched_len]) == ascii_to_lower(unit->name[matched_len]))
            matched_len++;
        if (matched_len == len && !unit->name[len])
            return unit;
    }
    return nullptr;
}

/* Reads a decimal number, its unit and trailing white space. The value is rounded up, so that a
 * small timeout does not become 0 (no timeout), and saturates above UINT64_MAX. */
static bool read_term(const char **text, const struct unit *units, uint128 *value)
{
    const char *cursor = *text;
    uint128 integer_part = 0, fraction = 0, divisor = 1;
    size_t digits = 0;
    for (; ascii_is_digit(*cursor); cursor++, digits++)
        integer_part = integer_part > UINT64_MAX ? integer_part
                                                 : integer_part * 10 + (unsigned)(*cursor - '0');
    if (*cursor == '.') {
        for (cursor++; ascii_is_digit(*cursor); cursor++, digits++) {
            if (divisor <= UINT64_MAX) {
                fraction = fraction * 10 + (unsigned)(*cursor - '0');
                divisor *= 10;
            } else if (*cursor != '0' && fraction == 0) {
                fraction = 1;
            }
        }
    }
    cursor += strspn(cursor, ASCII_SPACE);
    size_t len = 0;
    while (ascii_is_letter(cursor[len]))
        len++;
    const struct unit *unit = find_unit(units, cursor, len);
    if (digits == 0 || !unit)
        return false;
    *value = integer_part * unit->scale + (fraction * unit->scale + divisor - 1) / divisor;
    *text = cursor + len + strspn(cursor + len, ASCII_SPACE);
    return true;
}

static const char *format_exact(const char *sign, uint64_t value, const struct unit *unit,
                                char text[QUANTITY_TEXT_SIZE])
{
    while (value % unit->scale)
        unit++;
    snprintf(text, QUANTITY_TEXT_SIZE, "%s%" PRIu64 "%s", sign, value / unit->scale, unit->name);
    return text;
}

static const char *format_three_digits(double value, const char *unit,
                                       char text[QUANTITY_TEXT_SIZE])
{
    int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
    snprintf(text, QUANTITY_TEXT_SIZE, "%.*f%s", decimals, value, unit);
    return text;
}

static bool has_ambiguous_m_unit(const char *text)
{
    for (const char *m = strchr(text, 'M'); m; m = strchr(m + 1, 'M')) {
        if (!ascii_is_letter(m[1]) && m > text && ascii_is_digit(m[-1]))
            return true;
    }
    return false;
}

fp_status duration_parse(const char *text, fp_nanos *duration, fp_error *error)
{
    size_t len;
    const char *cursor = ascii_trim(text, &len);
    if (len == 1 && *cursor == '0') {
        *duration = 0;
        return FP_OK;
    }
    if (has_ambiguous_m_unit(cursor))
        return fp_error_set(error, FP_EINVAL,
                            "'%s' could be minutes or months; write m for minutes or d for days",
                            ESCAPED(text));
    uint128 total = 0;
    do {
        uint128 term;
        if (!read_term(&cursor, duration_units, &term))
            return fp_error_set(error, FP_EINVAL,
                                "'%s' is not a duration; write a number and a unit, such as 250ms, "
                                "30s, 5m, 2h or 1d",
                                ESCAPED(text));
        total += term;
        if (total > DURATION_MAX)
            return fp_error_set(error, FP_EINVAL, "'%s' is too long; the maximum is %" PRId64 "d",
                                ESCAPED(text), DURATION_MAX / DAY);
    } while (*cursor);
    *duration = (fp_nanos)total;
    return FP_OK;
}

fp_status duration_parse_ms(const char *text, uint64_t *ms, fp_error *error)
{
    fp_nanos duration = 0;
    fp_status status = duration_parse(text, &duration, error);
    if (status == FP_OK)
        *ms = (uint64_t)((duration + FP_MILLISECOND - 1) / FP_MILLISECOND);
    return status;
}

const char *duration_format(fp_nanos duration, char text[QUANTITY_TEXT_SIZE])
{
    if (duration == 0)
        return memcpy(text, "0s", sizeof "0s");
    if (duration < 0)
        return format_exact("-", -(uint64_t)duration, duration_units, text);
    return format_exact("", (uint64_t)duration, duration_units, text);
}

const char *duration_format_short(fp_nanos duration, char text[QUANTITY_TEXT_SIZE])
{
    if (duration < FP_MICROSECOND)
        return duration_format(duration < 0 ? 0 : duration, text);
    if (duration < FP_MILLISECOND)
        return duration_format(duration - duration % FP_MICROSECOND, text);
    if (duration < FP_SECOND)
        return format_three_digits((double)duration / FP_MILLISECOND, "ms", text);
    if (duration < MINUTE)
        return format_three_digits((double)duration / FP_SECOND, "s", text);

    const struct unit *unit = duration_units;
    while ((uint64_t)duration < unit->scale)
        unit++;
    snprintf(text, QUANTITY_TEXT_SIZE, "%u%s%02u%s", (unsigned)((uint64_t)duration / unit[0].scale),
             unit[0].name, (unsigned)((uint64_t)duration % unit[0].scale / unit[1].scale),
             unit[1].name);
    return text;
}

fp_status size_parse(const char *text, uint64_t *size, fp_error *error)
{
    size_t len;
    const char *cursor = ascii_trim(text, &len);
    uint128 value;
    if (!read_term(&cursor, size_units, &value) || *cursor)
        return fp_error_set(error, FP_EINVAL,
                            "'%s' is not a size; write a number of bytes, or one such as 64KiB, "
                            "16MiB or 1.5GiB",
                            ESCAPED(text));
    if (value > INT64_MAX)
        return fp_error_set(error, FP_EINVAL, "'%s' is too large a size", ESCAPED(text));
    *size = (uint64_t)value;
    return FP_OK;
}

const char *size_format(uint64_t size, char text[QUANTITY_TEXT_SIZE])
{
    if (size == 0)
        return memcpy(text, "0B", sizeof "0B");
    return format_exact("", size, size_units, text);
}

fp_status integer_parse(const char *text, int64_t min, int64_t max, int64_t *result,
                        fp_error *error)
{
    size_t len;
    const char *start = ascii_trim(text, &len);
    char *end;
    errno = 0;
    long long value = strtoll(start, &end, 10);
    if (len == 0 || end != start + len || errno == ERANGE || value < min || value > max)
        return fp_error_set(error, FP_EINVAL,
                            "'%s' is not a whole number from %" PRId64 " to %" PRId64,
                            ESCAPED(text), min, max);
    *result = value;
    return FP_OK;
}

const char *count_format_short(double count, char text[QUANTITY_TEXT_SIZE])
{
    static const char *const suffixes[] = {"k", "M", "G", "T"};
    if (!(count >= 999.5)) {
        snprintf(text, QUANTITY_TEXT_SIZE, "%.0f", count);
        return text;
    }
    size_t suffix = 0;
    for (count /= 1000; count >= 999.5 && suffix + 1 < ARRAY_LENGTH(suffixes); suffix++)
        count /= 1000;
    return format_three_digits(count, suffixes[suffix], text);
}

fp_status boolean_parse(const char *text, bool *value, fp_error *error)
{
    static const char *const names[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (name_matches_keyword(text, names[i])) {
            *value = i % 2;
            return FP_OK;
        }
    }
    return fp_error_set(error, FP_EINVAL, "'%s' is neither true nor false", ESCAPED(text));
}
