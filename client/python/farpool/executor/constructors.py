"""The functions that value_pickler's pickles call when they are loaded."""

import _abc  # type: ignore[import]
import abc
import contextlib
import functools
import importlib
import marshal
import os
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

_ABSENT = object()

# Steps from an object to a member: (True, attribute name) or (False, key).
AccessPath = tuple[tuple[bool, Any], ...]

# A class that is pickled by value has one token in every process, so it is created once in each
# and keeps its identity on a round trip. Keyed by id, since a metaclass can redefine hashing.
_classes_by_token: "weakref.WeakValueDictionary[bytes, type]" = weakref.WeakValueDictionary()
_tokens_by_class_id: dict[int, bytes] = {}
_incomplete_class_ids: set[int] = set()
_alias_namespaces: dict[int, dict[str, Any]] = {}


class Deferred:
    """Pickles as a call, which is made when the pickle is loaded."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> Any:
        return self._call


def get_class_token(cls: type) -> bytes:
    return _tokens_by_class_id.get(id(cls)) or _register_class(cls, os.urandom(16))


def _register_class(cls: type, token: bytes) -> bytes:
    _classes_by_token[token] = cls
    _tokens_by_class_id[id(cls)] = token
    weakref.finalize(cls, _unregister_class, id(cls))
    return token


def _unregister_class(class_id: int) -> None:
    _tokens_by_class_id.pop(class_id, None)
    _incomplete_class_ids.discard(class_id)


def get_or_create_class(token: bytes, create: Callable[..., type], *args: Any) -> type:
    cls = _classes_by_token.get(token)
    if cls is None:
        _register_class(cls := create(*args), token)
        _incomplete_class_ids.add(id(cls))
    return cls


def create_class_without_hooks(metaclass: type, name: str, bases: tuple[type, ...],
                               namespace: dict[str, Any]) -> type:
    """Skips the metaclass and __init_subclass__, whose effects are in the transferred state."""
    with contextlib.ExitStack() as stack:
        for base in {id(each): each for base in bases for each in base.__mro__}.values():
            hook = vars(base).get("__init_subclass__")
            if isinstance(hook, classmethod):
                type.__setattr__(base, "__init_subclass__", classmethod(lambda cls: None))
                stack.callback(type.__setattr__, base, "__init_subclass__", hook)
        cls: type = type.__new__(metaclass, name, bases, namespace)
    if isinstance(cls, abc.ABCMeta):
        _abc._abc_init(cls)
    return cls


def create_class_with_hooks(metaclass: type, name: str, bases: tuple[type, ...],
                            namespace: dict[str, Any]) -> type:
    def fill_namespace(target: dict[str, Any]) -> None:
        for key, value in namespace.items():
            target[key] = value
    return types.new_class(name, bases, {"metaclass": metaclass}, fill_namespace)


def execute_class_statement(code: bytes, name: str, module_globals: dict[str, Any],
                            dependencies: dict[str, Any]) -> type:
    with _override_globals(module_globals, dependencies | {name: None}):
        exec(marshal.loads(code), module_globals)
        cls: type = module_globals[name]
    return cls


@contextlib.contextmanager
def _override_globals(module_globals: dict[str, Any], values: dict[str, Any]) -> Iterator[None]:
    previous_values = {name: module_globals.get(name, _ABSENT) for name in values}
    module_globals.update(values)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is _ABSENT:
                module_globals.pop(name, None)
            else:
                module_globals[name] = value


def set_class_attribute(cls: type, name: str, value: object) -> None:
    """Does nothing to a complete class, whose attributes this process may have changed."""
    if id(cls) in _incomplete_class_ids:
        try:
            type.__setattr__(cls, name, value)
        except TypeError:  # The metaclass has its own __setattr__ in C.
            setattr(cls, name, value)


def complete_class(cls: type, assignments: object) -> None:
    """`assignments` took effect as they were loaded."""
    _incomplete_class_ids.discard(id(cls))


def create_enum_member(cls: Any, name: str | None, value: object, base: Any,
                       base_args: tuple[object, ...]) -> object:
    if id(cls) not in _incomplete_class_ids:
        return cls._member_map_[name] if name in cls._member_map_ else cls(value)
    member = base.__new__(cls, *base_args)
    vars(member).update(_name_=name, _value_=value)  # Needed for its hash.
    return member


def update_attributes(instance: object, attributes: dict[str, object]) -> None:
    vars(instance).update(attributes)


def get_module_globals(name: str) -> dict[str, Any]:
    return vars(importlib.import_module(name))


def get_imported_object(module_name: str, name: str, type_name: str) -> object:
    value = getattr(importlib.import_module(module_name), name)
    if type(value).__name__ != type_name:
        raise TypeError(f"{module_name}.{name} is a {type_name} in the program, "
                        f"and a {type(value).__name__} after a fresh import")
    return value


def get_member(root: Any, path: AccessPath) -> Any:
    for is_attribute, key in path:
        root = getattr(root, key) if is_attribute else root[key]
    return root


def set_member(root: Any, path: AccessPath, value: object) -> None:
    is_attribute, key = path[-1]
    if is_attribute:
        setattr(get_member(root, path[:-1]), key, value)
    else:
        get_member(root, path[:-1])[key] = value


def register_implementation(dispatcher: Any, cls: type, implementation: object) -> None:
    dispatcher.register(cls, implementation)


def create_type_alias(name: str, parameter_names: list[str]) -> object:
    """The value is set afterwards, by set_type_alias_value, since it can refer to the alias."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    parameters = f"[{', '.join(parameter_names)}]" if parameter_names else ""
    exec(f"type {name}{parameters} = __value__", namespace)
    _alias_namespaces[id(namespace[name])] = namespace
    return namespace[name]


def set_type_alias_value(alias: object, state: tuple[object]) -> None:
    _alias_namespaces.pop(id(alias))["__value__"], = state


def get_standard_stream(name: str) -> object:
    return getattr(sys, name)


def get_types_member(name: str) -> object:
    return getattr(types, name)


def create_function(code: bytes, function_globals: dict[str, Any],
                    closure: tuple[types.CellType, ...] | None) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), function_globals, None, None, closure)


def set_function_state(function: types.FunctionType, state: tuple[dict[str, Any], ...]) -> None:
    slots, attributes, copied_globals = state
    for name, value in slots.items():
        setattr(function, name, value)
    vars(function).update(attributes)
    function.__globals__.update(copied_globals)


def set_cell_contents(cell: types.CellType, state: tuple[object]) -> None:
    cell.cell_contents, = state


def create_cached_function(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def create_dict_view(mapping: dict[Any, Any], method_name: str) -> object:
    return getattr(mapping, method_name)()


def call_with_keywords(function: Callable[..., object], args: tuple[object, ...],
                       kwargs: dict[str, object]) -> object:
    return function(*args, **kwargs)


def call_for_each(function: Callable[..., Any], chunk: list[tuple[Any, ...]]) -> list[Any]:
    return [function(*args) for args in chunk]


def restore_exception(cls: type[BaseException], args: tuple[object, ...],
                      attributes: dict[str, object]) -> BaseException:
    """Skips __init__, for a class whose constructor does not take its `args`."""
    error = cls.__new__(cls)
    error.args = args
    vars(error).update(attributes)
    return error
