#include "execution/plugin/builtins.h"

#include "base/array.h"
#include "text/escape.h"
#include "text/quantity.h"

#include <ctype.h>

/* Together these keep the total of one leaf within 64 bits. */
constexpr int64_t SUM_MAX = 100'000'000'000'000;
constexpr uint64_t SUM_LEAF_SIZE = 65536;

__extension__ typedef unsigned __int128 sum_total;

struct sum_range {
    uint64_t first, end;
    sum_total total;
};

/* Surrounding whitespace is ignored, so that `echo 100 |` works. */
static fp_status parse_number(fp_call *call, fp_bytes input, const char *usage, int64_t max,
                              int64_t *number)
{
    const unsigned char *start = input.data, *end = start + input.len;
    while (start < end && isspace(*start))
        start++;
    while (start < end && isspace(end[-1]))
        end--;
    char text[64];
    escape_bytes(start, (size_t)(end - start), text, sizeof text);
    fp_error error;
    if (integer_parse(text, 0, max, number, &error))
        return fp_call_fail(call, "%s: %s", usage, error.message);
    return FP_OK;
}

static fp_status run_echo(fp_call *call, fp_bytes input)
{
    return fp_call_write(call, input.data, input.len);
}

static fp_status run_sleep(fp_call *call, fp_bytes input)
{
    int64_t ms;
    fp_status status =
        parse_number(call, input, "sleep takes milliseconds", DURATION_MAX / FP_MILLISECOND, &ms);
    return status ? status : fp_token_sleep(fp_call_token(call), ms * FP_MILLISECOND);
}

static uint64_t sum_serially(uint64_t first, uint64_t end)
{
    uint64_t total = 0;
    for (uint64_t i = first; i < end; i++) {
        total += i;
        /* `sum` exists to load a CPU, so stop the compiler from using the closed form. */
        __asm__ volatile("" : "+r"(total));
    }
    return total;
}

static fp_status sum_in_parallel(void *arg, fp_token *token, void **value)
{
    struct sum_range *range = arg;
    if (fp_token_cancelled(token))
        return FP_ECANCELLED;
    if (range->end - range->first <= SUM_LEAF_SIZE) {
        range->total = sum_serially(range->first, range->end);
        return FP_OK;
    }
    uint64_t middle = range->first + (range->end - range->first) / 2;
    struct sum_range low = {range->first, middle, 0}, high = {middle, range->end, 0};
    fp_subtask subtask;
    fp_fork(&subtask, sum_in_parallel, &high, token);
    fp_status low_status = sum_in_parallel(&low, token, value);
    fp_status high_status = fp_join(&subtask, nullptr);
    range->total = low.total + high.total;
    return low_status ? low_status : high_status;
}

static fp_status run_sum(fp_call *call, fp_bytes input)
{
    int64_t last;
    fp_status status =
        parse_number(call, input, "sum takes the last number to add", SUM_MAX, &last);
    if (status)
        return status;
    struct sum_range range = {1, (uint64_t)last + 1, 0};
    status = sum_in_parallel(&range, fp_call_token(call), nullptr);
    if (status)
        return status;

    char digits[40], *end = digits + sizeof digits, *start = end;
    do
        *--start = (char)('0' + range.total % 10);
    while (range.total /= 10);
    return fp_call_write(call, start, (size_t)(end - start));
}

static const fp_plugin_function functions[] = {
    {"echo", run_echo, "Returns its input", .flags = FP_IDEMPOTENT},
    {"sleep", run_sleep, "Waits for that many milliseconds", .flags = FP_IDEMPOTENT},
    {"sum", run_sum, "Adds 1 + ... + n, in parallel on a fork/join pool", .flags = FP_IDEMPOTENT},
};

const fp_plugin builtin_functions = {
    FP_PLUGIN_VERSION,
    functions,
    ARRAY_LENGTH(functions),
};
