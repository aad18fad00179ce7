/* What every fuzz target has. */
#ifndef FARPOOL_FUZZ_REQUIRE_H
#define FARPOOL_FUZZ_REQUIRE_H

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

#endif
