"""Transfers the changes that a program made to its own modules after importing them.

A worker imports such a module from source. Its assigned globals are then rebound, and its
containers and instances are updated in place, so that references to them stay valid.
"""

import collections
import io
import operator
import sys
import weakref
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

from .imported_objects import SCALAR_TYPES, imported_objects
from .messages import Key
from .module_sources import get_namespace
from .value_pickler import ValuePickler

_MAPPING_TYPES = (dict, weakref.WeakValueDictionary, weakref.WeakKeyDictionary)
_SEQUENCE_TYPES = (list, collections.deque)
_SET_TYPES = (set, weakref.WeakSet)
_BUFFER_TYPE_NAMES = {("builtins", "bytearray"), ("array", "array"), ("numpy", "ndarray")}
# Standard modules whose instances keep all their state in attributes.
_RECORD_MODULES = {"argparse", "collections", "configparser", "types"}


def list_module_state(module_name: str, own_modules: Collection[str],
                      value_modules: Collection[str],
                      assigned_names: Collection[str]) -> Iterator[tuple[Key, object]]:
    """Yields a "rebind" or "merge" key for each object that may have changed since the import."""
    for path, value in _list_members(module_name):
        value_type = type(value)
        definition = value if issubclass(value_type, (type, FunctionType)) else value_type
        if (path[-1] in assigned_names or len(path) > 1 and value_type in SCALAR_TYPES
                or getattr(definition, "__module__", None) in value_modules):
            yield Key("rebind", module_name, path), value
        elif _is_mergeable(value_type, own_modules):
            reference = imported_objects.find_reference(value)
            if reference is None or reference[0] in own_modules:
                yield Key("merge", module_name, path), value


def _list_members(module_name: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yields a module's globals and its classes' attributes. Runs no code of those objects."""
    for name, value in list(get_namespace(sys.modules.get(module_name)).items()):
        if name.startswith("__"):
            continue
        if not (issubclass(type(value), type) and value.__module__ == module_name):
            yield (name,), value
        elif not issubclass(value, Enum):
            for attribute, member in list(vars(value).items()):
                if not attribute.startswith("__") and not hasattr(type(member), "__set__"):
                    yield (name, attribute), member


def _is_buffer(value_type: type) -> bool:
    return (value_type.__module__, value_type.__name__) in _BUFFER_TYPE_NAMES


def _is_mergeable(value_type: type, own_modules: Collection[str]) -> bool:
    has_attributes = value_type.__dictoffset__ != 0 and not issubclass(
        value_type, (type, Enum, FunctionType, ModuleType))
    return (issubclass(value_type, _MAPPING_TYPES + _SEQUENCE_TYPES + _SET_TYPES)
            or _is_buffer(value_type) or has_attributes and (
                value_type.__module__ in own_modules or value_type.__module__ in _RECORD_MODULES))


class ContentsCopy:
    """Pickles as the contents of the object of a "merge" key, in place of a reference to it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> Any:
        value = self._value
        if _is_buffer(type(value)):
            contents = value[:]
        elif isinstance(value, _SEQUENCE_TYPES + _SET_TYPES):
            contents = list(value)
        else:
            contents = list((value if isinstance(value, _MAPPING_TYPES) else vars(value)).items())
        return operator.getitem, ([contents], 0)


def merge_contents(target: Any, contents: list[Any]) -> None:
    """Gives `target` the `contents`, and keeps each of its members that is unchanged."""
    if _is_buffer(type(target)):
        target[:] = contents
        return
    if isinstance(target, _SEQUENCE_TYPES + _SET_TYPES):
        members = _reuse_members(target, contents)
        target.clear()
        getattr(target, "update" if isinstance(target, _SET_TYPES) else "extend")(members)
        return
    mapping = target if isinstance(target, _MAPPING_TYPES) else vars(target)
    keys = _reuse_members(mapping, [key for key, _ in contents])
    values = [_reuse_members([mapping[key]] if key in mapping else [], [value])[0]
              for key, (_, value) in zip(keys, contents)]
    mapping.clear()
    for key, value in zip(keys, values):
        mapping[key] = value


def _reuse_members(old_members: Iterable[Any], new_members: list[Any]) -> list[Any]:
    candidates: dict[object, collections.deque[Any]] = collections.defaultdict(collections.deque)
    for member in old_members:
        if type(member) not in SCALAR_TYPES:
            candidates[_compute_fingerprint(member)].append(member)
    return [matches.popleft() if candidates and type(member) not in SCALAR_TYPES
            and (matches := candidates.get(_compute_fingerprint(member))) else member
            for member in new_members]


def _compute_fingerprint(value: object) -> object:
    pickler = ValuePickler(file := io.BytesIO())
    pickler.fast = True  # With no memo, the pickle does not depend on string interning.
    try:
        pickler.dump(value)
    except Exception:
        return id(value)
    return file.getvalue()
