"""Serves the Executor of farpool 0.1.0, whose pickles call functions of `farpool.session`.

Its request is a pickle of a session id, the keys of the parts that the call needs, those parts or
none, and the pickled call. The parts are cloudpickle's, so they need that package on the server.
"""

import functools
import io
import os
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from . import constructors, module_sources
from .messages import PICKLE_PROTOCOL
from .module_sources import Source
from .value_pickler import find_global_name

_StateSetter = Callable[[Any, Any], object]


class _State:
    def __init__(self) -> None:
        self.parts: dict[int, Any] = {}
        self.filled_classes: set[type] = set()
        self.remaining_calls = float("inf")
        self.call = b""
        self.importer = module_sources.Importer()


state = _State()
sys.meta_path.insert(0, state.importer)
sys.modules["farpool.session"] = sys.modules["farpool.sources"] = sys.modules[__name__]


def load_request(request: bytes) -> bool:
    """Returns False if the request lacks a part that this worker does not have."""
    _, keys, parts, state.call = pickle.loads(request)
    for key in keys:
        if key not in state.parts:
            if not parts:
                return False
            unpickler = pickle.Unpickler(io.BytesIO(parts[key]))
            value = unpickler.load()
            for name, named_value in unpickler.load().items():
                if named_value is value or name not in main_globals():
                    main_globals()[name] = named_value
            state.parts[key] = value
    state.remaining_calls -= 1
    return True


def pickle_result(value: object) -> bytes:
    """That client lacks the constructors which value_pickler's pickles call."""
    try:
        return pickle.dumps(value, PICKLE_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        import cloudpickle  # type: ignore[import]

    class ResultPickler(cloudpickle.CloudPickler):  # type: ignore[misc]
        def reducer_override(self, member: Any) -> Any:
            is_named = isinstance(member, (type, FunctionType)) and find_global_name(member)
            return NotImplemented if is_named else super().reducer_override(member)

    ResultPickler(file := io.BytesIO(), PICKLE_PROTOCOL).dump(value)
    return file.getvalue()


# The names and signatures below are those of the released pickles.

def configure(identity: dict[str, object], argv: list[str], directory: str | None,
              max_calls: int | None) -> None:
    sys.argv = argv
    main_globals().update(identity)
    state.remaining_calls = max_calls or state.remaining_calls
    if directory is not None:
        os.chdir(directory)


def add_sources(sources: dict[str, Source]) -> None:
    state.importer.add_sources(sources)


def run_pickled(call: bytes) -> Any:
    function, args, kwargs = pickle.loads(call)
    return function(*args, **kwargs)


def definition(key: int) -> Any:
    return state.parts[key]


def main_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def fill_function(function: FunctionType, arguments: tuple[_StateSetter, Any]) -> None:
    """Keeps the existing globals, which the initializer or a call may have assigned."""
    set_state, function_state = arguments
    existing_globals = dict(function.__globals__)
    set_state(function, function_state)
    function.__globals__.update(existing_globals)


def fill_class(cls: type, arguments: tuple[_StateSetter, Any, str]) -> None:
    set_state, class_state, cls.__qualname__ = arguments
    if cls not in state.filled_classes:
        set_state(cls, class_state)
        state.filled_classes.add(cls)


def dispatch_again(registry: dict[type, Callable[..., object]]) -> object:
    dispatcher = functools.singledispatch(registry[object])
    for cls, function in registry.items():
        dispatcher.register(cls, function)
    return dispatcher


def restore_exception(*args: Any) -> BaseException:
    return constructors.restore_exception(*args)


restore_exception.__module__ = "farpool.session"
run_chunk = constructors.call_for_each
cache_again = constructors.create_cached_function
