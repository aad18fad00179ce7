"""The asyncio client. Each call that can block runs on a thread that the client owns."""

import asyncio
import contextlib
import copy
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from . import _native
from .arguments import Duration, Input, Target
from .client import Client, TaskFunction
from .connection import Servers
from .errors import Rejected, TaskFailed
from .futures import CANCEL_TIMEOUT_SECONDS, Task
from .records import Chunk, Result

_P = ParamSpec("_P")
_T = TypeVar("_T")

_MAX_CONFIRMATION_THREADS = 16


async def _wait_until_done(future: Future[Any]) -> None:
    """Unlike asyncio.wrap_future, does not cancel `future` when the wait is cancelled."""
    if future.done():
        return
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def notify_loop(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(notify_loop)
    await done.wait()


async def _run_query(function: Callable[..., _T], *args: object) -> _T:
    """Runs `function` on a thread of its own, so that a blocked query delays no other.
    Cancelling the wait interrupts it."""
    token = _native.create_token()
    future: Future[_T] = Future()

    def run_function() -> None:
        try:
            future.set_result(_native.call_with_token(token, function, args))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, name="farpool-query", daemon=True).start()
    try:
        await _wait_until_done(future)
    finally:
        _native.fire_token(token)
    return future.result()


def _make_async(method: Callable[Concatenate[Client, _P], _T]
                ) -> Callable[Concatenate["AsyncClient", _P], Coroutine[Any, Any, _T]]:
    @wraps(method)
    async def run_method(self: "AsyncClient", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await _run_query(partial(method, await self._get_client(), *args, **kwargs))
    return run_method


class AsyncTask(Generic[_T]):
    """A remote task. Await it for its result.

    Cancelling that wait leaves a submitted task running, and cancels an invoked task.
    """

    def __init__(self, task: Task[_T], handle: str) -> None:
        self._task = task
        self.handle = handle
        """Empty for an invoked task."""

    def __await__(self) -> Generator[Any, None, _T]:
        return self.result().__await__()

    @property
    def outcome(self) -> Result | None:
        return self._task.outcome

    def done(self) -> bool:
        return self._task.done()

    async def result(self) -> _T:
        """Raises TaskFailed unless the task succeeded, also if the task itself was cancelled:
        CancelledError would tell asyncio that the waiting coroutine was cancelled."""
        try:
            await _wait_until_done(self._task)
        except asyncio.CancelledError:
            if not self.handle:
                self._task.cancel()
            raise
        if self._task.cancelled() and self._task.outcome is not None:
            raise TaskFailed(self._task.outcome)
        return self._task.result()

    async def cancel(self) -> bool:
        """Stops the task, and returns whether it finished as cancelled within 5 s."""
        self._task.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(_wait_until_done(self._task), CANCEL_TIMEOUT_SECONDS)
        return self._task.cancelled()


class _SharedConnection:
    """The state that an AsyncClient shares with its `with_options` copies."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self.connect = connect
        self.client: Client | None = None
        self.is_closed = False
        self.sender = ThreadPoolExecutor(1, "farpool-send")  # One thread keeps tasks in order.
        self.confirmer = ThreadPoolExecutor(_MAX_CONFIRMATION_THREADS, "farpool-confirm")

    def get_client(self) -> Client:
        """Connects on first use. Runs on `sender`."""
        if self.client is None:
            self.client = self.connect()
        return self.client


class AsyncClient:
    """Client for asyncio: the same arguments and methods, as coroutines. Connects on first use."""

    def __init__(self, server: Servers = None, **settings: Any) -> None:
        self._shared = _SharedConnection(partial(Client, server, **settings))
        self._default_options: dict[str, Any] = {}

    async def __aenter__(self) -> Self:
        await self._get_client()
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        shared = self._shared
        shared.is_closed = True
        if shared.client is None:  # A connection attempt may be in progress.
            await _wait_until_done(shared.sender.submit(bool))
        if shared.client is not None:
            await asyncio.to_thread(shared.client.close)

    def with_options(self, **options: Any) -> Self:
        client = copy.copy(self)
        client._default_options = self._default_options | options
        return client

    async def call(self, target: Target, input: Input = b"", **options: Any) -> bytes:
        return await (await self.invoke(target, input, **options))

    async def invoke(self, target: Target, input: Input = b"", **options: Any) -> AsyncTask[bytes]:
        return await self._start_task(lambda client: client.invoke(target, input, **options))

    async def submit(self, target: Target, input: Input = b"", **options: Any) -> AsyncTask[bytes]:
        """Returns once the task is on the server's disk. Concurrent submits share commits."""
        return await self._start_task(
            lambda client: client.submit(target, input, confirm=False, **options))

    async def attach(self, handle: str) -> AsyncTask[bytes]:
        return await self._start_task(lambda client: client.attach(handle), handle)

    async def call_task(self, function: TaskFunction, /, *args: Any, **kwargs: Any) -> Any:
        return await (await self._start_task(
            lambda client: client._start_json_task(function, args, kwargs, False)))

    async def submit_task(self, function: TaskFunction, /, *args: Any,
                          **kwargs: Any) -> AsyncTask[Any]:
        return await self._start_task(
            lambda client: client._start_json_task(function, args, kwargs, True))

    async def attach_task(self, handle: str) -> AsyncTask[Any]:
        return await self._start_task(lambda client: client.attach_task(handle), handle)

    async def logs(self, handle: str, *, follow: bool = False,
                   timeout: Duration | None = None) -> AsyncIterator[Chunk]:
        chunks = (await self._get_client()).logs(handle, follow=follow, timeout=timeout)
        while (chunk := await _run_query(lambda: next(chunks, None))) is not None:
            yield chunk

    status = _make_async(Client.status)
    cancel = _make_async(Client.cancel)
    forget = _make_async(Client.forget)
    tasks = _make_async(Client.tasks)
    functions = _make_async(Client.functions)
    stats = _make_async(Client.stats)
    create_pool = _make_async(Client.create_pool)
    update_pool = _make_async(Client.update_pool)
    shutdown = _make_async(Client.shutdown)

    async def _get_client(self) -> Client:
        shared = self._shared
        if shared.is_closed:
            raise Rejected("the client is closed")
        if shared.client is not None:
            return shared.client
        return await asyncio.wrap_future(shared.sender.submit(shared.get_client))

    async def _start_task(self, start: Callable[[Client], Task[_T]],
                          handle: str = "") -> AsyncTask[_T]:
        client = (await self._get_client()).with_options(**self._default_options)
        started = self._shared.sender.submit(start, client)
        try:
            task = await asyncio.wrap_future(started)
        except asyncio.CancelledError:
            started.add_done_callback(_cancel_abandoned_invoke)
            raise
        if task._is_durable and not handle:
            handle = await asyncio.wrap_future(self._shared.confirmer.submit(lambda: task.handle))
        return AsyncTask(task, handle)


def _cancel_abandoned_invoke(started: Future[Task[Any]]) -> None:
    if not started.cancelled() and started.exception() is None:
        if not (task := started.result())._is_durable:
            _native.cancel_future(task._connection.client, task._remote, 0)
