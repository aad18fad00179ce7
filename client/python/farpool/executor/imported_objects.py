"""Finds the imported module that an object belongs to, so that it can travel by reference."""

import functools
import sys
import weakref
from collections.abc import Container
from types import FunctionType, ModuleType
from typing import Any

from .module_sources import get_namespace

# Values whose identity has no meaning.
SCALAR_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes})
_UNINDEXED_TYPES = SCALAR_TYPES | {tuple, frozenset, ModuleType}
# Attributes that hold the program's objects.
_VOLATILE_ATTRIBUTES = {("builtins", "_"), ("sys", "last_value"), ("sys", "last_exc"),
                        ("sys", "last_type"), ("sys", "last_traceback")}
_DISPATCHER_CODE = getattr(functools.singledispatch(len), "__code__")

Reference = tuple[str, str]


class ImportedObjectIndex:
    """Maps an object to a (module, attribute) that holds it. Keeps no object alive."""

    def __init__(self) -> None:
        self._references: dict[int, tuple[Reference, ...]] = {}
        self.dispatchers: weakref.WeakSet[Any] = weakref.WeakSet()  # of functools.singledispatch
        self._indexed_modules: dict[str, tuple[int, int]] = {}

    def update(self) -> None:
        """Indexes the modules that were imported, reloaded or extended since the last call."""
        references = self._references
        for module_name, module in list(sys.modules.items()):
            namespace = get_namespace(module)
            fingerprint = id(namespace.get("__spec__")), len(namespace)
            if (self._indexed_modules.get(module_name) == fingerprint
                    or module is sys.modules["__main__"] or namespace.get("__spec__") is None):
                continue
            self._indexed_modules[module_name] = fingerprint
            for name, value in list(namespace.items()):
                if type(value) not in _UNINDEXED_TYPES and str(name)[:2] != "__":
                    known = references.get(id(value), ())
                    if (reference := (module_name, name)) not in known:
                        references[id(value)] = *known, reference
                    if type(value) is FunctionType and value.__code__ is _DISPATCHER_CODE:
                        self.dispatchers.add(value)

    def find_reference(self, value: Any, excluded_modules: Container[str] = (),
                       excluded_names: Container[str] = ()) -> Reference | None:
        """Prefers the module whose import finished first, which is usually the defining one."""
        for reference in self._references.get(id(value), ()):
            module_name, name = reference
            if (get_namespace(sys.modules.get(module_name)).get(name) is value
                    and module_name not in excluded_modules and name not in excluded_names
                    and reference not in _VOLATILE_ATTRIBUTES):
                return reference
        return None


imported_objects = ImportedObjectIndex()
