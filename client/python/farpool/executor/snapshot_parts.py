"""The pickles of a snapshot, which share one memo.

Each value is a separate part, so that it can fail, or be replaced, on its own. An object that an
earlier part contains is pickled as (part id, memo index), and so has one identity on a worker.
"""

import contextlib
import itertools
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from . import constructors
from .bytecode import CodeNames, find_names, serialize_code
from .constructors import Deferred
from .imported_objects import SCALAR_TYPES, imported_objects
from .script_source import find_class_statement
from .standard_reducers import PROCESS_LOCAL_REDUCERS
from .value_pickler import ValuePickler, convert_chunk, find_global_name

_UNSHARED_TYPES = SCALAR_TYPES | {Deferred, types.BuiltinFunctionType, types.ModuleType}


class SizeLimitError(Exception):
    pass


class Part:
    """One pickle. `code_names` has the names that its functions use, by the functions' module."""

    def __init__(self, part_id: int, value: object) -> None:
        self.id = part_id
        self.value = value
        self.data = b""
        self.dependencies: dict[int, Part] = {}
        self.code_names: list[tuple[str, CodeNames]] = []
        self.shared_objects: dict[int, tuple[int, object]] = {}  # id -> (memo index, object)


def walk_parts(roots: Iterable[Part]) -> Iterator[Part]:
    """Yields `roots` and their transitive dependencies, each once."""
    visited_ids, stack = set(), list(roots)
    while stack:
        if (part := stack.pop()).id not in visited_ids:
            visited_ids.add(part.id)
            stack += part.dependencies.values()
            yield part


class _LimitedBuffer:
    def __init__(self, max_size: float) -> None:
        self.chunks: list[Any] = []
        self._remaining_size = max_size

    def write(self, chunk: Any) -> None:
        self._remaining_size -= memoryview(chunk).nbytes
        if self._remaining_size < 0:
            raise SizeLimitError
        self.chunks.append(convert_chunk(chunk))


class _PartPickler(ValuePickler):
    def __init__(self, buffer: _LimitedBuffer, table: "PartTable", part: Part,
                 ignored_part: Part | None) -> None:
        super().__init__(buffer, table.value_modules)
        self._table = table
        self._part = part
        self._ignored_part = ignored_part

    def persistent_id(self, value: Any) -> object:
        if type(value) in SCALAR_TYPES:
            return None
        owner = self._table.owners.get(id(value))
        if owner is not None and owner is not self._ignored_part:
            self._part.dependencies[owner.id] = owner
            return owner.id, owner.shared_objects[id(value)][0]
        reference = imported_objects.find_reference(value, self.value_modules,
                                                    self._table.assigned_names)
        if (reference is None or value is sys.stdout or value is sys.stderr
                or self._table.is_defined_by_value(value)
                or isinstance(value, (type, types.FunctionType)) and find_global_name(value)):
            return None
        return *reference, type(value).__name__

    def reducer_override(self, value: Any) -> Any:
        reducer = PROCESS_LOCAL_REDUCERS.get(type(value))
        return super().reducer_override(value) if reducer is None else reducer(value)

    def use_value_global(self, module_name: str, name: str) -> bool:
        return False

    def shares_globals(self, module_name: str, code: types.CodeType) -> bool:
        self._part.code_names.append((module_name, find_names(code)))
        return True

    def reduce_class_from_source(self, cls: type) -> tuple[Any, ...] | None:
        statement = find_class_statement(cls) if cls.__module__ in self.value_modules else None
        if statement is None:
            return None
        code, names = statement
        self._part.code_names.append((cls.__module__, find_names(code)))
        namespace = vars(sys.modules[cls.__module__])
        return (constructors.execute_class_statement, serialize_code(code), cls.__name__,
                Deferred(constructors.get_module_globals, cls.__module__),
                {name: namespace[name] for name in sorted(names) if name in namespace})


class PartTable:
    """Creates parts, and records which part first contained each object. Not thread-safe."""

    def __init__(self, value_modules: Collection[str], assigned_names: Collection[str]) -> None:
        self.value_modules = value_modules
        self.assigned_names = assigned_names
        self.owners: dict[int, Part] = {}
        self._shared_parts: dict[int, Part] = {}
        self._part_ids = itertools.count()

    def is_defined_by_value(self, value: object) -> bool:
        """Returns whether `value`, or its class, is a definition of one of the `value_modules`."""
        definition = value if issubclass(type(value), (type, types.FunctionType)) else type(value)
        return getattr(definition, "__module__", None) in self.value_modules

    def create_part(self, value: object, max_size: float = float("inf")) -> Part:
        """Raises SizeLimitError or any pickling error, and then has no effect."""
        part, pickler = self._pickle_part(value, max_size, None)
        for object_id, (index, member) in getattr(pickler, "memo").copy().items():
            if type(member) not in _UNSHARED_TYPES and self._has_identity(member):
                part.shared_objects[object_id] = index, member
                self.owners[object_id] = part
        self._shared_parts[part.id] = part
        return part

    def is_modified(self, part: Part) -> bool:
        """Returns whether the value of `part` was mutated since it was pickled."""
        with contextlib.suppress(Exception):
            return self._pickle_part(part.value, len(part.data), part)[0].data != part.data
        return True

    def retain_parts(self, roots: Iterable[Part]) -> None:
        """Stops sharing the objects of all parts except `roots` and their dependencies."""
        for part_id in self._shared_parts.keys() - {part.id for part in walk_parts(roots)}:
            part = self._shared_parts.pop(part_id)
            for object_id in part.shared_objects:
                del self.owners[object_id]
            part.value, part.shared_objects = None, {}

    def _has_identity(self, member: Any) -> bool:
        """Importable definitions, and constant tuples, would only add false dependencies."""
        if type(member) is tuple:
            return not SCALAR_TYPES.issuperset(map(type, member))
        return (not issubclass(type(member), (type, types.FunctionType))
                or self.is_defined_by_value(member) or not find_global_name(member))

    def _pickle_part(self, value: object, max_size: float,
                     ignored_part: Part | None) -> tuple[Part, _PartPickler]:
        part, buffer = Part(next(self._part_ids), value), _LimitedBuffer(max_size)
        pickler = _PartPickler(buffer, self, part, ignored_part)
        pickler.dump(value)
        part.data = b"".join(buffer.chunks)
        return part, pickler
