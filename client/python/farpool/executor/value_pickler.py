"""Pickles functions and classes by value where a worker cannot import them.

cloudpickle does this too, but gives each function its own globals and closure cells, and loses
parts of enums and other classes. Here functions keep their module's globals and their shared cells,
and a class is restored attribute by attribute.
"""

import _abc  # type: ignore[import]
import abc
import copyreg
import enum
import importlib
import io
import pickle
import sys
import types
import typing
from collections.abc import Callable, Collection
from types import FunctionType, ModuleType
from typing import Any

from . import constructors
from .bytecode import find_names, serialize_code
from .constructors import Deferred
from .imported_objects import SCALAR_TYPES, imported_objects
from .messages import PICKLE_PROTOCOL
from .module_sources import get_namespace, get_own_source_path
from .standard_reducers import DEFINITION_REDUCERS, NAMED_OBJECT_REDUCERS

_FUNCTION_SLOTS = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__",
                   "__kwdefaults__", "__type_params__")
_CLASS_CREATION_ATTRIBUTES = ("__module__", "__doc__", "__slots__", "__orig_bases__")
_DERIVED_CLASS_ATTRIBUTES = {"__dict__", "__weakref__", "_abc_impl", "__annotate__",
                             "__annotate_func__", "__annotations_cache__", "__slotnames__"}
_METHOD_TYPES = (FunctionType, classmethod, staticmethod, property)
# Modules whose metaclasses and __init_subclass__ hooks keep all their state in the class.
_STATELESS_HOOK_MODULES = {"builtins", "abc", "enum", "typing"}
_TYPES_MEMBERS = {id(value): name for name, value in vars(types).items()
                  if isinstance(value, type) and value.__module__ == "builtins"
                  and name.endswith("Type")}
_HEAP_TYPE_FLAG = 1 << 9


def find_global_name(value: Any) -> tuple[str, str] | None:
    """Returns the module and qualified name by which pickle would find `value`, if they do."""
    module_name = getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(module_name, str) or not isinstance(name, str):
        return None
    found: Any = sys.modules.get(module_name)
    for component in name.split("."):
        found = getattr(found, component, None)
    return (module_name, name) if found is value else None


def _get_annotations(definition: Any) -> dict[str, Any]:
    """From Python 3.14 annotations are evaluated on demand, which can fail."""
    try:
        return dict(definition.__annotations__)
    except Exception:
        annotationlib = importlib.import_module("annotationlib")
        return dict(annotationlib.get_annotations(definition, format=annotationlib.Format.STRING))


class ValuePickler(pickle.Pickler):
    """Pickles calls and results.

    The top-level definitions of `value_modules` are pickled by name, as the peer has them, and are
    recorded in `used_globals`. Any other function of those modules, such as a lambda, is pickled
    with a copy of the globals that it uses.
    """

    def __init__(self, file: Any, value_modules: Collection[str] = ("__main__",)) -> None:
        super().__init__(file, PICKLE_PROTOCOL)
        self.value_modules = value_modules
        self.used_globals: set[tuple[str, str]] = set()
        self.copied_globals: dict[int, dict[str, Any]] = {}
        self._classes_by_value: dict[int, type] = {}

    def reset(self) -> None:
        """Prepares for an independent pickle, and releases the objects of the previous one."""
        self.clear_memo()
        self.used_globals.clear()
        self.copied_globals.clear()
        self._classes_by_value.clear()

    def reducer_override(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is FunctionType:
            return NotImplemented if self.is_sent_by_name(value) else self._reduce_function(value)
        if issubclass(value_type, type):
            if id(value) in _TYPES_MEMBERS:
                return constructors.get_types_member, (_TYPES_MEMBERS[id(value)],)
            is_static = not value.__flags__ & _HEAP_TYPE_FLAG
            return (NotImplemented if is_static or self.is_sent_by_name(value)
                    else self._reduce_class(value))
        if value_type in DEFINITION_REDUCERS:
            if isinstance(value, types.MethodType) and self._is_attribute_of_owner(value):
                return NotImplemented
            return DEFINITION_REDUCERS[value_type](value)
        if value_type in NAMED_OBJECT_REDUCERS:
            is_named = self.is_sent_by_name(value)
            return NotImplemented if is_named else NAMED_OBJECT_REDUCERS[value_type](value)
        if issubclass(value_type, ModuleType):
            return self._reduce_module(value)
        if value is sys.stdout or value is sys.stderr:
            return constructors.get_standard_stream, (
                "stdout" if value is sys.stdout else "stderr",)
        if value_type.__module__ == "dataclasses":  # Its sentinels are compared by identity.
            return self._reduce_imported_object(value)
        if issubclass(value_type, enum.Enum) and not self.is_sent_by_name(value_type):
            return _reduce_enum_member(value)
        if getattr(value, "__dict__", None) is not None or value_type.__flags__ & _HEAP_TYPE_FLAG:
            return self._reduce_instance(value)
        return NotImplemented

    def is_sent_by_name(self, value: Any) -> bool:
        location = find_global_name(value)
        if location is not None and location[0] in self.value_modules:
            return self.use_value_global(location[0], location[1].partition(".")[0])
        return location is not None

    def use_value_global(self, module_name: str, name: str) -> bool:
        """Returns whether the pickle may refer to a global of one of the `value_modules`."""
        self.used_globals.add((module_name, name))
        return True

    def shares_globals(self, module_name: str, code: types.CodeType) -> bool:
        """Returns whether a function that is pickled by value uses its module's real globals."""
        return module_name not in self.value_modules

    def reduce_class_from_source(self, cls: type) -> tuple[Any, ...] | None:
        """Returns the function and arguments that execute the statement of `cls`, if available."""
        return None

    def _is_attribute_of_owner(self, method: types.MethodType) -> bool:
        """Such a method is looked up by name when it is loaded, as pickle does."""
        owner = method.__self__
        owner_type = owner if isinstance(owner, type) else type(owner)
        return (self.is_sent_by_name(owner_type)
                and getattr(owner, getattr(method, "__name__", ""), None) == method)

    def _reduce_instance(self, value: Any) -> Any:
        """Handles the objects whose __reduce__ returns the name of a global."""
        if type(value) in copyreg.dispatch_table:
            return NotImplemented
        reduced = value.__reduce_ex__(PICKLE_PROTOCOL)
        if isinstance(reduced, str):
            module_name = getattr(value, "__module__", "")
            if module_name in self.value_modules and not self.use_value_global(
                    module_name, reduced.partition(".")[0]):
                return (object.__new__, (type(value),), getattr(value, "__dict__", None) or None,
                        None, None, constructors.update_attributes)
        return reduced

    def _reduce_imported_object(self, value: Any) -> Any:
        reference = imported_objects.find_reference(value, self.value_modules)
        if reference is None:
            return NotImplemented
        return constructors.get_imported_object, (*reference, type(value).__name__)

    def _reduce_module(self, module: ModuleType) -> Any:
        namespace = get_namespace(module)
        if sys.modules.get(name := namespace.get("__name__", "")) is module or (
                type(module) is not ModuleType and name in sys.modules):
            return importlib.import_module, (name,)
        attributes = {key: value for key, value in namespace.items()
                      if key not in ("__builtins__", "__loader__", "__spec__")}
        return ModuleType, (name,), attributes, None, None, constructors.update_attributes

    def _reduce_function(self, function: FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        module_name = namespace.get("__name__", "")
        function_globals: object
        copies = {}
        if (get_namespace(sys.modules.get(module_name)) is namespace
                and self.shares_globals(module_name, code)):
            function_globals = Deferred(constructors.get_module_globals, module_name)
        else:
            function_globals = self.copied_globals.setdefault(id(namespace), {
                name: namespace[name] for name in ("__name__", "__package__", "__file__")
                if name in namespace})
            copies = {name: self._copy_global(namespace[name])
                      for name in sorted(find_names(code).loaded_globals) if name in namespace}
        slots = {name: value for name in _FUNCTION_SLOTS
                 if (value := getattr(function, name, None)) is not None}
        slots["__annotations__"] = _get_annotations(function)
        return (constructors.create_function,
                (serialize_code(code), function_globals, function.__closure__),
                (slots, vars(function), copies), None, None, constructors.set_function_state)

    def _copy_global(self, value: Any) -> Any:
        reduced = self._reduce_imported_object(value)
        if reduced is NotImplemented or getattr(value, "__module__", None) in self.value_modules:
            return value
        return Deferred(reduced[0], *reduced[1])

    def _reduce_class(self, cls: type) -> Any:
        attributes = {name: value for name, value in vars(cls).items()
                      if name not in _DERIVED_CLASS_ATTRIBUTES and not (
                          isinstance(value, types.MemberDescriptorType)
                          and value.__objclass__ is cls)}
        if sys.version_info >= (3, 14) and (annotations := _get_annotations(cls)):
            attributes["__annotations__"] = annotations
        namespace = {name: attributes.pop(name) for name in _CLASS_CREATION_ATTRIBUTES
                     if name in attributes} | {"__qualname__": cls.__qualname__}
        # If the class is reached again through the globals of its own statement, that statement
        # cannot be executed first.
        is_reentered = id(cls) in self._classes_by_value
        self._classes_by_value[id(cls)] = cls
        create: Callable[..., type] = constructors.create_class_without_hooks
        creation = None
        if self._has_library_hooks(cls):
            create = constructors.create_class_with_hooks
            creation = None if is_reentered else self.reduce_class_from_source(cls)
        if creation is None:
            creation = create, type(cls), cls.__name__, cls.__bases__, namespace
        else:
            attributes = {name: value for name, value in attributes.items()
                          if type(value) in SCALAR_TYPES or type(value) is FunctionType
                          and value.__globals__.get("__name__") in self.value_modules}
        # Methods first, since loading another attribute may hash or construct an instance.
        assignments = [Deferred(constructors.set_class_attribute, cls, *item) for item in sorted(
            attributes.items(), key=lambda item: not isinstance(item[1], _METHOD_TYPES))]
        if isinstance(cls, abc.ABCMeta):
            assignments += [Deferred(abc.ABCMeta.register, cls, subclass)
                            for reference in _abc._get_dump(cls)[0] if (subclass := reference())]
        return (constructors.get_or_create_class, (constructors.get_class_token(cls), *creation),
                assignments, None, None, constructors.complete_class)

    def _has_library_hooks(self, cls: type) -> bool:
        """Returns whether creating `cls` ran library code, which may keep state elsewhere."""
        owners = [*typing.cast(type, type(cls)).__mro__,
                  *(base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base))]
        return any(owner.__module__ not in _STATELESS_HOOK_MODULES
                   and owner.__module__ not in self.value_modules
                   and not get_own_source_path(sys.modules.get(owner.__module__))
                   for owner in owners)


def _reduce_enum_member(member: Any) -> Any:
    """The standard reducer looks the member up in its class, which may not be complete yet."""
    cls = type(member)
    base = next(each for each in cls.__mro__ if not each.__flags__ & _HEAP_TYPE_FLAG)
    base_args: tuple[object, ...] = ()
    if hasattr(base, "__getnewargs__"):
        base_args = getattr(base, "__getnewargs__")(member)
    elif base is not object:
        base_args = base.__reduce__(member)[1]  # type: ignore[assignment, call-arg]
    return (constructors.create_enum_member, (cls, member._name_, member._value_, base, base_args),
            vars(member), None, None, constructors.update_attributes)


def pickle_value(value: object) -> bytes:
    """Tries the standard pickler first, which is several times faster to set up."""
    try:
        return pickle.dumps(value, PICKLE_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        ValuePickler(file := io.BytesIO()).dump(value)
        return file.getvalue()


def convert_chunk(chunk: bytes | bytearray | pickle.PickleBuffer) -> bytes:
    """Converts what a pickler writes to its file, which can be the pickled object's own buffer."""
    return bytes(chunk.raw() if isinstance(chunk, pickle.PickleBuffer) else chunk)
