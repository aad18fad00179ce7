"""A program's state, as a sequence of immutable versions.

A version maps keys to parts. It has every definition of `__main__`, and the globals that those
name. A global that a submitted function reaches is *required*, and is sent whatever its size. The
others are sent if they are small, since a call can also reach them through a registry or a
subclass. A placeholder replaces each global that is not sent.
"""

import contextlib
import functools
import itertools
import operator
import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from . import messages, process_settings
from .bytecode import find_names, serialize_code
from .constructors import Deferred, get_member, set_member
from .imported_objects import SCALAR_TYPES, imported_objects
from .messages import Key
from .module_sources import get_namespace
from .module_state import ContentsCopy, list_module_state
from .placeholder import Placeholder, describe_failure
from .program_modules import ProgramModules
from .script_source import find_assignment_targets, find_main_frame, find_setting_calls
from .snapshot_parts import Part, PartTable, SizeLimitError, walk_parts
from .standard_reducers import NAMED_OBJECT_REDUCERS

GlobalName = tuple[str, str]

_MAX_OPTIONAL_PART_SIZE = 256 << 10
_MAX_OPTIONAL_TOTAL_SIZE = 4 << 20
_MAX_MODULE_STATE_SIZE = 8 << 20
_SMALL_PART_SIZE = 1 << 10  # The limit once a total size is used up.
_MAX_RECHECKED_PART_SIZE = 1 << 20
_UNLIMITED = float("inf")
_ABSENT = object()
_DYNAMIC_LOOKUP_NAMES = {"globals", "eval", "exec", "__main__"}
# Packages whose settings process_settings captures, or that describe the client's own process.
_CAPTURED_PACKAGES = {"__main__", "_decimal", "decimal", "farpool", "logging", "multiprocessing",
                      "sys", "warnings"}
_UNREPLAYED_PACKAGES = _CAPTURED_PACKAGES | {"atexit", "copyreg", "faulthandler", "os", "posix",
                                             "random", "signal", "threading", "turtle"}
_ACTION_ORDER = ("configure_process", "add_sources", "import_modules", "bind", "delete", "rebind",
                 "merge", "configure_library", "execute_statement", "initialize")


class Version:
    def __init__(self, number: int, entries: list[tuple[Key, Part]]) -> None:
        self.number = number
        self.entries = entries
        self.request_header = messages.pack_request_header(number)

    def pack_update(self, loaded_part_ids: Collection[int]) -> bytes:
        """Returns the start of a request that brings a worker to this version."""
        parts = {part.id: (tuple(part.dependencies),
                           None if part.id in loaded_part_ids else part.data)
                 for part in walk_parts(part for _, part in self.entries)}
        update = pickle.dumps(
            messages.Update(process_settings.get_interpreter(),
                            [(key, part.id) for key, part in self.entries], parts),
            messages.PICKLE_PROTOCOL)
        return messages.pack_request_header(self.number, len(update)) + update


class _Entry(NamedTuple):
    value: object  # What the key referred to when `part` was created.
    part: Part | None
    is_oversize: bool = False


class _Watchlist(NamedTuple):
    """What must be unchanged for `version` to be current."""

    version: Version
    required_globals: frozenset[GlobalName]
    main_globals: dict[str, Any]
    sizes: tuple[int, int]
    namespaces: list[dict[str, Any]]
    names: list[str]
    values: list[object]


def _get_load_rank(value: object) -> int:
    """Loading an instance can run code that uses the other kinds of global."""
    if type(value) in SCALAR_TYPES or issubclass(type(value), ModuleType):
        return 0
    return 1 if type(value) is FunctionType else 2 if issubclass(type(value), type) else 3


def _is_definition(value: object) -> bool:
    return (issubclass(type(value), (ModuleType, FunctionType, type))
            or type(value) in NAMED_OBJECT_REDUCERS
            or type(value).__module__ in ("typing", "types"))


def _is_function_alias(name: str, value: object) -> bool:
    """Such as a loop variable, which would cause a new version in each iteration."""
    return type(value) is FunctionType and value.__name__ != name


class Snapshot:
    """Thread-safe."""

    def __init__(self, is_local: bool, initializer: Callable[..., object] | None,
                 session_part: Callable[[], tuple[bytes, set[GlobalName]]]) -> None:
        """`session_part` returns the pickled arguments of the worker's `initialize` action, and
        the globals that they use."""
        self._is_local = is_local
        self._initializer = initializer
        self._create_session_part = session_part
        self._lock = threading.RLock()
        self._modules = ProgramModules()
        self.value_modules = self._modules.value_modules
        self._table = PartTable(self.value_modules, self._modules.assigned_names)
        self._entries: dict[Key, _Entry] = {}
        self._root_globals: set[GlobalName] = set()
        self._required_globals: set[GlobalName] = set()
        self._mentioned_globals: set[GlobalName] = set()
        self._watchlist: _Watchlist | None = None
        self._version_numbers = itertools.count(1)
        self._optional_size = 0
        self._module_state_budget = _MAX_MODULE_STATE_SIZE

    def get_version(self, used_globals: set[GlobalName]) -> Version:
        """Returns a version that has the current value of every global, for a call that names
        `used_globals`. Raises if the initializer cannot be pickled."""
        watchlist = self._watchlist
        if watchlist is not None:
            version, required_globals, main_globals, sizes, namespaces, names, values = watchlist
            if (used_globals <= required_globals and sizes == (len(main_globals), len(sys.modules))
                    and all(map(operator.is_, values,
                                map(dict.get, namespaces, names, itertools.repeat(_ABSENT))))):
                return version
        with self._lock:
            self._root_globals |= used_globals
            return self._create_version()

    def update_modules(self) -> None:
        """Call this before pickling a call, which depends on `value_modules`."""
        with self._lock:
            imported_objects.update()
            self._modules.update()

    def _create_version(self) -> Version:
        sizes = len(vars(sys.modules["__main__"])), len(sys.modules)
        self.update_modules()
        is_first_version = Key("initialize") not in self._entries
        if is_first_version:
            self._add_startup_entries()
        self._add_module_entries()
        self._add_globals()
        if is_first_version:
            self._add_library_settings()
            self._add_globals()
        self._release_unused_parts()

        entries = sorted(((key, entry.part) for key, entry in self._entries.items() if entry.part),
                         key=lambda item: (_ACTION_ORDER.index(item[0].action),
                                           _get_load_rank(self._entries[item[0]].value)
                                           if item[0].action == "bind" else 0))
        if self._watchlist is not None and self._watchlist.version.entries == entries:
            version = self._watchlist.version
        else:
            version = Version(next(self._version_numbers), entries)
        watched = list(self._list_watched_globals())
        self._watchlist = _Watchlist(
            version, frozenset(self._required_globals), vars(sys.modules["__main__"]), sizes,
            [get_namespace(sys.modules.get(module)) for module, _, _ in watched],
            [name for _, name, _ in watched], [value for _, _, value in watched])
        return version

    def _list_watched_globals(self) -> Iterator[tuple[str, str, object]]:
        for key, entry in self._entries.items():
            if key.action in ("bind", "rebind", "merge") and len(key.path) == 1:
                yield key.module, key.path[0], entry.value
        for module_name, name in self._mentioned_globals:
            if Key("bind", module_name, (name,)) not in self._entries:
                yield module_name, name, get_namespace(sys.modules.get(module_name)).get(
                    name, _ABSENT)
        for module_name, spec in self._modules.own_modules.items():
            yield module_name, "__spec__", spec

    def _set_entry(self, key: Key, value: object) -> None:
        self._entries[key] = _Entry(value, self._table.create_part(value))

    def _try_set_entry(self, key: Key, value: object, contents: object, max_size: float) -> None:
        """For state that a worker can do without, since it has the result of a fresh import."""
        try:
            self._entries[key] = _Entry(value, self._table.create_part(contents, max_size))
        except Exception:
            self._entries[key] = _Entry(value, None)

    def _release_unused_parts(self) -> None:
        self._table.retain_parts(entry.part for entry in self._entries.values() if entry.part)

    def _add_startup_entries(self) -> None:
        session_part, used_globals = self._create_session_part()
        self._root_globals |= used_globals
        self._set_entry(Key("configure_process", path=("startup",)), [
            process_settings.capture_environment(self._is_local, self._modules.quoted_names),
            process_settings.capture_startup_settings(self._is_local)])
        self._set_entry(Key("initialize"), session_part)

    def _add_module_entries(self) -> None:
        modules = self._modules
        path_key = Key("configure_process", path=("sys.path",))
        if self._is_local and self._entries.get(path_key, (None,))[0] != sys.path:
            self._try_set_entry(path_key, list(sys.path), process_settings.capture_module_path(),
                                _UNLIMITED)
        for name, sources in modules.packages.items():
            key = Key("add_sources", name)
            if sources and self._entries.get(key, (None,))[0] != sources:
                self._set_entry(key, sources)
        imports = modules.list_imports()
        if self._entries.get(Key("import_modules"), (None,))[0] != imports:
            self._set_entry(Key("import_modules"), imports)

    def _add_module_state(self) -> None:
        modules = self._modules
        current_keys = set()
        for module_name in modules.own_modules.keys() - self.value_modules:
            for key, value in list_module_state(module_name, modules.own_modules,
                                                self.value_modules, modules.assigned_names):
                current_keys.add(key)
                if key not in self._entries or self._entries[key].value is not value:
                    self._set_module_state_entry(key, value)
        for key in list(self._entries):
            if key.action in ("rebind", "merge") and key not in current_keys:
                del self._entries[key]

    def _set_module_state_entry(self, key: Key, value: object) -> None:
        max_size = _MAX_OPTIONAL_PART_SIZE
        if key.path[-1] in self._modules.main_names:
            max_size = max(max_size, self._module_state_budget)
        self._try_set_entry(key, value, ContentsCopy(value) if key.action == "merge" else value,
                            max_size if self._module_state_budget > 0 else _SMALL_PART_SIZE)
        if part := self._entries[key].part:
            self._module_state_budget -= len(part.data)

    def _add_library_settings(self) -> None:
        # logging.basicConfig does nothing if there are handlers, so an initializer that calls it
        # gets an unconfigured root logger, as under the spawn start method.
        initializer = self._initializer
        while isinstance(initializer, functools.partial):
            initializer = initializer.func
        code = getattr(initializer, "__code__", None)
        configures_logging = code and "basicConfig" in (code.co_name, *find_names(code).all_names)
        settings = itertools.chain(
            process_settings.capture_library_settings(self._is_local, not configures_logging),
            self._capture_library_assignments())
        for index, setting in enumerate(settings):
            self._try_set_entry(Key("configure_library", path=(str(index),)), None, setting,
                                _MAX_OPTIONAL_PART_SIZE)
        if self._modules.script_path is None:
            return
        frame = find_main_frame()
        calls = find_setting_calls(self._modules.script_path,
                                   frame.f_lineno if frame else sys.maxsize)
        for index, (root_name, statement) in enumerate(calls):
            if self._is_library_object(root_name, _UNREPLAYED_PACKAGES):
                self._set_entry(Key("execute_statement", path=(str(index),)),
                                serialize_code(statement))
                self._mentioned_globals |= {
                    ("__main__", name) for name in find_names(statement).loaded_globals}

    def _capture_library_assignments(self) -> Iterator[Deferred]:
        """Yields the current value of each member of a library that `__main__` assigns."""
        for root_name, path in find_assignment_targets():
            if self._is_library_object(root_name, _CAPTURED_PACKAGES):
                root = vars(sys.modules["__main__"])[root_name]
                with contextlib.suppress(Exception):
                    if get_member(root, path[:-1]) is not os.environ:
                        yield Deferred(set_member, root, path, get_member(root, path))

    def _is_library_object(self, global_name: str, excluded_packages: Collection[str]) -> bool:
        value = vars(sys.modules["__main__"]).get(global_name)
        reference = imported_objects.find_reference(value, self.value_modules)
        module_name = get_namespace(value).get("__name__") or reference and reference[0]
        return (isinstance(module_name, str) and module_name not in self._modules.own_modules
                and module_name.partition(".")[0] not in excluded_packages
                and not self._table.is_defined_by_value(value))

    def _add_globals(self) -> None:
        """Repeats until the parts that it creates name no further globals."""
        self._drop_redefined_globals()
        previous_state = None
        while previous_state != (state := (dict(self._entries).keys(), set(self._required_globals),
                                           len(self._mentioned_globals))):
            previous_state = state
            self._find_required_globals()
            for module_name in sorted(self.value_modules):
                for name, value in sorted(self._list_globals(module_name),
                                          key=lambda item: _get_load_rank(item[1])):
                    self._add_global(module_name, name, value)
            self._add_module_state()
            self._mentioned_globals.update(
                (module_name, name)
                for part in walk_parts(each.part for each in self._entries.values() if each.part)
                for module_name, names in part.code_names if module_name in self.value_modules
                for name in names.loaded_globals)

    def _drop_redefined_globals(self) -> None:
        for key, entry in list(self._entries.items()):
            if key.action == "bind":
                value = get_namespace(sys.modules.get(key.module)).get(key.path[0], _ABSENT)
                if value is not entry.value:
                    del self._entries[key]
                    self._mentioned_globals.add((key.module, key.path[0]))
                    if value is _ABSENT:
                        self._set_entry(key._replace(action="delete"), None)
        self._release_unused_parts()

    def _list_globals(self, module_name: str) -> list[tuple[str, object]]:
        namespace = get_namespace(sys.modules.get(module_name))
        get_shell = namespace.get("get_ipython")
        shell_globals = getattr(getattr(get_shell, "__self__", None), "user_ns_hidden", {})
        sends_all = (module_name != "__main__" or self._modules.is_main_imported or any(
            (module_name, name) in self._required_globals for name in _DYNAMIC_LOOKUP_NAMES))
        return [(name, value) for name, value in list(namespace.items())
                if isinstance(name, str) and shell_globals.get(name, _ABSENT) is not value
                and name not in ("__builtins__", "__loader__", "__spec__", "__annotate__")
                and (_is_definition(value) and not _is_function_alias(name, value)
                     or sends_all and not name.startswith("__")
                     or (module_name, name) in self._mentioned_globals
                     or (module_name, name) in self._required_globals)]

    def _find_required_globals(self) -> None:
        """Extends the required globals to all that the roots reach through existing parts."""
        visited, stack = set(), list(self._root_globals)
        visited_part_ids = set()
        while stack:
            if (global_name := stack.pop()) in visited:
                continue
            visited.add(global_name)
            entry = self._entries.get(Key("bind", global_name[0], global_name[1:]))
            if entry is None or entry.part is None:
                continue
            if global_name not in self._required_globals and self._drop_if_modified(entry.part):
                continue
            for part in walk_parts([entry.part]):
                if part.id not in visited_part_ids:
                    visited_part_ids.add(part.id)
                    stack += self._list_reachable_globals(part)
        self._required_globals |= visited

    def _list_reachable_globals(self, part: Part) -> Iterator[GlobalName]:
        for module_name, names in part.code_names:
            if module_name in self.value_modules:
                yield from ((module_name, name) for name in names.loaded_globals)
                if ("__main__" in names.all_names | names.identifier_constants
                        and not {"modules", "__main__"}.isdisjoint(names.all_names)
                        or {"modules", "__name__"} <= names.all_names):
                    yield module_name, "__main__"
                if not _DYNAMIC_LOOKUP_NAMES.isdisjoint(names.all_names):
                    yield from ((module_name, name) for name in
                                names.identifier_constants | names.all_names)

    def _drop_if_modified(self, part: Part) -> bool:
        """Drops the entries that depend on a data part whose value was mutated in place."""
        if (_is_definition(part.value) or type(part.value) in SCALAR_TYPES
                or type(part.value) is Deferred or not self._table.is_modified(part)):
            return False
        for key, entry in list(self._entries.items()):
            if key.action == "bind" and entry.part and part in walk_parts([entry.part]):
                del self._entries[key]
        self._release_unused_parts()
        return True

    def _add_global(self, module_name: str, name: str, value: object) -> None:
        key = Key("bind", module_name, (name,))
        is_required = (module_name, name) in self._required_globals
        entry = self._entries.get(key)
        if entry is not None and not (entry.is_oversize and is_required):
            return
        self._entries.pop(key._replace(action="delete"), None)
        is_limited = not is_required and not issubclass(type(value), type)
        has_budget = self._optional_size < _MAX_OPTIONAL_TOTAL_SIZE or _is_definition(value)
        optional_size = _MAX_OPTIONAL_PART_SIZE if has_budget else _SMALL_PART_SIZE
        max_size = optional_size if is_limited else _UNLIMITED
        try:
            part = self._create_current_part(value, max_size)
        except Exception as error:
            is_oversize = isinstance(error, SizeLimitError)
            message = describe_failure(
                name, "it is large, and the submitted function does not refer to it by name"
                if is_oversize else f"it cannot be pickled ({type(error).__name__}: {error})")
            self._entries[key] = _Entry(
                value, self._table.create_part(Deferred(Placeholder, message)), is_oversize)
        else:
            self._entries[key] = _Entry(value, part)
            self._optional_size += len(part.data) if is_limited else 0

    def _create_current_part(self, value: object, max_size: float) -> Part:
        """A redefined global may contain objects that were mutated since an earlier version."""
        part = self._table.create_part(value, max_size)
        if self._watchlist is not None:
            for dependency in list(part.dependencies.values()):
                if ((dependency.value is value or len(dependency.data) <= _MAX_RECHECKED_PART_SIZE)
                        and self._drop_if_modified(dependency)):
                    return self._table.create_part(value, max_size)
        return part
