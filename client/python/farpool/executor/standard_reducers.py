"""Reducers for standard types that occur in functions and classes and that pickle rejects."""

import abc
import collections
import contextvars
import functools
import marshal
import operator
import struct
import threading
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

from . import constructors
from .bytecode import serialize_code

Reducers = dict[type, Callable[[Any], Any]]


def _reduce_cell(cell: types.CellType) -> Any:
    try:
        state = (cell.cell_contents,)
    except ValueError:  # The cell is empty.
        return types.CellType, ()
    return types.CellType, (), state, None, None, constructors.set_cell_contents


def _reduce_with_keywords(function: Any, *args: object, **kwargs: object) -> Any:
    return constructors.call_with_keywords, (function, args, kwargs)


def _reduce_type_variable(variable: Any) -> Any:
    keywords = {name: value for name in ("bound", "covariant", "contravariant")
                if (value := getattr(variable, f"__{name}__", None))}
    return _reduce_with_keywords(type(variable), variable.__name__,
                                 *getattr(variable, "__constraints__", ()), **keywords)


def _reduce_context_variable(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        default = contextvars.Context().run(variable.get)
    except LookupError:
        return contextvars.ContextVar, (variable.name,)
    return _reduce_with_keywords(contextvars.ContextVar, variable.name, default=default)


def _reduce_dict_view(view: Any) -> Any:
    mapping_type = collections.OrderedDict if type(view).__name__[0] == "o" else dict
    method_name = type(view).__name__.partition("_")[2]
    items = (view if method_name == "items" else enumerate(view) if method_name == "values"
             else dict.fromkeys(view))
    return constructors.create_dict_view, (mapping_type(items), method_name)


def _reduce_weak_mapping(mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_property(descriptor: property) -> Any:
    return type(descriptor), (descriptor.fget, descriptor.fset, descriptor.fdel, descriptor.__doc__)


def _reduce_method_descriptor(descriptor: Any) -> Any:
    return type(descriptor), (descriptor.__func__,)


# For objects that belong to a function or a class, wherever that is pickled by value.
DEFINITION_REDUCERS: Reducers = {
    types.CellType: _reduce_cell,
    types.CodeType: lambda code: (marshal.loads, (serialize_code(code),)),
    types.MethodType: lambda method: (types.MethodType, (method.__func__, method.__self__)),
    types.MappingProxyType: lambda proxy: (types.MappingProxyType, (dict(proxy),)),
    types.GetSetDescriptorType: lambda each: (getattr, (each.__objclass__, each.__name__)),
    memoryview: lambda view: (bytes, (view.tobytes(),)),
    functools.cached_property: lambda descriptor: (
        functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}),
    typing.ForwardRef: lambda reference: (typing.ForwardRef, (reference.__forward_arg__,)),
    struct.Struct: lambda packer: (struct.Struct, (packer.format,)),
    weakref.WeakSet: lambda members: (weakref.WeakSet, (list(members),)),
    weakref.WeakKeyDictionary: _reduce_weak_mapping,
    weakref.WeakValueDictionary: _reduce_weak_mapping,
    **dict.fromkeys((property, abc.abstractproperty), _reduce_property),
    **dict.fromkeys((classmethod, staticmethod, abc.abstractclassmethod, abc.abstractstaticmethod),
                    _reduce_method_descriptor),
    **{type(getattr(mapping, name)()): _reduce_dict_view
       for mapping in (dict[int, int](), collections.OrderedDict[int, int]())
       for name in ("keys", "values", "items")},
}

# For objects that pickle by name, where the name cannot be used.
NAMED_OBJECT_REDUCERS: Reducers = {
    type(functools.cache(len)): lambda wrapper: (
        constructors.create_cached_function, (wrapper.__wrapped__, wrapper.cache_parameters()),
        {name: value for name, value in vars(wrapper).items()
         if name not in ("cache_parameters", "__annotate__")}),
    typing.NewType: lambda alias: (
        typing.NewType, (alias.__name__, alias.__supertype__), vars(alias)),
    **dict.fromkeys((typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple), _reduce_type_variable),
}
if hasattr(typing, "TypeAliasType"):  # Python 3.12
    NAMED_OBJECT_REDUCERS[typing.TypeAliasType] = lambda alias: (
        constructors.create_type_alias,
        (alias.__name__, [parameter.__name__ for parameter in alias.__type_params__]),
        (alias.__value__,), None, None, constructors.set_type_alias_value)
if hasattr(types, "LazyImportType"):  # Python 3.15
    DEFINITION_REDUCERS[types.LazyImportType] = lambda lazy_import: (
        operator.getitem, ([lazy_import.resolve()], 0))

# For globals that each process has its own instance of.
PROCESS_LOCAL_REDUCERS: Reducers = {
    type(threading.Lock()): lambda _: (threading.Lock, ()),
    type(threading.RLock()): lambda _: (threading.RLock, ()),
    threading.local: lambda local: (
        threading.local, (), dict(vars(local)), None, None, constructors.update_attributes),
    contextvars.ContextVar: _reduce_context_variable,
    weakref.ref: lambda reference: (weakref.ref, (reference(),)) if reference() else NotImplemented,
}
