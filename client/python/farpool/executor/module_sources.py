"""Transfers the source of a program's own modules, which workers import from memory.

A module is the program's own unless it is in the standard library or an installed package.
"""

import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any, NamedTuple

_IMPORT_STATEMENT = re.compile(rb"^[ \t]*(?:import[ \t]+([^#\n]+)|from[ \t]+(\w+))", re.MULTILINE)
_INSTALL_DIRECTORY_NAMES = {"site-packages", "dist-packages"}
EXCLUDED_PACKAGES = {"__main__", "__mp_main__", "farpool"}


class Source(NamedTuple):
    path: str
    text: bytes


@functools.lru_cache(4096)
def _is_installed_directory(directory: str) -> bool:
    return (f"{directory}/".startswith(f"{sysconfig.get_path('stdlib')}/")
            or not _INSTALL_DIRECTORY_NAMES.isdisjoint(directory.split("/")))


def get_namespace(module: object) -> dict[str, Any]:
    """Returns a module's globals without triggering a lazy import, or {} for another object."""
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def get_own_source_path(module: object) -> str | None:
    path = get_namespace(module).get("__file__")
    if not isinstance(path, str) or not path.endswith(".py"):
        return None
    return None if _is_installed_directory(os.path.dirname(os.path.abspath(path))) else path


def read_source(path: str) -> Source:
    with open(path, "rb") as file:
        return Source(path, file.read())


def find_imported_packages(text: bytes) -> set[str]:
    """Returns top-level names, including those that are imported inside functions."""
    return {name.decode() for modules, package in _IMPORT_STATEMENT.findall(text)
            for name in re.findall(rb"(?:^|,)\s*(\w+)", modules or package)}


def read_package(name: str) -> dict[str, Source] | None:
    """Returns the sources of a top-level module or package that are the program's own, or None if
    it has compiled modules and must therefore be installed."""
    spec = None if name in sys.builtin_module_names else PathFinder.find_spec(name)
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        path = spec.origin or ""
        is_own = path.endswith(".py") and not _is_installed_directory(os.path.dirname(path))
        return {name: read_source(path)} if is_own else {}
    files = [file for directory in spec.submodule_search_locations
             if not _is_installed_directory(os.path.abspath(directory))
             for file in _list_package_files(os.path.abspath(directory), name)]
    if any(path.endswith(".so") for _, path in files):
        return None
    # Reversed, so that the first portion of a namespace package takes precedence.
    return {module: read_source(path) for module, path in reversed(files)
            if os.access(path, os.R_OK)}


def _list_package_files(directory: str, package: str) -> Iterator[tuple[str, str]]:
    if not os.access(directory, os.R_OK) or not os.path.isdir(directory):
        return
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        stem, suffix = os.path.splitext(entry.name)
        if entry.name.isidentifier() and entry.is_dir(follow_symlinks=False):
            yield from _list_package_files(entry.path, f"{package}.{stem}")
        elif suffix in (".py", ".so"):
            yield package if stem == "__init__" else f"{package}.{stem}", entry.path


class Importer(SourceLoader):
    """A sys.meta_path entry that imports transferred sources."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self._texts_by_path: dict[str, bytes] = {}
        self._parent_packages: set[str] = set()

    def add_sources(self, sources: dict[str, Source]) -> None:
        self.sources |= sources
        self._texts_by_path.update(sources.values())
        for name in sources:
            while name := name.rpartition(".")[0]:
                self._parent_packages.add(name)

    def find_spec(self, name: str, path: Sequence[str] | None = None,
                  target: object = None) -> ModuleSpec | None:
        if name in self.sources:
            return spec_from_loader(name, self)
        if name in self._parent_packages:  # A namespace package, which may have installed portions.
            return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        return None

    def get_filename(self, name: str) -> str:
        return self.sources[name].path

    def get_data(self, path: str) -> bytes:
        return self._texts_by_path[path] if path in self._texts_by_path else read_source(path).text

    def get_resource_reader(self, name: str) -> object:
        """Gives importlib.resources the package's directory, if this machine has it."""
        return getattr(SourceFileLoader(name, self.get_filename(name)), "get_resource_reader")(name)
