"""Turns a worker's reply into a return value or an exception, in the client."""

import contextlib
import pickle
import sys
from typing import Any

from ..connection import Outcome
from ..errors import Error, RemoteTraceback, TaskFailed
from ..records import Result
from . import messages

_RELEASED_WORKER_MESSAGE = "the function 'python' takes its input from farpool.Executor"


def forward_output(data: bytes, stream: Any) -> None:
    """Writes what a worker printed to the client's `stream`, byte for byte where possible."""
    if data:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # Closed, or None.
            try:
                stream.write(data.decode())
            except UnicodeError:
                if hasattr(stream, "buffer"):
                    stream.flush()
                    stream.buffer.write(data)
                else:
                    stream.write(data.decode(errors="replace"))


def read_reply(outcome: Outcome) -> tuple[bytes, Any]:
    """Forwards the call's output. Returns (RETURNED, value) or (MISSING, part ids), or raises."""
    if isinstance(outcome, bytes):
        reply, result = messages.unpack_reply(outcome), None
    elif isinstance(outcome, Error):
        raise outcome
    else:
        result = Result._make(outcome)
        has_replied = result.state == "succeeded" or result.reason == "error"
        reply = messages.unpack_reply(result.output) if has_replied else None
        if reply is None:
            raise _create_task_error(result)
        forward_output(result.log, sys.stderr)
    if reply is None:
        raise Error("the server's 'python' function sent a malformed reply")
    kind, stdout, body = reply
    if stdout:
        forward_output(stdout, sys.stdout)
    if kind == messages.RETURNED or kind == messages.MISSING:
        return kind, pickle.loads(body)

    traceback, pickled_error = pickle.loads(body)
    try:
        error = pickle.loads(pickled_error)
    except Exception as load_error:
        error = Error(f"the call's {result and result.message} cannot be unpickled: {load_error}")
    if kind == messages.INITIALIZER_RAISED:
        from .worker_died import mark_initializer_error
        error = mark_initializer_error(error)
    raise error from RemoteTraceback(traceback)


def _create_task_error(result: Result) -> Error:
    if result.message == _RELEASED_WORKER_MESSAGE:
        return TaskFailed(result._replace(
            message="the server runs farpool 0.1.0, and this Executor requires a later version"))
    if result.state == "failed" and result.message.startswith("the worker of"):
        from .worker_died import WorkerDied
        return WorkerDied(result)
    return TaskFailed(result)
