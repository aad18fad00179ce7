"""The package's exceptions."""

from .records import Result


class Error(Exception):
    """The base class of farpool's errors."""


class Unavailable(Error, ConnectionError):
    """No server is reachable, or the connection was lost during an invoked task."""


class Denied(Error, PermissionError):
    """The token is missing or not accepted, or its role does not allow the call."""


class NotFound(Error, LookupError):
    """There is no such handle, function or pool."""


class Expired(Error, LookupError):
    """The handle's task was forgotten, or is past its retention."""


class Rejected(Error):
    """The pool or the store is full or shut down, or the client is closed."""


class Invalid(Error, ValueError):
    """The request is malformed, exceeds a limit, or conflicts with an existing object."""


class Timeout(Error, TimeoutError):
    """No response arrived within a query's `timeout`. The request may still take effect."""


class TransferError(Error):
    """An Executor call used an object that cannot be transferred to a worker."""


class PermanentError(Exception):
    """Raised by a served function to fail its task and skip the remaining retries."""


class TaskFailed(Error):
    """A task finished without succeeding. `result` has its state, reason and output."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        summary = f"{self.result.state}: {self.result.message}"
        return f"{summary}\n{self.result.log[-2000:].decode(errors='replace')}".rstrip()


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a callable raised on a server."""

    def __str__(self) -> str:
        return f'\n"""\n{self.args[0]}"""'


_ERROR_TYPES = {
    "FP_EUNAVAILABLE": Unavailable,
    "FP_EUNAUTHENTICATED": Denied,
    "FP_EDENIED": Denied,
    "FP_ENOTFOUND": NotFound,
    "FP_EEXPIRED": Expired,
    "FP_EFULL": Rejected,
    "FP_ESHUTDOWN": Rejected,
    "FP_EINVAL": Invalid,
    "FP_ELIMIT": Invalid,
    "FP_EEXISTS": Invalid,
}


# The library's and the server's advice is worded for the command line.
_PYTHON_ADVICE = {
    "`farpool functions`": "Client.functions()",
    "`farpool stats`": "Client.stats()",
    "`farpool pool set`": "Client.update_pool()",
    "`farpool submit` and `farpool list`": "Client.submit() and Client.tasks()",
    "a command goes after `--`": "a command is a list of arguments",
    "--queue or --reject": "queue or reject",
    "--server or FARPOOL_SERVER": "server= or FARPOOL_SERVER",
}


def create_error(status: str, message: str) -> Error:
    """Returns the exception for an fp_status name. Called by the extension module."""
    for command_line_advice, python_advice in _PYTHON_ADVICE.items():
        message = message.replace(command_line_advice, python_advice)
    return _ERROR_TYPES.get(status, Error)(message)
