"""Tracks the modules that a program has imported, and the sources of its own. Not thread-safe."""

import os
import re
import sys
import time
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .bytecode import CodeNames, find_names
from .module_sources import (EXCLUDED_PACKAGES, Source, find_imported_packages, get_namespace,
                             get_own_source_path, read_package, read_source)
from .script_source import find_main_frame

_MAIN_IMPORT = re.compile(rb"""(import|from) __main__|modules\[["']__main__""")
_QUOTED_IDENTIFIER = re.compile(rb"""["'](\w+)["']""")


def _get_process_start_time() -> float:
    try:
        with open("/proc/self/stat") as file:
            start_ticks = int(file.read().rpartition(")")[2].split()[19])
    except OSError:
        return 0
    uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time() - uptime + start_ticks / os.sysconf("SC_CLK_TCK")


def _list_code(namespace: dict[str, Any]) -> Iterator[CodeType]:
    """Yields the code of the functions and methods that a module defines."""
    for value in list(namespace.values()):
        for member in list(vars(value).values()) if issubclass(type(value), type) else [value]:
            if type(member) in (classmethod, staticmethod):
                member = member.__func__
            if type(member) is FunctionType and member.__globals__ is namespace:
                yield member.__code__


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _differs_from_source(namespace: dict[str, Any], source: Source) -> bool:
    """Returns whether the module's file was edited after the module was imported."""
    try:
        if os.path.getmtime(source.path) < _get_process_start_time():
            return False
        compiled = set(_walk_code(compile(source.text, source.path, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError):
        return True
    return any(code not in compiled for code in _list_code(namespace)
               if code.co_filename == source.path)


class ProgramModules:
    def __init__(self) -> None:
        # The modules whose definitions and globals travel by value.
        self.value_modules = {"__main__"}
        # The imported modules of the program, each with its __spec__, which a reload replaces.
        self.own_modules: dict[str, object] = {}
        self.packages: dict[str, dict[str, Source] | None] = {}
        # Names that the program assigns as attributes of a module, or in a `global` statement.
        self.assigned_names: set[str] = set()
        self.main_names: set[str] = set()
        self.quoted_names: set[str] = set()
        self.is_main_imported = False
        self._main_imports: dict[str, None] = {}
        self._examined_modules: set[str] = set()
        main = sys.modules["__main__"]
        self.script_path = get_own_source_path(main)
        if self.script_path is None and not get_namespace(main).get("__spec__"):
            path = get_namespace(main).get("__file__")
            self.script_path = path if _is_own_script(path) else None

    def update(self) -> None:
        """Examines the modules that were imported or reloaded since the last call."""
        frame = find_main_frame()
        for code in *([frame.f_code] if frame else []), *_list_code(vars(sys.modules["__main__"])):
            self._record_main_code(find_names(code))
        for name, spec in list(self.own_modules.items()):
            if get_namespace(sys.modules.get(name)).get("__spec__") is not spec:
                self._examined_modules.discard(name)
                self.packages.pop(name.partition(".")[0], None)
                self.value_modules.discard(name)
                del self.own_modules[name]
        self._add_packages({name.partition(".")[0] for name in self._main_imports})
        for name, module in list(sys.modules.items()):
            if name not in self._examined_modules:
                self._examined_modules.add(name)
                path = get_own_source_path(module)
                if path and name.partition(".")[0] not in EXCLUDED_PACKAGES:
                    self._add_own_module(name, get_namespace(module), path)

    def list_imports(self) -> list[str]:
        """Returns the modules that a worker imports before it loads any definition.

        A script is responsible for all that its process has imported. Under a tool such as IPython
        or pytest, only the packages that `__main__` refers to and the program's own modules count.
        """
        bound_modules = [get_namespace(value).get("__name__", "")
                         for value in list(vars(sys.modules["__main__"]).values())
                         if type(value) is ModuleType]
        loaded_modules = list(sys.modules)
        if self.script_path is None:
            names = [*bound_modules, *(name for name in loaded_modules if name in self.own_modules
                                       or name.partition(".")[0] in bound_modules)]
        else:
            names = [*self._main_imports, *bound_modules, *(
                name for name in loaded_modules if name in self.own_modules
                or name.partition(".")[0] not in sys.stdlib_module_names)]
        return [name for name in dict.fromkeys(names)
                if name.partition(".")[0] not in EXCLUDED_PACKAGES and _is_importable(name)]

    def _record_main_code(self, names: CodeNames) -> None:
        self.assigned_names |= names.stored_attributes
        if "setattr" in names.loaded_globals:
            self.assigned_names |= names.identifier_constants
        self.main_names |= names.all_names
        self.quoted_names |= names.identifier_constants
        self._main_imports |= dict.fromkeys(names.imports)

    def _add_packages(self, names: set[str]) -> None:
        """Reads the packages `names`, and those that their import statements name."""
        while names := names - self.packages.keys() - EXCLUDED_PACKAGES - {""}:
            imported_names = set()
            for name in names:
                sources = self.packages[name] = read_package(name)
                for source in (sources or {}).values():
                    imported_names |= find_imported_packages(source.text)
            names = imported_names

    def _add_own_module(self, name: str, namespace: dict[str, Any], path: str) -> None:
        package_name = name.partition(".")[0]
        self._add_packages({package_name})
        sources = self.packages[package_name]
        if sources is None or namespace.get("__name__") != name:
            return
        if name not in sources or os.path.abspath(sources[name].path) != os.path.abspath(path):
            # It was loaded from outside sys.path, or created after its package was read.
            is_readable = os.access(path, os.R_OK)
            sources = self.packages[package_name] = sources | {
                name: read_source(path) if is_readable else Source(path, b"")}
            self._add_packages(find_imported_packages(sources[name].text))
        if type(namespace.get("__loader__")).__module__.startswith("_pytest."):
            return  # pytest, not the program, imported it. A call that needs it imports it.
        self.own_modules[name] = namespace.get("__spec__")
        source = sources[name]
        if _is_initializing(name):
            # Importing it would run the program again, so it is treated like `__main__`.
            self.packages[package_name] = sources | {name: Source(source.path, b"")}
            self.value_modules.add(name)
        elif _differs_from_source(namespace, source):
            self.value_modules.add(name)
        self.is_main_imported |= _MAIN_IMPORT.search(source.text) is not None
        self.quoted_names.update(map(bytes.decode, _QUOTED_IDENTIFIER.findall(source.text)))
        for code in _list_code(namespace):
            names = find_names(code)
            self.assigned_names |= names.stored_globals | names.stored_attributes


def _is_own_script(path: object) -> bool:
    """For a script whose name does not end in .py. A console script only imports its package."""
    return (isinstance(path, str) and os.path.isfile(path)
            and os.path.basename(os.path.dirname(path)) != "bin")


def _is_initializing(name: str) -> bool:
    spec = get_namespace(sys.modules.get(name)).get("__spec__")
    return getattr(spec, "_initializing", False)


def _is_importable(name: str) -> bool:
    """Excludes aliases, modules with no spec, and lazily loaded modules."""
    module = sys.modules.get(name)
    spec = get_namespace(module).get("__spec__")
    return getattr(spec, "name", None) == name and type(module).__name__ != "_LazyModule"
