"""Runs Python callables, named functions and commands on farpool servers."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import (Denied, Error, Expired, Invalid, NotFound, PermanentError, Rejected,
                     RemoteTraceback, TaskFailed, Timeout, TransferError, Unavailable)
from .records import Chunk, CurrentTask, FunctionInfo, PoolStats, Result, TaskInfo, TokenInfo
from .serving import function, get_current_task, progress, serve, task

__all__ = [
    "AsyncClient", "AsyncTask", "Chunk", "Client", "CurrentTask", "Denied", "Error", "Executor",
    "Expired", "FunctionInfo", "Invalid", "NotFound", "PermanentError", "PoolStats", "Rejected",
    "RemoteTraceback", "Result", "Task", "TaskFailed", "TaskInfo", "Timeout", "TokenInfo",
    "TransferError", "Unavailable", "WorkerDied", "function", "get_current_task", "progress",
    "serve", "task",
]

if TYPE_CHECKING:
    from .async_client import AsyncClient, AsyncTask
    from .client import Client
    from .executor.executor import Executor
    from .executor.worker_died import WorkerDied
    from .futures import Task
else:
    _LAZY_EXPORTS = {"AsyncClient": ".async_client", "AsyncTask": ".async_client",
                     "Client": ".client", "Executor": ".executor.executor",
                     "Task": ".futures", "WorkerDied": ".executor.worker_died"}

    def __getattr__(name: str) -> object:
        """Imports the client side on first use, so that a worker starts without it."""
        if name not in _LAZY_EXPORTS:
            raise AttributeError(f"module 'farpool' has no attribute {name!r}")
        return getattr(import_module(_LAZY_EXPORTS[name], __name__), name)
