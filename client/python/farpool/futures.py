"""Subclasses of concurrent.futures.Future."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import Future
from concurrent.futures._base import FINISHED, PENDING
from typing import Any, TypeVar

from . import _native
from .connection import Connection, Outcome
from .errors import Error, TaskFailed
from .records import Result

_T = TypeVar("_T")

# Longer than the server's delay between SIGTERM and SIGKILL.
CANCEL_TIMEOUT_SECONDS = 5.0


class _SynchronizationField:
    """A LazyFuture attribute that is created on first access."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, future: Any, owner: type | None = None) -> Any:
        if future is None:
            return self
        future._is_observed = True
        value = threading.Condition() if self._name == "_condition" else []
        return vars(future).setdefault(self._name, value)


class LazyFuture(Future[_T]):
    """A Future that creates its Condition only when it is waited for, cancelled or given a
    callback, since the Condition is most of a Future's cost in time and memory.

    Until then `_native.try_set_state` may change the state without locking or notifying.
    """

    _condition: Any = _SynchronizationField()
    _waiters: Any = _SynchronizationField()
    _done_callbacks: Any = _SynchronizationField()
    _exception: BaseException | None = None
    _is_observed = False
    _state: str = PENDING
    _result: Any = None

    __init__ = object.__init__

    def result(self, timeout: float | None = None) -> _T:
        if self._state == FINISHED and self._exception is None:
            return self._result  # type: ignore[no-any-return]
        try:
            return super().result(timeout)
        finally:
            del self  # Avoid a reference cycle through the exception's traceback.


class Task(LazyFuture[_T]):
    """A remote task. Its result is the function's output, or the command's stdout."""

    _connection: Connection
    _remote: _native.Future
    _is_durable = False
    _outcome: Result | None = None

    @property
    def handle(self) -> str:
        """Waits until a submitted task is on the server's disk. An invoked task has no handle."""
        return _native.wait_for_handle(self._connection.client, self._remote)

    @property
    def outcome(self) -> Result | None:
        """The Result of a finished task, whether or not it succeeded."""
        if self._outcome is None and (fields := _native.get_result(self._remote)) is not None:
            self._outcome = Result._make(fields)
        return self._outcome

    def cancel(self) -> bool:
        """Stops the task even if it is running, and returns whether it finished as cancelled.

        Waits up to 5 s for that, except on the thread of a running asyncio event loop.
        """
        asyncio = sys.modules.get("asyncio")
        is_on_event_loop = asyncio is not None and asyncio._get_running_loop() is not None
        # asyncio.wrap_future forwards the cancellation of a wait, which must not stop the task.
        if self._is_durable and sys._getframe(1).f_globals.get("__name__") == "asyncio.futures":
            return False
        timeout = 0 if is_on_event_loop else CANCEL_TIMEOUT_SECONDS
        is_stopped = _native.cancel_future(self._connection.client, self._remote, timeout)
        return is_stopped and super().cancel()

    def _decode_output(self, output: bytes) -> Any:
        return output

    def _settle(self, outcome: Outcome) -> None:
        if isinstance(outcome, Error):
            return self.set_exception(outcome)
        if isinstance(outcome, tuple):
            result = self._outcome = Result._make(outcome)
            if result.state == "cancelled":
                super().cancel()
                self.set_running_or_notify_cancel()
                return
            if result.state != "succeeded":
                return self.set_exception(TaskFailed(result))
            outcome = result.output
        try:
            value = self._decode_output(outcome)
        except Error as error:
            self.set_exception(error)
        else:
            self.set_result(value)


def settle_tasks(completions: list[tuple[Task[Any], Outcome]]) -> None:
    """The completion handler of a Client."""
    for task, outcome in completions:
        if not (type(outcome) is bytes and type(task) is Task
                and _native.try_set_state(task, FINISHED, outcome)):
            task._settle(outcome)
