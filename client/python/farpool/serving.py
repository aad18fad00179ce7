"""Serves Python functions as a warm worker."""

import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar, overload

from . import worker_protocol
from .errors import PermanentError
from .records import CurrentTask

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ServedFunction(NamedTuple):
    function: Callable[..., Any]
    uses_json: bool
    idempotent: bool


class _UsageError(PermanentError):
    """Fails a task with a message and no traceback."""


class _Worker:
    """The state of the serving loop. `lock` serializes the use of the socket by a task's threads,
    and `is_running_task` keeps a thread that outlives its task from writing to it."""

    def __init__(self) -> None:
        self.stream: BinaryIO | None = None
        self.lock = threading.Lock()
        self.is_running_task = False
        self.current_task: CurrentTask | None = None
        self.async_runner: Any = None


served_functions: dict[str, ServedFunction] = {}
_worker = _Worker()
os.register_at_fork(after_in_child=lambda: _Worker.__init__(_worker))


def function(name: str) -> Callable[[_Function], _Function]:
    """Serves a function that takes bytes and returns bytes, str or None, as `name`."""
    if not isinstance(name, str):
        raise TypeError('the decorator requires a name, as in @farpool.function("resize")')

    def register_function(handler: _Function) -> _Function:
        served_functions[name] = ServedFunction(handler, False, False)
        return handler
    return register_function


@overload
def task(handler: _Function, /) -> _Function: ...


@overload
def task(*, name: str | None = None,
         idempotent: bool = False) -> Callable[[_Function], _Function]: ...


def task(handler: Any = None, /, *, name: str | None = None, idempotent: bool = False) -> Any:
    """Serves a function whose arguments and result are JSON. `name` defaults to its `__name__`.

    An `idempotent` function is run again if the server crashes while it runs.
    """
    def register_task(handler: _Function) -> _Function:
        if not callable(handler):
            raise TypeError(f"@farpool.task requires a function, not {handler!r}; "
                            "a name goes in name=")
        task_name = handler.__name__ if name is None else name
        previous = served_functions.get(task_name)
        if previous and _get_full_name(previous.function) != _get_full_name(handler):
            raise ValueError(f"{_get_full_name(previous.function)} and {_get_full_name(handler)} "
                             f"are both named {task_name!r}; give one of them another name=")
        served_functions[task_name] = ServedFunction(handler, True, idempotent)
        setattr(handler, "farpool_task_name", task_name)
        return handler
    return register_task if handler is None else register_task(handler)


def get_task_name(function: str | Callable[..., Any]) -> str:
    name = getattr(function, "farpool_task_name", function)
    if not isinstance(name, str):
        raise TypeError(f"expected a name or a @farpool.task function, not {function!r}")
    return name


def get_current_task() -> CurrentTask | None:
    """Returns the task that this worker is running, or None outside a served function."""
    with _worker.lock:
        if _worker.stream and _worker.is_running_task and _worker.current_task is None:
            worker_protocol.send_message(b"context")
            _, body = next(worker_protocol.read_messages(_worker.stream))
            fields = dict(line.split("=", 1) for line in body.decode().splitlines())
            _worker.current_task = CurrentTask(fields["handle"], int(fields["attempt"]),
                                               fields["owner"])
        return _worker.current_task


def progress(fraction: float) -> None:
    """Reports the completed fraction of the running task. Does nothing outside a worker."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be from 0 to 1, not {fraction}")
    with _worker.lock:
        if _worker.is_running_task:
            worker_protocol.send_message(b"progress", b"%.6f" % fraction)


def set_task_running(is_running: bool) -> None:
    with _worker.lock:
        _worker.is_running_task = is_running
        _worker.current_task = None


def serve() -> NoReturn:
    """Runs the decorated functions for the server, and exits when it retires this worker."""
    if not worker_protocol.is_started_by_server():
        sys.exit("This is a farpool worker: name it in a [worker] section of farpoold's config "
                 "file, and the server will start it.")
    _worker.stream = worker_protocol.open_stream()
    original_streams = sys.stdout, sys.stderr
    for name, input in worker_protocol.read_messages(_worker.stream):
        set_task_running(True)
        word, body = _handle_request(name.decode(), input)
        set_task_running(False)
        flush_streams(sys.stdout, sys.stderr, *original_streams)
        worker_protocol.send_message(word, body)
    if _worker.async_runner is not None:
        _worker.async_runner.close()
    sys.exit(0)


def flush_streams(*streams: Any) -> None:
    for stream in streams:
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # User code closed the stream or set it to None.


def _get_full_name(handler: Callable[..., Any]) -> str:
    return f"{handler.__module__}.{getattr(handler, '__qualname__', handler)}"


def _handle_request(name: str, input: bytes) -> tuple[bytes, bytes]:
    try:
        if name not in served_functions:
            raise LookupError(
                f"this worker has no function '{name}'; it has {sorted(served_functions)}")
        handler, uses_json, _ = served_functions[name]
        return b"ok", (_call_json_function if uses_json else _call_bytes_function)(
            name, handler, input)
    except _UsageError as error:
        word, message = b"fatal", str(error)
    except Exception as error:
        traceback.print_exc()
        word = b"fatal" if isinstance(error, PermanentError) else b"error"
        message = f"{type(error).__name__}: {error}"
    return word, message.encode(errors="backslashreplace")


def _call_bytes_function(name: str, handler: Callable[..., Any], input: bytes) -> bytes:
    result = _resolve_awaitable(handler(input))
    if isinstance(result, str):
        return result.encode(errors="surrogateescape")
    if not isinstance(result, (bytes, bytearray, memoryview, type(None))):
        raise TypeError(f"'{name}' returned {type(result).__name__}; return bytes, str or None")
    return bytes(result or b"")


def _call_json_function(name: str, handler: Callable[..., Any], input: bytes) -> bytes:
    from .json_arguments import decode_arguments, encode_value  # Keeps json out of start-up.
    try:
        args, kwargs = decode_arguments(input)
    except ValueError as error:
        raise _UsageError(f"the input of '{name}' is not valid JSON arguments: {error}") from None
    result = _resolve_awaitable(handler(*args, **kwargs))
    try:
        return encode_value(result)
    except (TypeError, ValueError) as error:
        # A retry would repeat the side effects of a call that completed.
        raise _UsageError(f"the result of '{name}' cannot be encoded as JSON: {error}") from None


def _resolve_awaitable(result: Any) -> Any:
    """All coroutines share one event loop, so connection pools stay usable between tasks."""
    if not isinstance(result, Awaitable):
        return result
    if _worker.async_runner is None:
        import asyncio
        _worker.async_runner = asyncio.Runner()

    async def await_result() -> Any:
        return await result
    return _worker.async_runner.run(await_result())
