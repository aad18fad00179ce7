"""Executors that a call opens on a pool in which it, or a call above it, holds a thread.

Such calls could hold every thread and wait for each other, so the inner executor runs in child
processes of the worker, as a nested ProcessPoolExecutor does.
"""

import pickle
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from .value_pickler import pickle_value


class PoolLocation(NamedTuple):
    """`server` is an address or a store id."""

    server: str
    pool: str


class WorkerContext:
    """Describes this process if it is a worker."""

    def __init__(self) -> None:
        self.enclosing_pools: frozenset[PoolLocation] = frozenset()
        self.is_loading_snapshot = False


worker_context = WorkerContext()


def _run_pickled_call(pickled_call: bytes) -> object:
    function, args, kwargs = pickle.loads(pickled_call)
    return _PickledValue(pickle_value(function(*args, **kwargs)))


class _PickledValue:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def __reduce__(self) -> Any:
        return pickle.loads, (self._data,)


class LocalPool:
    """A ProcessPoolExecutor that also accepts lambdas and nested functions."""

    def __init__(self, max_workers: int | None, initializer: Callable[..., object] | None,
                 initargs: tuple[Any, ...]) -> None:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        self.executor = ProcessPoolExecutor(max_workers, multiprocessing.get_context("fork"),
                                            initializer, initargs)

    def submit_call(self, call: object) -> Future[Any]:
        try:
            pickled_call = pickle_value(call)
        except Exception as error:
            future: Future[Any] = Future()
            future.set_exception(error)
            return future
        return self.executor.submit(_run_pickled_call, pickled_call)

    def kill_workers(self) -> None:
        processes = list((self.executor._processes or {}).values())
        self.executor.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.kill()
