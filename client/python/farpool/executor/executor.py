"""A concurrent.futures executor whose workers are on farpool servers."""

import concurrent.futures
import itertools
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from .. import _native
from ..arguments import Duration, Path, get_template, reject_empty
from ..connection import Connection, Servers
from ..errors import Denied
from ..futures import LazyFuture
from ..records import FunctionInfo
from .call_encoder import CallEncoder
from .constructors import call_for_each
from .dispatcher import Dispatcher
from .nesting import LocalPool, PoolLocation, worker_context

_P = ParamSpec("_P")
_T = TypeVar("_T")

_CLOSE_PRIORITY = 2**31 - 1

_dispatchers: "weakref.WeakSet[Dispatcher]" = weakref.WeakSet()


class Executor(concurrent.futures.Executor):
    """Replaces ProcessPoolExecutor. Requires the admin role, since it runs arbitrary code.

    The server's `pool` limits how many calls run at once, and `max_workers` can lower that limit.
    `mp_context` is ignored. `timeout` limits each call. The other arguments are as for
    ProcessPoolExecutor and Client.
    """

    def __init__(self, max_workers: int | None = None, mp_context: object = None,
                 initializer: Callable[..., object] | None = None, initargs: tuple[Any, ...] = (),
                 *, max_tasks_per_child: int | None = None, server: Servers = None,
                 token: str | None = None, token_file: Path | None = None,
                 pool: str = "default", timeout: Duration | None = None) -> None:
        _validate_limit("max_workers", max_workers)
        _validate_limit("max_tasks_per_child", max_tasks_per_child)
        reject_empty(pool=pool)
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if worker_context.is_loading_snapshot:
            raise RuntimeError("a module opens a farpool.Executor when a worker imports it; "
                               "move that code into a function")
        self._local_pool: LocalPool | None = None
        enclosing_pools = worker_context.enclosing_pools
        addresses = server.split(",") if isinstance(server, str) else server or [""]
        locations = {PoolLocation(address, pool) for address in addresses}
        if enclosing_pools.isdisjoint(locations):
            connection = Connection(server, token, token_file)
            servers = connection.fetch_rows(None, _native.ping_servers, allow_partial=True)
            locations |= {PoolLocation(name, pool) for row in servers for name in row}
        if not enclosing_pools.isdisjoint(locations):
            self._local_pool = LocalPool(max_workers, initializer, initargs)
            self._max_workers: int = getattr(self._local_pool.executor, "_max_workers")
            return

        window = _native.open_window(connection.client, pool, max_workers or 0)
        function = _select_python_function(connection)
        options = {"pool": pool, "wait_for_room": True}
        self._max_workers = max_workers or _native.get_thread_count(window)
        self._dispatcher = Dispatcher(
            connection, pool, window,
            get_template(function, False, options | {"timeout": timeout}),
            get_template(function, False, options | {"priority": _CLOSE_PRIORITY}))
        is_local = all(address.startswith("ipc://") for address, _ in servers)
        self._encoder = CallEncoder(is_local, initializer, initargs, (
            max_tasks_per_child, enclosing_pools | locations | {PoolLocation("", pool)}))
        _dispatchers.add(self._dispatcher)

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Pickles the call now. If that fails, the future has the error."""
        if self._local_pool is not None:
            return self._local_pool.submit_call((fn, args, kwargs))
        future: LazyFuture[_T] = LazyFuture()
        try:
            version, pickled = self._encoder.encode_call((fn, args, kwargs))
        except Exception as error:
            self._dispatcher.require_open()
            future.set_exception(error)
        else:
            self._dispatcher.add_call(future, version, pickled)
        return future

    def map(self, fn: Callable[..., _T], *iterables: Iterable[Any], timeout: float | None = None,
            chunksize: int = 1, buffersize: int | None = None) -> Iterator[_T]:
        """With `buffersize`, at most that many chunks are submitted ahead of the consumer."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        deadline = None if timeout is None else time.monotonic() + timeout
        items = zip(*iterables)
        submissions: Iterator[Future[Any]]
        if chunksize == 1:
            submissions = (self.submit(fn, *args) for args in items)
        else:
            chunks = iter(lambda: list(itertools.islice(items, chunksize)), [])
            submissions = map(partial(self.submit, call_for_each, fn), chunks)
        results = _yield_results(deque(itertools.islice(submissions, buffersize)), submissions,
                                 deadline)
        return results if chunksize == 1 else _flatten_chunks(results)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Ends this executor's workers once its calls have finished. The server keeps running."""
        if self._local_pool is not None:
            return self._local_pool.executor.shutdown(wait, cancel_futures=cancel_futures)
        _shut_down(self._dispatcher, wait, cancel_futures)

    def terminate_workers(self) -> None:
        """Shuts down, cancels the queued calls and has the server stop the running ones."""
        if self._local_pool is not None:
            return self._local_pool.kill_workers()
        _terminate(self._dispatcher)

    kill_workers = terminate_workers

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        """Ctrl-C reaches child processes by itself, but not remote workers."""
        if isinstance(exception, KeyboardInterrupt):
            self.terminate_workers()
        self.shutdown()


def _validate_limit(name: str, limit: int | None) -> None:
    if limit is not None and not isinstance(limit, int):
        raise TypeError(f"{name} must be an integer, not {limit!r}; an address goes in server=")
    if limit is not None and limit <= 0:
        raise ValueError(f"{name} must be greater than 0")


def _select_python_function(connection: Connection) -> str:
    """A server with several interpreters has a function for each version, besides `python`."""
    functions = [FunctionInfo._make(row) for row in
                 connection.fetch_rows(None, _native.list_functions, allow_partial=True)]
    for name in "python%d.%d" % sys.version_info[:2], "python":
        servers = {each.server for each in functions if (each.name, each.kind) == (name, "worker")}
        if servers and (name == "python" or servers == {each.server for each in functions}):
            return name
    raise Denied("farpool.Executor runs arbitrary code, so it needs a token with the admin role; "
                 "with this token, call named functions through farpool.Client")


def _yield_results(futures: deque[Future[_T]], submissions: Iterator[Future[_T]],
                   deadline: float | None) -> Iterator[_T]:
    """Keeps no reference to a result that it has yielded."""
    try:
        while futures:
            futures.extend(itertools.islice(submissions, 1))
            futures[0].result(None if deadline is None else deadline - time.monotonic())
            yield futures.popleft().result()
    finally:
        while futures:
            futures.pop().cancel()


def _flatten_chunks(chunks: Iterator[Any]) -> Iterator[Any]:
    for chunk in chunks:
        chunk.reverse()
        while chunk:
            yield chunk.pop()


def _terminate(dispatcher: Dispatcher) -> None:
    dispatcher.shut_down(cancel_futures=True)
    dispatcher.disconnect()


def _shut_down(dispatcher: Dispatcher, wait: bool, cancel_futures: bool) -> None:
    dispatcher.shut_down(cancel_futures)
    try:
        if wait:
            dispatcher.finished.wait()
    except KeyboardInterrupt:
        _terminate(dispatcher)
        raise


def _finish_executors() -> None:
    """Waits for outstanding calls, unless Ctrl-C ended the program."""
    for dispatcher in list(_dispatchers):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            _terminate(dispatcher)
        _shut_down(dispatcher, wait=True, cancel_futures=False)


# As for the standard executors, this runs before atexit handlers, and in multiprocessing children.
getattr(threading, "_register_atexit")(_finish_executors)
os.register_at_fork(after_in_child=_dispatchers.clear)
