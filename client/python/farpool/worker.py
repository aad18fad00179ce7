"""The server's `python` function: a warm template that forks one worker for each Executor.

The server binds this process to a connection with the first request that it sends. The forked
worker serves that connection's requests, while the template only waits for it to exit. The template
then sends `release`, which makes it available to any connection, and forks again.

Run as `python -P -m farpool.worker`. A worker that needs other interpreter settings executes this
module again, with the numbers of its two descriptors as arguments.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import os
import pickle
import resource
import signal
import sys
import threading
from typing import NoReturn

from . import worker_protocol
from .executor import messages
from .executor.messages import Interpreter
from .executor.process_settings import get_interpreter
from .executor.session import ExitReason, Session, StdoutCapture
from .serving import flush_streams

_PR_SET_CHILD_SUBREAPER = 36
_PRELOADED_MODULES = ("concurrent.futures.process", "dataclasses", "datetime", "decimal", "json",
                      "pathlib", "random", "statistics", "tempfile", "farpool.executor.nesting")

_libc = ctypes.CDLL(None)


def run_worker(stdout: StdoutCapture, reason_pipe: int, interpreter: Interpreter) -> NoReturn:
    def restart_worker(settings: Interpreter) -> NoReturn:
        for descriptor in worker_protocol.DESCRIPTOR, stdout.descriptor, reason_pipe:
            os.set_inheritable(descriptor, True)
        arguments = ["-P", "-m", "farpool.worker", str(stdout.descriptor), str(reason_pipe),
                     settings.hash_seed or ""]
        os.execve(sys.executable, [sys.executable, *settings.flags, *arguments],
                  os.environ | {"PYTHONHASHSEED": settings.hash_seed or default_seed})

    default_seed = os.environ.pop("PYTHONHASHSEED", "random")
    os.set_inheritable(stdout.descriptor, False)
    os.set_inheritable(reason_pipe, False)
    os.dup2(stdout.descriptor, 1)
    session = Session(stdout, interpreter, restart_worker)
    reason = session.serve_requests()

    # The normal exit sequence, except that it does not finalize the objects of the snapshot, which
    # are copies of objects that the client still uses.
    getattr(threading, "_shutdown")()
    atexit._run_exitfuncs()
    vars(sys.modules["__main__"]).clear()
    flush_streams(sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    _libc.fflush(None)
    os.write(reason_pipe, reason.value)
    os._exit(0)


def exit_with_status(status: int) -> NoReturn:
    """Exits as the worker did, so that the server reports the worker's exit code or signal."""
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        signal.raise_signal(os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def has_running_descendants() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0] != 0:
            pass
    except ChildProcessError:
        return False
    return True


def run_template() -> NoReturn:
    for name in _PRELOADED_MODULES:
        importlib.import_module(name)
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    stdout = StdoutCapture(_libc.memfd_create(b"stdout", 0))  # conda's `os` lacks this function.
    fcntl.fcntl(stdout.descriptor, fcntl.F_SETFL, os.O_APPEND)
    read_end, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    interpreter = get_interpreter()._replace(hash_seed=None)
    gc.freeze()  # Keeps the collector from copying the shared pages.
    while True:
        if (worker_id := os.fork()) == 0:
            os.close(read_end)
            run_worker(stdout, write_end, interpreter)
        while (waited := os.wait())[0] != worker_id:
            pass
        try:
            reason = ExitReason(os.read(read_end, 1))
        except BlockingIOError:
            os.write(2, stdout.take_output())
            exit_with_status(waited[1])
        if reason is ExitReason.CLOSED:
            # The supervisor ends the processes that the worker left, once the template exits.
            is_reusable = not has_running_descendants()
            if is_reusable:
                worker_protocol.send_message(b"release")
            worker_protocol.send_message(b"ok", messages.pack_reply(
                messages.RETURNED, stdout.take_output(), pickle.dumps(True)))
            if not is_reusable:
                os._exit(0)
        elif reason is ExitReason.RETIRED:
            os._exit(0)


def main() -> NoReturn:
    for stream in sys.stdout, sys.stderr:
        getattr(stream, "reconfigure")(encoding="utf-8", errors=stream.errors)
    if len(sys.argv) == 1:
        run_template()
    stdout_descriptor, reason_pipe, hash_seed = sys.argv[1:]
    run_worker(StdoutCapture(int(stdout_descriptor)), int(reason_pipe),
               get_interpreter()._replace(hash_seed=hash_seed or None))


if __name__ == "__main__":
    main()
