"""A libfarpool client, and the collector thread that delivers its completions to Python."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _native
from .arguments import Duration, Path, convert_duration, reject_empty
from .errors import Error, Timeout

_T = TypeVar("_T")

# The output of a success with an empty log, the fields of any other Result, or an error.
Outcome = bytes | tuple[Any, ...] | Error
CompletionHandler = Callable[[list[tuple[Any, Outcome]]], None]
Servers = str | Sequence[str] | None

_COLLECTOR_IDLE_SECONDS = 0.1


class Connection:
    """Thread-safe. The collector runs only while tasks are pending, so that an idle connection is
    freed with its last reference."""

    def __init__(self, server: Servers, token: str | None, token_file: Path | None,
                 reconnect: Duration | None = None, heartbeat: Duration | None = None,
                 connect_timeout: Duration | None = None) -> None:
        addresses = server if server is None or isinstance(server, str) else ",".join(server)
        token_path = None if token_file is None else os.fspath(token_file)
        reject_empty(server=addresses, token=token, token_file=token_path)
        self.client = _native.open_client(
            addresses, token, token_path,
            *map(convert_duration, (reconnect, heartbeat, connect_timeout)))
        self.is_collecting = False
        self._lock = threading.Lock()

    def start_collector(self, handle_completions: CompletionHandler) -> None:
        """Call this after starting a task, unless `is_collecting`. `handle_completions` receives
        batches of (tag, outcome) and must not raise."""
        with self._lock:
            if not self.is_collecting:
                threading.Thread(target=self._collect_completions, args=(handle_completions,),
                                 name="farpool", daemon=True).start()
                self.is_collecting = True

    def close(self) -> None:
        _native.close_client(self.client)

    def run_query(self, timeout: Duration | None, query: Callable[..., _T], *args: object) -> _T:
        """Calls `query(client, *args)`, and raises Timeout if it blocks for over `timeout`."""
        seconds = convert_duration(timeout)
        if seconds is None:
            return query(self.client, *args)
        if not seconds > 0:
            raise ValueError(f"timeout must be greater than 0 seconds, not {seconds}")
        token, expired = _native.create_token(), threading.Event()

        def interrupt_query() -> None:
            expired.set()
            _native.fire_token(token)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), interrupt_query)
        timer.daemon = True
        timer.start()
        try:
            return _native.call_with_token(token, query, (self.client, *args))
        except Error:
            if expired.is_set():
                raise Timeout(f"no response within the timeout of {seconds:g} s") from None
            raise
        finally:
            timer.cancel()

    def fetch_rows(self, timeout: Duration | None, query: Callable[..., None], *args: object,
                   allow_partial: bool = False) -> list[Any]:
        """With `allow_partial`, an error is ignored if any server responded."""
        rows: list[Any] = []
        try:
            self.run_query(timeout, query, rows, *args)
        except Error:
            if not (allow_partial and rows):
                raise
        return rows

    def _collect_completions(self, handle_completions: CompletionHandler) -> None:
        while True:
            if completions := _native.take_completions(self.client, _COLLECTOR_IDLE_SECONDS):
                handle_completions(completions)
                del completions  # Do not keep results alive during the next wait.
                continue
            with self._lock:
                # Cleared before the check, so a concurrent start sees False or is counted.
                self.is_collecting = False
                if _native.get_pending_count(self.client) == 0:
                    return
                self.is_collecting = True
