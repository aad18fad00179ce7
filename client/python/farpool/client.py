"""The blocking client of named functions, commands and handles."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

from . import _native
from .arguments import (Duration, Input, Path, Target, encode_input, encode_pool_settings,
                        get_template, reject_empty)
from .connection import Connection, Servers
from .errors import Error
from .futures import Task, settle_tasks
from .json_arguments import encode_arguments
from .records import Chunk, FunctionInfo, PoolStats, Result, TaskInfo, TokenInfo
from .serving import get_task_name
from .tokens import Quota, create_token_info, encode_quotas, encode_role

_T = TypeVar("_T")
TaskFunction = str | Callable[..., Any]


class JsonTask(Task[Any]):
    """A task whose result is decoded from JSON."""

    def _decode_output(self, output: bytes) -> Any:
        try:
            return json.loads(output)
        except (ValueError, RecursionError) as error:
            raise Error(f"the task's output {output[:40]!r} is not JSON: {error}") from None


class Client:
    """A thread-safe connection to one or more servers.

    Omitted arguments come from the environment, as for the farpool command. A duration is a number
    of seconds or a timedelta. A query that exceeds its `timeout` raises farpool.Timeout.
    """

    def __init__(self, server: Servers = None, *, token: str | None = None,
                 token_file: Path | None = None, reconnect: Duration | None = None,
                 heartbeat: Duration | None = None,
                 connect_timeout: Duration | None = None) -> None:
        self._connection = Connection(server, token, token_file, reconnect, heartbeat,
                                      connect_timeout)
        self._default_options: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnects. Submitted tasks continue, and invoked tasks are cancelled."""
        self._connection.close()

    def with_options(self, **options: Any) -> Self:
        """Returns a client on the same connection that applies `options` to each task."""
        client = copy.copy(self)
        client._default_options = self._default_options | options
        return client

    def call(self, target: Target, input: Input = b"", **options: Any) -> bytes:
        """Invokes a function or a command and waits for its output. Ctrl-C cancels it."""
        return _wait_or_cancel(self.invoke(target, input, **options))

    def invoke(self, target: Target, input: Input = b"", **options: Any) -> Task[bytes]:
        """Starts a task that has no handle and ends with the connection. Does not wait.

        `target` is a function's name or a command's arguments. The options are `pool`, `timeout`,
        `priority`, `retries`, `delay`, `after`, `env`, `cwd`, `label`, `memory`, `sandbox` and
        `wait_for_room`.
        """
        return self._start_task(Task(), target, input, False, options)

    def submit(self, target: Target, input: Input = b"", *, confirm: bool = True,
               **options: Any) -> Task[bytes]:
        """Submits a durable task, and with `confirm` waits until it is on the server's disk.

        Takes the options of `invoke`, and `key`, `fixed_rate`, `fixed_delay`,
        `continue_on_failure` and `skip_missed`.
        """
        task: Task[bytes] = self._start_task(Task(), target, input, True, options)
        if confirm:
            _native.wait_for_handle(self._connection.client, task._remote)
        return task

    def attach(self, handle: str) -> Task[bytes]:
        """Returns the future of a submitted task. An unknown handle fails that future."""
        return self._attach_task(Task(), handle)

    def call_task(self, function: TaskFunction, /, *args: Any, **kwargs: Any) -> Any:
        """Like `call`, for a `@farpool.task` function or its name."""
        return _wait_or_cancel(self._start_json_task(function, args, kwargs, False))

    def submit_task(self, function: TaskFunction, /, *args: Any, **kwargs: Any) -> Task[Any]:
        """Like `submit`, for a `@farpool.task` function or its name. See `with_options`."""
        task = self._start_json_task(function, args, kwargs, True)
        _native.wait_for_handle(self._connection.client, task._remote)
        return task

    def attach_task(self, handle: str) -> Task[Any]:
        """Like `attach`, and decodes the result from JSON."""
        return self._attach_task(JsonTask(), handle)

    def status(self, handle: str, *, timeout: Duration | None = None) -> TaskInfo:
        return _create_task_info(self._connection.fetch_rows(timeout, _native.poll_task, handle)[0])

    def cancel(self, handle: str, *, interrupt: bool = True,
               timeout: Duration | None = None) -> str:
        """Requests that a task stop, and returns its state, which may be "cancelling"."""
        return self._connection.run_query(timeout, _native.cancel_task, handle, interrupt)

    def forget(self, handle: str, *, timeout: Duration | None = None) -> None:
        """Deletes a finished task, with its output and key."""
        self._connection.run_query(timeout, _native.forget_task, handle)

    def logs(self, handle: str, *, follow: bool = False,
             timeout: Duration | None = None) -> Iterator[Chunk]:
        """Yields a task's output so far or, with `follow`, until the task finishes.

        `timeout` limits the wait for each chunk.
        """
        reader = _native.open_reader(self._connection.client, handle, follow)
        is_last = False
        while not is_last:
            output, log, restarted, is_last = self._connection.run_query(
                timeout, lambda client: _native.read_chunk(reader))
            if output or log or restarted:
                yield Chunk(output, log, restarted)

    def tasks(self, state: str | None = None, pool: str | None = None, *,
              timeout: Duration | None = None) -> list[TaskInfo]:
        """Returns the submitted tasks, oldest first on each server."""
        reject_empty(pool=pool)
        rows = self._connection.fetch_rows(timeout, _native.list_tasks, state, pool)
        return [_create_task_info(row) for row in rows]

    def functions(self, *, timeout: Duration | None = None) -> list[FunctionInfo]:
        rows = self._connection.fetch_rows(timeout, _native.list_functions)
        return [FunctionInfo._make(row) for row in rows]

    def stats(self, pool: str | None = None, *, timeout: Duration | None = None) -> list[PoolStats]:
        reject_empty(pool=pool)
        rows = self._connection.fetch_rows(timeout, _native.get_stats, pool)
        return [PoolStats._make(row) for row in rows]

    def create_pool(self, /, name: str, *, timeout: Duration | None = None,
                    **settings: str | Duration) -> None:
        """`settings` are the pool's, such as threads=4 or keep_alive=30."""
        self._connection.run_query(timeout, _native.configure_pool, name,
                                   encode_pool_settings(settings), True)

    def update_pool(self, /, name: str, *, timeout: Duration | None = None,
                    **settings: str | Duration) -> None:
        self._connection.run_query(timeout, _native.configure_pool, name,
                                   encode_pool_settings(settings), False)

    def create_token(self, /, name: str, role: str, *, timeout: Duration | None = None,
                     **quotas: Quota) -> str:
        """Returns a new token. `quotas` are named as the flags of `farpool token set`."""
        return self._connection.run_query(timeout, _native.issue_token, name, encode_role(role),
                                          encode_quotas(quotas))

    def update_token(self, /, name: str, *, timeout: Duration | None = None,
                     **quotas: Quota) -> None:
        """Changes the given quotas. None removes one."""
        self._connection.run_query(timeout, _native.update_token, name, encode_quotas(quotas))

    def revoke_token(self, name: str, *, cancel_tasks: bool = False,
                     timeout: Duration | None = None) -> None:
        self._connection.run_query(timeout, _native.revoke_token, name, cancel_tasks)

    def tokens(self, *, timeout: Duration | None = None) -> list[TokenInfo]:
        rows = self._connection.fetch_rows(timeout, _native.list_tokens)
        return [create_token_info(row) for row in rows]

    def shutdown(self, pool: str | None = None, *, now: bool = False,
                 timeout: Duration | None = None) -> list[str]:
        """Shuts down `pool`, or the servers if it is None. With `now`, returns drained handles."""
        reject_empty(pool=pool)
        return self._connection.fetch_rows(timeout, _native.shutdown_pool, pool, now)

    def _start_task(self, task: Task[_T], target: Target, input: Input, durable: bool,
                    options: dict[str, Any]) -> Task[_T]:
        if self._default_options:
            options = self._default_options | options
        connection = task._connection = self._connection
        task._is_durable = durable
        task._remote = _native.start_task(
            connection.client, task, get_template(target, durable, options),
            input if type(input) is bytes else encode_input(input))
        if not connection.is_collecting:
            connection.start_collector(settle_tasks)
        return task

    def _start_json_task(self, function: TaskFunction, args: tuple[Any, ...],
                         kwargs: Mapping[str, Any], durable: bool) -> Task[Any]:
        return self._start_task(JsonTask(), get_task_name(function),
                                encode_arguments(args, kwargs), durable, {})

    def _attach_task(self, task: Task[_T], handle: str) -> Task[_T]:
        task._connection = self._connection
        task._is_durable = True
        task._remote = _native.attach_task(self._connection.client, task, handle)
        self._connection.start_collector(settle_tasks)
        return task


def _wait_or_cancel(task: Task[_T]) -> _T:
    try:
        return task.result()
    except KeyboardInterrupt:
        task.cancel()
        raise


def _create_task_info(row: tuple[Any, ...]) -> TaskInfo:
    return TaskInfo(Result._make(row[0]), *row[1:])
