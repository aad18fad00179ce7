/* A plugin that counts the primes below a number.
 *
 *     cc -shared -fPIC -O2 plugin_primes.c -o primes.so
 *     farpoold --plugin primes.so
 *     farpool call primes 1000000
 */
#include <farpool/plugin.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_prime(unsigned long n)
{
    for (unsigned long divisor = 2; divisor <= n / divisor; divisor++)
        if (n % divisor == 0)
            return false;
    return n >= 2;
}

static fp_status count_primes(fp_call *call, fp_bytes input)
{
    char text[16] = ""; /* `input` is not NUL-terminated */
    if (input.len < sizeof text)
        memcpy(text, input.data, input.len);
    if (input.len == 0 || strspn(text, "0123456789") != input.len)
        return fp_call_fail(call, "the input must be a non-negative integer of up to 15 digits");

    unsigned long limit = strtoul(text, NULL, 10), count = 0;
    fp_call_log(call, "counting below %lu", limit);
    for (unsigned long n = 0; n < limit; n++) {
        if (fp_token_cancelled(fp_call_token(call)))
            return FP_ECANCELLED;
        if (n % 4096 == 0)
            fp_call_progress(call, (double)n / (double)limit);
        count += is_prime(n);
    }
    return fp_call_write(call, text, (size_t)snprintf(text, sizeof text, "%lu", count));
}

FP_PLUGIN({
    .name = "primes",
    .run = count_primes,
    .description = "Counts the primes below a number",
    .flags = FP_IDEMPOTENT,
});
