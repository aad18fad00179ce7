"""executors.py SYSTEM SECONDS: measures a Python executor, with one 64-byte echo per submit."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import farpool

Submit = Callable[[bytes], Any]
WORKER_COUNT = len(os.sched_getaffinity(0))


def echo(payload: bytes) -> bytes:
    return payload


def gather_results(futures: list[Any]) -> list[bytes]:
    return [future.result() for future in futures]


@contextmanager
def open_executor(name: str) -> Iterator[tuple[Submit, Callable[[list[Any]], list[bytes]]]]:
    """Yields a function that submits one task, and one that gathers a list of results."""
    if name == "dask":
        import distributed  # type: ignore[import]
        with distributed.Client(n_workers=WORKER_COUNT, threads_per_worker=1, host="127.0.0.1",
                                dashboard_address=None) as dask:
            yield lambda payload: dask.submit(echo, payload, pure=False), dask.gather
    elif name in ("invoke", "submit"):
        with farpool.Client() as client:
            start: Any = getattr(client, name)
            options = {"confirm": False} if name == "submit" else {}
            yield lambda payload: start("echo", payload, wait_for_room=True,
                                        **options), gather_results
    else:
        with {
                "farpool": farpool.Executor,
                "processes": ProcessPoolExecutor
        }[name](WORKER_COUNT) as pool:
            yield lambda payload: pool.submit(echo, payload), gather_results


def time_first_result(name: str) -> float:
    start = time.perf_counter()
    with open_executor(name) as (submit, gather):
        gather([submit(b"")])
        return time.perf_counter() - start


def main() -> None:
    seconds = float(sys.argv[2])
    with open_executor(sys.argv[1]) as (submit, gather):
        def time_tasks(count: int) -> float:
            inputs = [b"%064d" % number for number in range(count)]
            start = time.perf_counter()
            results = gather([submit(payload) for payload in inputs])
            elapsed = time.perf_counter() - start
            if results != inputs:
                sys.exit("the results are not the inputs")
            return elapsed

        time_tasks(4 * WORKER_COUNT)
        count = 16
        while (elapsed := time_tasks(count)) < 0.7 * seconds:
            count = 4 * count if elapsed < seconds / 10 else int(count * seconds / elapsed)
        round_trips = [time_tasks(1)]
        end = time.perf_counter() + seconds / 3
        while time.perf_counter() < end:
            round_trips.append(time_tasks(1))
    repeat_count = 1 if sys.argv[1] == "dask" else 5  # A Dask cluster takes seconds to start.
    first_results = [time_first_result(sys.argv[1]) for _ in range(repeat_count)]
    print(json.dumps({"per_s": count / elapsed, "median_us": statistics.median(round_trips) * 1e6,
                      "first_ms": statistics.median(first_results) * 1e3}))


if __name__ == "__main__":
    main()
