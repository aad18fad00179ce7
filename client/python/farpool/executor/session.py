"""A worker process, which serves the calls of one Executor until that executor shuts down."""

import contextlib
import enum
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

from .. import worker_protocol
from ..errors import Error, TransferError
from ..serving import flush_streams
from ..worker_protocol import send_message
from . import constructors, messages, placeholder
from .messages import Interpreter, Update, pack_reply
from .nesting import worker_context
from .snapshot_loader import SnapshotLoader, replace_main_module
from .value_pickler import pickle_value

_VERSION_LINE = re.compile(rb"(%b)?(\w+ \d+\.\d+)\n" % re.escape(messages.SIGNATURE_PREFIX))
_NO_REQUEST_HEADER = b"\xff" * 64


class ExitReason(enum.Enum):
    CLOSED = b"c"  # The executor asked. The template sends the reply.
    REPLACED = b"r"  # It ran max_tasks_per_child calls.
    RETIRED = b"e"  # The server closed the socket.


class StdoutCapture:
    """Reads an in-memory file that is the worker's descriptor 1, in append mode."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def take_output(self) -> bytes:
        size = os.lseek(self.descriptor, 0, os.SEEK_END)
        if size == 0:
            return b""
        output = os.pread(self.descriptor, size, 0)
        os.ftruncate(self.descriptor, 0)
        return output


class Session:
    def __init__(self, stdout: StdoutCapture, interpreter: Interpreter,
                 restart: Callable[[Interpreter], NoReturn]) -> None:
        """`restart` replaces this process with one that has other interpreter settings."""
        self._stdout = stdout
        self._interpreter = interpreter
        self._restart = restart
        self._original_streams = sys.stdout, sys.stderr
        self._template_main = replace_main_module()
        self._loader = SnapshotLoader()
        self._request_header = _NO_REQUEST_HEADER
        self._remaining_calls: float = float("inf")
        self._is_bound = False
        self._is_initialized = False

    def serve_requests(self) -> ExitReason:
        for _, request in worker_protocol.read_messages(worker_protocol.open_stream()):
            if request.startswith(self._request_header):
                self._run_call(memoryview(request)[len(self._request_header):])
            elif not request.startswith(messages.SIGNATURE):
                self._handle_foreign_request(request)
            else:
                version, update, call = messages.unpack_request(request)
                if version != messages.CLOSE_VERSION:
                    if self._enter_version(version, update):
                        self._run_call(call)
                elif self._is_bound:
                    return ExitReason.CLOSED
                else:
                    send_message(b"release")
                    self._send_reply(messages.RETURNED, pickle.dumps(False))
                del update, call
            del request
            if self._remaining_calls <= 0:
                return ExitReason.REPLACED
        return ExitReason.RETIRED

    def _run_call(self, call: memoryview) -> None:
        self._remaining_calls -= 1
        try:
            function, args, kwargs = pickle.loads(call)
            body = pickle_value(function(*args, **kwargs))
            if placeholder.used_messages:
                raise TransferError(placeholder.used_messages[0])
        except BaseException as error:
            self._send_exception(messages.RAISED, error)
        else:
            self._send_reply(messages.RETURNED, body)

    def _enter_version(self, version: int, update: Update | None) -> bool:
        """Replies and returns False if the call cannot run."""
        self._is_bound = True
        self._request_header = _NO_REQUEST_HEADER
        needs_restart = update is not None and update.interpreter != self._interpreter
        if update is None or needs_restart or not self._loader.can_apply(update):
            self._send_reply(messages.MISSING, pickle.dumps(set(self._loader.loaded_parts)))
            if update is not None and needs_restart:
                self._restart(update.interpreter)
            return False
        failure_kind = messages.RAISED
        try:
            with self._discard_output():
                self._loader.apply_update(update)
            placeholder.used_messages.clear()
            if not self._is_initialized:
                initializer, initargs, settings = pickle.loads(self._loader.pickled_session)
                max_calls, worker_context.enclosing_pools = settings
                failure_kind = messages.INITIALIZER_RAISED
                if initializer is not None:
                    previous = self._loader.copy_globals(self._loader.get_program_modules())
                    initializer(*initargs)
                    self._loader.protect_changed_globals(previous)
                self._remaining_calls = max_calls or self._remaining_calls
                self._is_initialized = True
        except BaseException as error:
            self._send_exception(failure_kind, error)
            return False
        self._request_header = messages.pack_request_header(version)
        return True

    @contextlib.contextmanager
    def _discard_output(self) -> Iterator[None]:
        """What a module prints when it is imported has already been printed by the client."""
        flush_streams(sys.stdout, sys.stderr, *self._original_streams)
        pending_output = self._stdout.take_output()
        saved_stderr, null_device = os.dup(2), os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_device, 2)
        worker_context.is_loading_snapshot = True
        try:
            yield
        finally:
            worker_context.is_loading_snapshot = False
            flush_streams(sys.stdout, sys.stderr, *self._original_streams)
            self._stdout.take_output()
            os.write(self._stdout.descriptor, pending_output)
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)
            os.close(null_device)

    def _handle_foreign_request(self, request: bytes) -> None:
        """Serves the Executor of farpool 0.1.0, and rejects anything else."""
        match = _VERSION_LINE.match(request)
        if match is None:
            message = "the input of the function 'python' must come from farpool.Executor"
        elif match[2].decode() != messages.PYTHON_VERSION:
            message = (f"the client runs {match[2].decode()} and the server "
                       f"{messages.PYTHON_VERSION}, but pickled code needs the same version: add "
                       "that interpreter to the server's `python` setting")
        else:
            return self._serve_released_client(request[match.end():])
        if not self._is_bound:
            send_message(b"release")
        send_message(b"error", message.encode())

    def _serve_released_client(self, request: bytes) -> None:
        from . import released_protocol
        self._is_bound = True
        try:
            if not released_protocol.load_request(request):
                return self._send_reply(messages.MISSING, b"")
            self._remaining_calls = released_protocol.state.remaining_calls
            body = released_protocol.pickle_result(
                released_protocol.run_pickled(released_protocol.state.call))
        except BaseException as error:
            self._send_exception(messages.RAISED, error, partial(
                _pickle_exception, pickle_form=released_protocol.pickle_result,
                restore=released_protocol.restore_exception))
        else:
            self._send_reply(messages.RETURNED, body)

    def _pack_reply(self, kind: bytes, body: bytes) -> bytes:
        flush_streams(sys.stdout, sys.stderr)
        if (sys.stdout, sys.stderr) != self._original_streams:
            flush_streams(*self._original_streams)
        return pack_reply(kind, self._stdout.take_output(), body)

    def _send_reply(self, kind: bytes, body: bytes) -> None:
        send_message(b"ok", self._pack_reply(kind, body))

    def _send_exception(self, kind: bytes, error: BaseException,
                        pickle_error: Callable[[BaseException], bytes] | None = None) -> None:
        """Fails the task, so that the server's statistics count it."""
        placeholder.record_rejected_placeholders(error)
        if placeholder.used_messages and not isinstance(error, TransferError):
            cause, error = error, TransferError(placeholder.used_messages[0])
            error.__cause__ = cause
        body = pickle.dumps((_format_traceback(error), (pickle_error or _pickle_exception)(error)))
        placeholder.used_messages.clear()
        send_message(b"output", self._pack_reply(kind, body))
        send_message(b"error", type(error).__name__.encode())


def _format_traceback(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(error))
    except Exception:  # Computing a "did you mean" suggestion can raise.
        return "".join(traceback.format_tb(error.__traceback__)) + f"{type(error).__name__}\n"


def _pickle_exception(
        error: BaseException, pickle_form: Callable[[object], bytes] = pickle_value,
        restore: Callable[..., BaseException] = constructors.restore_exception) -> bytes:
    """Returns the most complete form of `error` that can be unpickled."""
    defer = partial(constructors.Deferred, restore, type(error))
    forms: list[Callable[[], object]] = [lambda: error, lambda: defer(error.args, vars(error)),
                                         lambda: defer(tuple(map(repr, error.args)), {})]
    for create_form in forms:
        with contextlib.suppress(Exception):
            pickle.loads(pickled := pickle_form(create_form()))
            return pickled
    return pickle_value(Error(f"the call raised {type(error).__name__}, which cannot be pickled"))
