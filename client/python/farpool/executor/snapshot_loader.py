"""Applies the versions of a snapshot to a worker process."""

import builtins
import contextlib
import functools
import importlib
import io
import marshal
import pickle
import sys
from types import ModuleType
from typing import Any, NamedTuple

from . import constructors
from .messages import Key, Update
from .module_sources import Importer, Source
from .module_state import merge_contents
from .placeholder import Placeholder, describe_failure

_ABSENT = object()
_REQUIRED_ACTIONS = ("configure_process", "add_sources", "import_modules", "initialize")


class _LoadedPart(NamedTuple):
    value: Any
    memo: dict[int, Any]
    dependency_ids: tuple[int, ...]


class _PartUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, loaded_parts: dict[int, _LoadedPart]) -> None:
        super().__init__(io.BytesIO(data))
        self._loaded_parts = loaded_parts

    def persistent_load(self, reference: Any) -> Any:
        if len(reference) == 3:
            return constructors.get_imported_object(*reference)
        part_id, memo_index = reference
        return self._loaded_parts[part_id].memo[memo_index]


def replace_main_module() -> ModuleType:
    """Installs an empty `__main__`, and returns the previous one, which must be kept alive."""
    previous_module = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    vars(sys.modules["__main__"])["__builtins__"] = builtins
    return previous_module


class SnapshotLoader:
    """The public methods after `protect_changed_globals` are the actions of entries' keys."""

    def __init__(self) -> None:
        self.loaded_parts: dict[int, _LoadedPart] = {}
        self.pickled_session = b""
        self._applied_part_ids: dict[Key, int] = {}
        self._protected_globals: set[tuple[str, str]] = set()
        self._attempted_imports: set[str] = set()
        self._importer = Importer()
        sys.meta_path.insert(0, self._importer)

    def can_apply(self, update: Update) -> bool:
        return all(data is not None or part_id in self.loaded_parts
                   for part_id, (_, data) in update.parts.items())

    def apply_update(self, update: Update) -> None:
        pending = [(key, part_id) for key, part_id in update.entries
                   if self._applied_part_ids.get(key) != part_id]
        failed_bindings: list[tuple[Key, int]] = []
        for key, part_id in pending:
            if key.action != "bind":
                # Loading a global can run code that needs a later one, so each gets a retry.
                for failed_key, failed_part_id in failed_bindings:
                    self._apply_entry(failed_key, failed_part_id, update)
                failed_bindings = []
            if not self._apply_entry(key, part_id, update) and key.action == "bind":
                failed_bindings.append((key, part_id))
        for failed_key, failed_part_id in failed_bindings:
            self._apply_entry(failed_key, failed_part_id, update)
        self._release_unused_parts()

    def copy_globals(self, module_names: set[str]) -> dict[str, dict[str, Any]]:
        return {name: dict(vars(sys.modules[name])) for name in module_names if name in sys.modules}

    def get_program_modules(self) -> set[str]:
        return {"__main__", *self._importer.sources}

    def protect_changed_globals(self, previous: dict[str, dict[str, Any]]) -> None:
        """Keeps later versions from replacing the globals that the initializer has assigned."""
        for module_name, namespace in self.copy_globals(set(previous)).items():
            self._protected_globals |= {(module_name, name) for name, value in namespace.items()
                                        if previous[module_name].get(name, _ABSENT) is not value}

    def configure_process(self, key: Key, value: object) -> None:
        """The settings were applied as the part was loaded."""

    configure_library = configure_process

    def add_sources(self, key: Key, sources: dict[str, Source]) -> None:
        previous_sources = dict(self._importer.sources)
        self._importer.add_sources(sources)
        for name, source in sources.items():
            if name not in previous_sources:
                sys.modules.pop(name, None)  # The program's module hides one of the template's.
            elif previous_sources[name] != source and name in sys.modules:
                importlib.reload(sys.modules[name])
                self._applied_part_ids = {each: part_id for each, part_id in
                                          self._applied_part_ids.items() if each.module != name}

    def import_modules(self, key: Key, names: list[str]) -> None:
        """A module that only the client has is an error only for a call that uses it."""
        for name in names:
            if name not in self._attempted_imports:
                self._attempted_imports.add(name)
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(name)

    def bind(self, key: Key, value: object) -> None:
        if (key.module, key.path[0]) not in self._protected_globals:
            constructors.get_module_globals(key.module)[key.path[0]] = value
            self._applied_part_ids.pop(key._replace(action="delete"), None)

    def delete(self, key: Key, value: None) -> None:
        if (key.module, key.path[0]) not in self._protected_globals:
            constructors.get_module_globals(key.module).pop(key.path[0], None)
            self._applied_part_ids.pop(key._replace(action="bind"), None)

    def rebind(self, key: Key, value: object) -> None:
        if (key.module, key.path[0]) not in self._protected_globals:
            setattr(_resolve_path(key.module, key.path[:-1]), key.path[-1], value)

    def merge(self, key: Key, contents: list[Any]) -> None:
        merge_contents(_resolve_path(key.module, key.path), contents)

    def execute_statement(self, key: Key, code: bytes) -> None:
        exec(marshal.loads(code), vars(sys.modules["__main__"]))

    def initialize(self, key: Key, pickled_session: bytes) -> None:
        self.pickled_session = pickled_session

    def _apply_entry(self, key: Key, part_id: int, update: Update) -> bool:
        try:
            getattr(self, key.action)(key, self._load_part(part_id, update))
        except Exception as error:
            if key.action in _REQUIRED_ACTIONS:
                raise
            if key.action == "bind" and key.module in sys.modules:
                self.bind(key, Placeholder(_describe_load_failure(key.path[0], error)))
            return False
        finally:
            if key.action not in _REQUIRED_ACTIONS:
                self._applied_part_ids[key] = part_id
        self._applied_part_ids[key] = part_id
        return True

    def _load_part(self, part_id: int, update: Update) -> Any:
        """Dependencies have lower ids, so ascending order loads them first."""
        missing_ids, stack = set(), [part_id]
        while stack:
            if (each := stack.pop()) not in self.loaded_parts and each not in missing_ids:
                missing_ids.add(each)
                stack += update.parts[each][0]
        for each in sorted(missing_ids):
            dependency_ids, data = update.parts[each]
            unpickler = _PartUnpickler(data or b"", self.loaded_parts)
            self.loaded_parts[each] = _LoadedPart(
                unpickler.load(), getattr(unpickler, "memo").copy(), dependency_ids)
        return self.loaded_parts[part_id].value

    def _release_unused_parts(self) -> None:
        retained_parts, stack = {}, list(self._applied_part_ids.values())
        while stack:
            if (part_id := stack.pop()) in self.loaded_parts and part_id not in retained_parts:
                retained_parts[part_id] = self.loaded_parts[part_id]
                stack += retained_parts[part_id].dependency_ids
        self.loaded_parts = retained_parts


def _resolve_path(module_name: str, path: tuple[str, ...]) -> Any:
    return functools.reduce(getattr, path, sys.modules[module_name])


def _describe_load_failure(name: str, error: Exception) -> str:
    if isinstance(error, ImportError):
        return (f"the global {name!r} is not available on the worker: {error}. Install it for "
                f"the server's interpreter, {sys.executable}")
    return describe_failure(name, f"it cannot be unpickled ({type(error).__name__}: {error})")
