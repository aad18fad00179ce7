"""A module of its own, since importing concurrent.futures.process is slow."""

from concurrent.futures.process import BrokenProcessPool

from ..errors import TaskFailed


class WorkerDied(TaskFailed, BrokenProcessPool):
    """The worker process exited during this call. The executor's other calls continue."""


def mark_initializer_error(error: BaseException) -> BaseException:
    """Returns `error` as an instance of both its own type and BrokenProcessPool, if possible."""
    error_type = type(error)
    try:
        if type(error_type) is not type:
            return error
        combined_type = type(error_type.__name__, (error_type, BrokenProcessPool), {
            "__module__": error_type.__module__, "__reduce__": lambda _: error.__reduce__()})
        args = error.__reduce__()[1]
        combined: BaseException = combined_type(*args)
        vars(combined).update(vars(error))
        return combined if combined.args == error.args else error
    except Exception:
        return error
