"""Serves two functions as a warm worker. In farpoold's config file:

    [worker words]
    argv = python3 worker.py

    [worker primes]
    argv = python3 worker.py
"""
import collections
import json
import math

import farpool


@farpool.function("words")
def count_words(text: bytes) -> str:
    return json.dumps(collections.Counter(text.decode().split()))


@farpool.function("primes")
def count_primes(request: bytes) -> str:
    limit = int(request)
    print("sieving up to", limit)  # goes to the task's log
    composite = bytearray(limit + 1)
    max_factor = math.isqrt(limit)
    for n in range(2, max_factor + 1):
        if not composite[n]:
            composite[n * n::n] = b"\1" * len(range(n * n, limit + 1, n))
            farpool.progress(n / max_factor)
    return str(composite[2:].count(0))


farpool.serve()
