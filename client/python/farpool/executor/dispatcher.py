"""Queues an Executor's calls, and keeps the library's send window of them in flight.

Calls stay in the queue, where they can be cancelled, until the window has capacity. `_lock` guards
the queue and the counters, and is not held while a call is sent or a future is settled.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Collection
from concurrent.futures._base import FINISHED, RUNNING
from typing import Any

from .. import _native
from ..connection import Connection, Outcome
from ..errors import Error
from ..futures import LazyFuture
from ..records import PoolStats
from . import messages
from .call_encoder import PickledCall, join_request
from .replies import read_reply
from .snapshot import Version

_CLOSE_CHECK_SECONDS = 1.0
_MAX_IN_FLIGHT_BYTES = 16 << 20


class _Call:
    __slots__ = "future", "version", "pickled", "size", "miss_count", "has_update"

    def __init__(self, future: LazyFuture[Any], version: Version, pickled: PickledCall) -> None:
        self.future = future
        self.version = version
        self.pickled = pickled
        self.size = (len(pickled) if isinstance(pickled, bytes)
                     else sum(len(chunk.data) for chunk in pickled))
        self.miss_count = 0
        self.has_update = False


class Dispatcher:
    """Thread-safe. `finished` is set once it is shut down and its workers have ended."""

    def __init__(self, connection: Connection, pool: str, window: _native.Window,
                 template: _native.Template, close_template: _native.Template) -> None:
        self.finished = threading.Event()
        self.is_shut_down = False
        self._connection = connection
        self._pool = pool
        self._window = window
        self._template = template
        self._close_template = close_template
        self._lock = threading.Lock()
        self._queued_calls: deque[_Call] = deque()
        # Counted as in flight. A field, so that a KeyboardInterrupt in mid-batch loses none.
        self._ready_calls: deque[_Call] = deque()
        self._window_size = _native.update_window(window, 0, 0)
        self._thread_count = _native.get_thread_count(window)
        self._in_flight_count = 0
        self._in_flight_bytes = 0
        self._is_closing = False
        # The collector thread owns these. An update can be large, so at most one for each pool
        # thread is in flight, and other calls that need one are parked meanwhile.
        self._update_count = 0
        self._parked_calls: list[_Call] = []
        self._has_workers = False

    def add_call(self, future: LazyFuture[Any], version: Version, pickled: PickledCall) -> None:
        call = _Call(future, version, pickled)
        with self._lock:
            self.require_open()
            self._queued_calls.append(call)
            if self._in_flight_count >= self._window_size:
                return
            self._dequeue_calls()
        self._send_ready_calls()

    def require_open(self) -> None:
        if self.is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def shut_down(self, cancel_futures: bool) -> None:
        with self._lock:
            self.is_shut_down = True
            cancelled_calls = list(self._queued_calls) if cancel_futures else []
            if cancel_futures:
                self._queued_calls.clear()
        for call in cancelled_calls:
            call.future.cancel()
            call.future.set_running_or_notify_cancel()
        self._send_ready_calls()

    def disconnect(self) -> None:
        """The server then cancels the running calls and ends the workers."""
        self._connection.close()
        self.finished.set()

    def _dequeue_calls(self) -> None:
        """Requires the lock."""
        queued_calls = self._queued_calls
        while queued_calls and self._in_flight_count < self._window_size and (
                self._in_flight_bytes < _MAX_IN_FLIGHT_BYTES
                or self._in_flight_count < self._thread_count):
            call = queued_calls.popleft()
            if (_native.try_set_state(call.future, RUNNING, None)
                    or call.future.set_running_or_notify_cancel()):
                self._ready_calls.append(call)
                self._in_flight_count += 1
                self._in_flight_bytes += call.size

    def _send_ready_calls(self) -> None:
        while self._ready_calls:
            try:
                call = self._ready_calls.popleft()
            except IndexError:  # Another thread took it.
                break
            self._send_call(call, call.version.request_header)
        if self.is_shut_down:
            with self._lock:
                is_drained = not (self._in_flight_count or self._queued_calls or self._is_closing)
                self._is_closing |= is_drained
            if is_drained:
                self._start_closing()

    def _start_task(self, tag: _Call | None, template: _native.Template, request: bytes) -> None:
        connection = self._connection
        _native.start_task(connection.client, tag, template, request)
        if not connection.is_collecting:
            connection.start_collector(self._handle_completions)

    def _send_call(self, call: _Call, header: bytes) -> None:
        try:
            self._start_task(call, self._template, join_request(header, call.pickled))
        except Exception as error:
            self._release_update(call)
            call.future.set_exception(error.with_traceback(None))
            with self._lock:
                self._in_flight_count -= 1
                self._in_flight_bytes -= call.size
                self._dequeue_calls()

    def _handle_completions(self, completions: list[tuple[_Call | None, Outcome]]) -> None:
        finished_count = finished_bytes = result_bytes = 0
        for call, outcome in completions:
            if call is None:
                self._handle_close_reply(outcome)
                continue
            if call.has_update:
                self._release_update(call)
            try:
                kind, value = read_reply(outcome)
            except BaseException as error:
                call.future.set_exception(error.with_traceback(None))
            else:
                if kind == messages.MISSING:
                    self._resend_with_update(call, value)
                    continue
                if not _native.try_set_state(call.future, FINISHED, value):
                    call.future.set_result(value)
            finished_count += 1
            finished_bytes += call.size
            result_bytes += len(outcome) if isinstance(outcome, bytes) else 0
        window_size = _native.update_window(self._window, finished_count, result_bytes)
        with self._lock:
            self._window_size = window_size
            self._thread_count = _native.get_thread_count(self._window)
            self._in_flight_count -= finished_count
            self._in_flight_bytes -= finished_bytes
            self._dequeue_calls()
        self._send_ready_calls()

    def _resend_with_update(self, call: _Call, loaded_part_ids: Collection[int]) -> None:
        self._has_workers = True
        if self._update_count >= max(self._thread_count, 1):
            self._parked_calls.append(call)
            return
        call.miss_count += 1
        call.has_update = True
        self._update_count += 1
        # The request may reach another worker, so after a second miss it has every part.
        header = call.version.pack_update(loaded_part_ids if call.miss_count == 1 else ())
        self._send_call(call, header)

    def _release_update(self, call: _Call) -> None:
        if call.has_update:
            call.has_update = False
            self._update_count -= 1
            self._ready_calls += self._parked_calls
            self._parked_calls.clear()

    def _start_closing(self) -> None:
        if self._has_workers and not self.finished.is_set():
            with contextlib.suppress(Error, RuntimeError):
                threading.Thread(target=self._watch_closing, name="farpool", daemon=True).start()
                return self._send_close_request()
        self.disconnect()

    def _watch_closing(self) -> None:
        """Waits while a worker finishes its threads and exit handlers, but not for a pool that
        other clients keep busy. The workers then end with the connection instead."""
        with contextlib.suppress(Error):
            while not self.finished.wait(_CLOSE_CHECK_SECONDS):
                rows = self._connection.fetch_rows(_CLOSE_CHECK_SECONDS, _native.get_stats,
                                                   self._pool)
                if any(PoolStats._make(row).queued for row in rows):
                    break
        self.disconnect()

    def _send_close_request(self) -> None:
        self._start_task(None, self._close_template,
                         messages.pack_request_header(messages.CLOSE_VERSION))

    def _handle_close_reply(self, outcome: Outcome) -> None:
        """Each request ends one worker, until it reaches a worker that is not this executor's."""
        with contextlib.suppress(Exception):
            if read_reply(outcome)[1]:
                return self._send_close_request()
        self.disconnect()
