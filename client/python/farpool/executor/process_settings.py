"""The process-wide settings that a forked worker would inherit.

Each `capture_` function runs in the client, and returns calls that apply the settings when they
are unpickled on a worker.
"""

import copyreg
import logging
import os
import sys
import time
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from .constructors import Deferred, register_implementation
from .imported_objects import imported_objects
from .messages import Interpreter

_SECRET_VARIABLES = {"FARPOOL_TOKEN", "FARPOOL_TOKEN_FILE"}


def get_interpreter() -> Interpreter:
    """Returns the flags that change what code computes, and the hash seed if it is fixed."""
    flags = ["-" + "O" * sys.flags.optimize] if sys.flags.optimize else []
    flags += ["-" + "b" * sys.flags.bytes_warning] if sys.flags.bytes_warning else []
    seed = "" if sys.flags.ignore_environment else _read_initial_environment().get(
        "PYTHONHASHSEED", "")
    return Interpreter(tuple(flags), seed if seed.isdigit() else None)


def _read_initial_environment() -> dict[str, str]:
    try:
        with open("/proc/self/environ", "rb") as file:
            variables = os.fsdecode(file.read()).split("\0")
    except OSError:
        return dict(os.environ)
    return {name: value for name, _, value in (each.partition("=") for each in variables) if name}


def capture_environment(is_local: bool, mentioned_names: Collection[str]) -> Deferred:
    """A server on this machine gets every variable. Another gets those that the program has set,
    and as defaults those that its code names."""
    initial = _read_initial_environment()
    current = {name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES}
    overrides: dict[str, str | None] = dict.fromkeys(initial.keys() - os.environ.keys())
    overrides |= {name: value for name, value in current.items()
                  if is_local or initial.get(name) != value}
    defaults = {name: value for name, value in current.items() if name in mentioned_names}
    return Deferred(_apply_environment, overrides, defaults)


def _apply_environment(overrides: dict[str, str | None], defaults: dict[str, str]) -> None:
    for name, default in defaults.items():
        os.environ.setdefault(name, default)
    for name, value in overrides.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    time.tzset()


def capture_startup_settings(is_local: bool) -> Deferred:
    """The settings that must be applied before any import."""
    main_globals = vars(sys.modules["__main__"])
    identity = {name: main_globals[name] for name in ("__file__", "__package__", "__doc__")
                if name in main_globals}
    return Deferred(_apply_startup_settings, identity, list(sys.argv),
                    os.getcwd() if is_local else None, sys.getrecursionlimit(),
                    sys.get_int_max_str_digits())


def _apply_startup_settings(identity: dict[str, object], argv: list[str], directory: str | None,
                            recursion_limit: int, max_digits: int) -> None:
    vars(sys.modules["__main__"]).update(identity)
    sys.argv[:] = argv
    sys.setrecursionlimit(recursion_limit)
    sys.set_int_max_str_digits(max_digits)
    sys.dont_write_bytecode = True
    if directory is not None:
        os.chdir(directory)


def capture_module_path() -> Deferred:
    return Deferred(_prepend_module_path, [each for each in sys.path if isinstance(each, str)])


def _prepend_module_path(directories: list[str]) -> None:
    sys.path[:] = dict.fromkeys(directories + sys.path)


def capture_library_settings(is_local: bool, includes_logging: bool) -> Iterator[Deferred]:
    """The settings of standard modules. Each can fail without affecting the others."""
    if decimal := sys.modules.get("decimal"):
        yield Deferred(decimal.setcontext, decimal.getcontext().copy())
    yield Deferred(_apply_warning_filters, [
        (action, message, category, module, line)
        for action, message, category, module, line in warnings.filters])
    for cls, reducer in list(copyreg.dispatch_table.items()):
        if getattr(reducer, "__module__", None) == "__main__":
            yield Deferred(copyreg.pickle, cls, reducer)
    for dispatcher in list(imported_objects.dispatchers):
        for cls, implementation in list(dispatcher.registry.items()):
            if "__main__" in (cls.__module__, getattr(implementation, "__module__", None)):
                yield Deferred(register_implementation, dispatcher, cls, implementation)
    if not includes_logging:
        return
    yield Deferred(logging.disable, logging.root.manager.disable)
    for logger in logging.root, *list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger) and (
                logger.level or logger.handlers or logger.filters or not logger.propagate):
            handlers = [captured for handler in logger.handlers
                        if (captured := _capture_handler(handler, is_local)) is not None]
            yield Deferred(_configure_logger, logger, logger.level, logger.propagate,
                           list(logger.filters), handlers)


def _apply_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # type: ignore[attr-defined]


def _capture_handler(handler: logging.Handler, is_local: bool) -> object:
    """Returns None for a handler whose destination the worker cannot reach."""
    if type(handler).__module__ == "__main__":
        return handler
    if isinstance(handler, logging.FileHandler) and is_local:
        created = Deferred(logging.FileHandler, handler.baseFilename, "a", handler.encoding, True)
    elif type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        created = Deferred(logging.StreamHandler, handler.stream)
    else:
        return None
    return Deferred(_configure_handler, created, handler.level, handler.formatter,
                    list(handler.filters))


def _configure_handler(handler: logging.Handler, level: int, formatter: logging.Formatter | None,
                       filters: list[Any]) -> logging.Handler:
    handler.level, handler.formatter, handler.filters = level, formatter, filters
    return handler


def _configure_logger(logger: logging.Logger, level: int, propagate: bool, filters: list[Any],
                      handlers: list[logging.Handler]) -> None:
    """Keeps the handlers that importing a module has added."""
    logger.setLevel(level)
    logger.propagate, logger.filters = propagate, filters
    logger.handlers = logger.handlers or handlers
